"""Enrolling and forgetting."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import avreid
from avreid._internal.storage import file_digest
from avreid.data.recording import Recording
from avreid.errors import DataError
from avreid.features.probing import probe_segments
from avreid.models.training import train_classifiers
from avreid.runs.run import open_run
from avreid.runs.states import read_state, state_paths
from tests.helpers import EVERYONE, pictures, synthetic_rows, voice, write_media


def journal(run):
    [path] = state_paths(open_run(run))
    return list(read_state(path).journal)


@pytest.fixture
def adapted(media_data, media_run, tmp_path):
    files = sorted(media_data.glob("street/*.mp4"))[:3]
    model = avreid.load(media_run, overrides=EVERYONE)
    model.run.note_shown(files)
    segments, _ = probe_segments(list(map(Recording, files)), model.run.settings)
    for features in zip(*model.store.load(segments), strict=True):
        model.step_features(features)
    model.save()
    return media_run


def test_a_new_person_is_recognised_and_the_adaptation_is_kept(media_data, adapted):
    learned = [entry.step for entry in journal(adapted)]
    clip = media_data / "studio/synthetic-4.mp4"
    revision = avreid.enrol(adapted, "../Zoë", clip).revision
    model, fresh = (
        avreid.load(adapted, fresh=fresh, overrides=EVERYONE) for fresh in (False, True)
    )
    segment = voice(3, 5, seed=9), pictures(3, 5, seed=9)
    assert fresh.predict(*segment, sample_rate=16000).person == "../Zoë"
    assert (
        model.predict(*segment, sample_rate=16000).top
        != fresh.predict(*segment, sample_rate=16000).top
    )
    assert learned and [entry.step for entry in journal(adapted)] == learned
    assert avreid.enrol(adapted, "../Zoë", clip).revision == revision
    with pytest.raises(DataError, match=r"already enrolled as \.\./Zoë"):
        avreid.enrol(adapted, "someone else", clip)


def test_a_reports_label_cannot_be_enrolled(media_data, media_run):
    with pytest.raises(DataError, match="Choose another name"):
        avreid.enrol(media_run, "stranger-1", media_data / "studio/synthetic-4.mp4")


def test_the_wearer_is_enrolled_by_voice_alone(media_data, media_run):
    run = avreid.enrol(media_run, "wearer", media_data / "studio/synthetic-4.mp4", only="audio")
    assert [model.knows.tolist()[-1] for model in run.models] == [True, False]
    answer = avreid.load(run, overrides=EVERYONE).predict(
        voice(3, 5, seed=9), pictures(0, 5, seed=9), sample_rate=16000
    )
    assert [next(iter(top)) for top in answer.top] == ["wearer", "synthetic-1"]


def test_nothing_usable_changes_nothing(media_run, tmp_path):
    revision = open_run(media_run).revision
    with pytest.raises(DataError, match="No usable enrolment for new"):
        avreid.enrol(media_run, "new", write_media(tmp_path / "quiet.m4a", sound=0 * voice()))
    assert open_run(media_run).revision == revision


def test_forget_leaves_no_trace(media_data, adapted, tmp_path):
    run = open_run(adapted)
    cache = run.feature_store().cache.root / "media"
    theirs = [cache / file_digest(path) for path in media_data.glob("*/synthetic-2.mp4")]
    traces = [b"synthetic-2", run.enrolment.features.audio[3].tobytes()]
    traces += [
        e.features.audio.tobytes()
        for e in journal(adapted)
        if 5 <= e.step < 10 and "synthetic-2" in e.people
    ]

    def found():
        stored = b"".join(path.read_bytes() for path in adapted.iterdir())
        return [trace in stored for trace in traces] + [folder.exists() for folder in theirs]

    assert len(traces) > 2 and all(found())
    assert avreid.forget(adapted, "synthetic-2").people == ["synthetic-1", "synthetic-3"]
    assert not any(found())
    assert journal(adapted) and avreid.load(adapted).steps == 15
    assert set(avreid.adapt_test(adapted, None, tmp_path / "out").table["segments"]) == {4}


@pytest.mark.filterwarnings("error:Initializing zero-element")
def test_everyone_can_be_forgotten(media_run):
    with pytest.raises(DataError, match="Did you mean synthetic-"):
        avreid.forget(media_run, "synthetic-9")
    for number in (1, 2, 3):
        avreid.forget(media_run, f"synthetic-{number}")
    assert open_run(media_run).people == []


def test_a_kill_between_any_two_writes_leaves_a_whole_run(adapted, tmp_path, monkeypatch):
    replace, copies = Path.replace, []

    def copy_then_replace(partial, path):
        if path.parent == adapted:
            # What a kill at this moment would leave behind.
            copies.append(shutil.copytree(adapted, tmp_path / f"killed-{len(copies)}"))
        return replace(partial, path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_then_replace)
        avreid.forget(adapted, "synthetic-1")
    assert len(copies) == 4
    for copy in copies:
        survivor = avreid.load(copy)
        assert (len(survivor.people), survivor.steps) == (3, 15)
        avreid.forget(copy, "synthetic-1")
        assert len(list(copy.iterdir())) == len(list(adapted.iterdir()))


def test_a_forgotten_name_is_not_taken_from_a_file(media_data, media_run):
    first, second = media_data.glob("*/synthetic-4.mp4")
    with pytest.raises(DataError, match="name comes before"):
        avreid.enrol(media_run, str(first), second)


def test_one_file_cannot_enrol_two_people(media_data, tmp_path):
    for person in ("alice", "bob"):
        (tmp_path / person).mkdir()
        shutil.copy(media_data / "studio/synthetic-1.mp4", tmp_path / person / f"{person}.mp4")
    with pytest.raises(DataError, match=r"same footage enrols alice.* and bob"):
        avreid.fit(tmp_path, tmp_path / "run", overrides=["segments.enrol=all"])


def test_a_long_phone_call_does_not_push_out_what_was_learned_of_faces(feature_run, tmp_path):
    def face_posterior(calls):
        run = shutil.copytree(feature_run, tmp_path / f"run-{calls}")
        model, rng = avreid.load(run, overrides=EVERYONE), np.random.default_rng(0)
        for _ in range(12):
            model.step_features(synthetic_rows(0, rng, 1.5))
        for _ in range(calls):
            model.step_features((synthetic_rows(0, rng).audio, None))
        model.save()
        avreid.forget(run, "d")
        face = synthetic_rows(0, np.random.default_rng(1), 1.5).video
        return [
            avreid.load(run, fresh=fresh, overrides=EVERYONE).step_features((None, face)).top.video
            for fresh in (False, True)
        ]

    (adapted, enrolled), (after_call, _) = face_posterior(0), face_posterior(40)
    assert adapted["a"] != pytest.approx(enrolled["a"], abs=1e-3)
    assert abs(after_call["a"] - adapted["a"]) < abs(enrolled["a"] - adapted["a"]) / 2


def weights(models):
    return [tensor for model in models for tensor in model.state_dict().values()]


def test_classifiers_are_trained_once_when_needed_as_fit_would(feature_run, tmp_path, monkeypatch):
    run = shutil.copytree(feature_run, tmp_path / "run")
    changed = avreid.forget(run, "d")
    files = sorted(run.iterdir())
    with torch.inference_mode():
        first = open_run(run, overrides=["seed=5"]).models
    by_lightning = train_classifiers(changed.enrolment, changed.settings)
    assert all(map(torch.equal, weights(first), weights(by_lightning), strict=True))
    assert sorted(run.iterdir()) == files and not list(run.glob("models-*"))
    monkeypatch.setattr("avreid.runs.classifiers.train_plainly", None)
    avreid.load(run, overrides=EVERYONE).save()
    elsewhere = open_run(run, overrides=[f"cache.dir={tmp_path / 'empty'}"])
    assert all(map(torch.equal, weights(first), weights(elsewhere.models), strict=True))


def test_no_weights_outlive_forget(feature_run, tmp_path):
    run, words = shutil.copytree(feature_run, tmp_path / "run"), [f"cache.dir={tmp_path / 'c'}"]
    avreid.forget(run, "d")
    slow_reader = open_run(run, overrides=words)
    assert open_run(run, overrides=words).models and list(tmp_path.rglob("models-*"))
    avreid.forget(run, "c")
    assert len(slow_reader.models.audio.knows) == 3
    assert not list(tmp_path.rglob("models-*"))


def test_nobody_waits_for_lightning(media_data, media_run):
    code = (
        "import sys, avreid; run, clip = sys.argv[1:]; avreid.enrol(run, 'new', clip);"
        "avreid.load(avreid.forget(run, 'synthetic-1')); assert 'lightning' not in sys.modules"
    )
    clip = media_data / "studio/synthetic-4.mp4"
    subprocess.run([sys.executable, "-c", code, media_run, clip], check=True)
