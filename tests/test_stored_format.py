"""Runs of synthetic people, with adapted states, that every release must open whole.

Release 0.1.0 wrote the format 1 folders: never write them again. `embeddings` uses the random
networks in `data/tiny-networks`, and `enrol` added its third person. `capped` has precomputed
features and a full journal, so its states cannot be rebuilt from that.
"""

import json
import shutil
from pathlib import Path

import pytest

import avreid
from avreid.adaptation.methods.base import Base
from avreid.errors import ModelError, RunError
from avreid.features.video.face_onnx import FaceOnnx
from avreid.modality import each
from avreid.runs.run import open_run
from avreid.runs.states import read_state
from tests.helpers import EVERYONE

DATA = Path(__file__).parent / "data"
PAPER, EMBEDDINGS, CAPPED = NAMES = [f"run-format-1{end}" for end in ("", "-embeddings", "-capped")]
EXPECTED = {name: json.loads((DATA / f"{name}.json").read_text()) for name in NAMES}
WORDS = [f"models.dir={DATA / 'tiny-networks'}", *EVERYONE]


@pytest.fixture
def run(request, tmp_path):
    return shutil.copytree(DATA / request.param, tmp_path / request.param)


def with_runs(*names):
    return pytest.mark.parametrize("run", names, indirect=True)


def posteriors(model):
    """Of a blend of two enrolled people, so that few are close to 0 or 1."""
    features = model.run.enrolment.features
    blend = each(lambda m: (features.of(m)[0][:1] + features.of(m)[-1][:1]) / 2)
    return [top[person] for top in model.step_features(blend).top for person in model.people]


def as_saved(run, method, state="adapted"):
    return pytest.approx(EXPECTED[run.name][method][state]["posteriors"], abs=1e-4)


def contents(run):
    return {path.name: path.read_bytes() for path in run.iterdir()}


@with_runs(*NAMES)
@pytest.mark.parametrize("state", ["enrolled", "adapted"])
def test_it_answers_as_it_did_when_it_was_saved(run, state):
    method = "kld"
    model = avreid.load(run, method=method, fresh=state == "enrolled", overrides=WORDS)
    assert model.people == ["synthetic-1", "synthetic-2", "synthetic-3"]
    assert model.steps == EXPECTED[run.name][method][state]["steps"]
    assert posteriors(model) == as_saved(run, method, state)
    assert contents(run) == contents(DATA / run.name)


@with_runs(*NAMES)
def test_memory_keeps_all_that_it_remembered(run):
    old = read_state(next(run.glob("adapted-memory-*"))).tensors
    model = avreid.load(run, overrides=WORDS)
    assert model.steps == EXPECTED[run.name]["memory"]["adapted"]["steps"]
    before = posteriors(avreid.load(run, overrides=WORDS))
    new = read_state(model.save()).tensors
    for modality in ("audio", "video"):
        for now, then in (("points", "point"), ("learns", "kept")):
            kept = new[f"method.bank.{modality}.{now}"]
            assert kept.equal(old[f"method.reliability.{modality}.{then}"])
    assert all(new[name].equal(old[name]) for name in old if name.startswith("method.metric."))
    assert posteriors(avreid.load(run, overrides=WORDS)) == before


@with_runs(PAPER)
def test_its_state_can_be_rebuilt_from_the_journal(run):
    model = avreid.load(run, overrides=[*WORDS, "options.methods.memory.capacity=64"])
    assert posteriors(model) == pytest.approx(
        posteriors(avreid.load(run, overrides=WORDS)), abs=0.02
    )


@with_runs(CAPPED)
def test_a_state_stays_whole_when_it_is_saved_again(run):
    avreid.load(run, method="kld", overrides=WORDS).save()
    assert posteriors(avreid.load(run, method="kld", overrides=WORDS)) == as_saved(run, "kld")


@with_runs(CAPPED)
def test_a_new_method_version_may_upgrade_its_tensors(run, monkeypatch):
    monkeypatch.setattr(Base, "version", 2, raising=False)
    assert posteriors(avreid.load(run, method="kld", overrides=WORDS)) != as_saved(run, "kld")
    monkeypatch.setattr(Base, "upgrade_state", lambda _, old, v: None if v else old, raising=False)
    assert posteriors(avreid.load(run, method="kld", overrides=WORDS)) == as_saved(run, "kld")


@with_runs(EMBEDDINGS)
@pytest.mark.parametrize("method", ["memory", "kld"])
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_state_is_rebuilt_for_a_row_a_frame(run, method, saved_again):
    if saved_again:
        avreid.load(run, method=method, overrides=WORDS).save()
    model = avreid.load(run, method=method, overrides=[*WORDS, "video.average=false"])
    answer = model.step_features([rows[0] for rows in model.run.enrolment.features])
    assert (answer.person, model.steps) == ("synthetic-1", 16)


@with_runs(EMBEDDINGS)
def test_only_a_new_feature_space_refuses_a_run(run, monkeypatch, caplog):
    caplog.set_level("INFO", "avreid")
    monkeypatch.setattr(FaceOnnx, "version", 99)
    assert avreid.load(run, overrides=[*WORDS, "video.fps=5"]).steps == 15
    assert "a little differently" in caplog.text
    monkeypatch.setattr(FaceOnnx, "feature_space", 99)
    with pytest.raises(ModelError, match=r"feature space 2; now it would be 99.*avreid refit"):
        avreid.load(run, overrides=WORDS)


@with_runs(PAPER, EMBEDDINGS)
def test_it_still_takes_footage_and_people(run, media_data, talk, tmp_path):
    avreid.enrol(run, "synthetic-4", media_data / "studio/synthetic-4.mp4", overrides=WORDS)
    avreid.identify(run, talk, tmp_path / "out", save=True, overrides=WORDS)
    model = avreid.load(run, overrides=WORDS)
    assert len(model.people) == 4
    assert model.steps > EXPECTED[run.name]["memory"]["adapted"]["steps"]


@with_runs(CAPPED)
def test_a_run_keeps_what_defines_it_and_what_was_chosen(run, feature_run):
    for folder in (run, feature_run):
        remembered = open_run(folder).remembered
        assert int(remembered["train"]["epochs"]) == 15
        assert remembered["stream"].keys() == {"orders"}
        assert not remembered.keys() & {"benchmark", "extractor", "wandb", "device"}


@with_runs(CAPPED)
def test_a_later_format_asks_for_an_upgrade(run):
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | {"format": 99}))
    with pytest.raises(RunError, match="Upgrade avreid"):
        open_run(run)


@with_runs(EMBEDDINGS)
def test_it_can_be_refitted_with_another_preset(run, media_data, tmp_path, monkeypatch):
    shutil.copytree(media_data, tmp_path / "synthetic")
    monkeypatch.chdir(tmp_path)
    avreid.refit(run, config="paper", overrides=WORDS)
    refitted = open_run(run)
    assert refitted.people == ["synthetic-1", "synthetic-2", "synthetic-3"]
    assert (refitted.settings.video.features, refitted.settings.video.counts) == ("histogram", None)
