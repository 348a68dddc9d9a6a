"""Making a run again."""

import shutil
from pathlib import Path

import pytest

import avreid
from avreid.errors import DataError, RunError
from avreid.runs.record import locked
from avreid.runs.run import open_run
from tests.helpers import EVERYONE, SMALL

OTHER_FEATURES = ["options.video_features.histogram.bins=8"]


@pytest.fixture
def project(media_data, tmp_path):
    """Two people from `fit`, a voice from `enrol`, and a saved state."""
    project = tmp_path / "project"
    for number, name in enumerate(["data/ann/a.mp4", "data/bo/b.mp4", "extra/c.mp4"], 1):
        (project / name).parent.mkdir(parents=True)
        shutil.copy(media_data / f"studio/synthetic-{number}.mp4", project / name)
    run = avreid.fit(project / "data", project / "run", overrides=SMALL)
    avreid.enrol(run, "wearer", project / "extra/c.mp4", only="audio")
    model = avreid.load(run, method="kld", overrides=EVERYONE)
    for index in range(4):
        model.step_features([rows[index] for rows in run.enrolment.features])
    model.save()
    return project


def contents(run):
    return {path.name: path.read_bytes() for path in run.iterdir()}


def tag(path):
    with path.open("ab") as file:
        file.write(b"\0\0\0\x0cfreetags")


def test_everyone_is_kept_with_other_features_even_after_a_move(project, tmp_path, caplog):
    run = project.rename(tmp_path / "moved") / "run"
    tag(run.parent / "data/ann/a.mp4")
    before = open_run(run).enrolment
    avreid.refit(run, overrides=[*OTHER_FEATURES, "train.epochs=3"])
    model = avreid.load(run, method="kld", overrides=EVERYONE)
    after = model.run.enrolment
    assert [(s.person, s.start) for s in after.segments] == [
        (s.person, s.start) for s in before.segments
    ]
    assert after.rows("video").shape[1] < before.rows("video").shape[1]
    assert after.people_with("video") == {"ann", "bo"}
    assert (model.run.settings.train.epochs, model.run.settings.stream.orders) == (3, 3)
    assert model.steps == 0 and "starts afresh" in caplog.text


def test_in_the_same_feature_space_the_adaptation_is_kept(project):
    avreid.refit(project / "run", overrides=["video.fps=2"])
    assert avreid.load(project / "run", method="kld", overrides=EVERYONE).steps == 4


def test_missing_or_replaced_sources_are_named_and_nothing_changes(project):
    before = contents(project / "run")
    shutil.copy(project / "extra/c.mp4", project / "data/ann/a.mp4")
    with pytest.raises(DataError, match=r"no longer the recordings.*a\.mp4"):
        avreid.refit(project / "run")
    for name in ("data/bo/b.mp4", "extra/c.mp4"):
        (project / name).unlink()
    with pytest.raises(DataError, match=r"have gone: .*b\.mp4, .*c\.mp4"):
        avreid.refit(project / "run", overrides=OTHER_FEATURES)
    assert contents(project / "run") == before


def overwrite(project, *words):
    return avreid.fit(project / "data", project / "run", overrides=[*SMALL, *words], overwrite=True)


def test_overwriting_keeps_added_people_and_adaptation_without_their_sources(project):
    (project / "extra/c.mp4").unlink()
    assert overwrite(project, "data.people=ann", "train.epochs=2").people == ["ann", "wearer"]
    assert avreid.load(project / "run", method="kld", overrides=EVERYONE).steps == 4
    assert b"bo" not in contents(project / "run")["run.json"].split(b'"')


def test_overwriting_with_other_features_does_not_drop_adaptation(project):
    before = contents(project / "run")
    with pytest.raises(RunError, match="avreid reset"):
        overwrite(project, *OTHER_FEATURES)
    assert contents(project / "run") == before
    avreid.reset(project / "run")
    assert overwrite(project, *OTHER_FEATURES).people == ["ann", "bo", "wearer"]


def test_no_name_gets_a_second_spelling(project):
    before = contents(project / "run")
    with pytest.raises(DataError, match="ann is enrolled already"):
        avreid.enrol(project / "run", "ann.", project / "extra/c.mp4")
    (project / "data/bo").rename(project / "data/Wearer")
    with pytest.raises(DataError, match="wearer is enrolled already"):
        overwrite(project)
    assert contents(project / "run") == before


def test_overwriting_waits_for_the_lock(project, monkeypatch):
    monkeypatch.setattr("avreid.runs.record._LOCK_SECONDS", 0.01)
    with locked(project / "run"), pytest.raises(RunError, match="Another process"):
        overwrite(project)


def test_a_kill_at_any_write_of_an_overwrite_leaves_a_whole_run(project, tmp_path, monkeypatch):
    replace, copies = Path.replace, []

    def copy_then_replace(partial, path):
        if path.parent == project / "run":
            copies.append(shutil.copytree(project / "run", tmp_path / f"killed-{len(copies)}"))
        return replace(partial, path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_then_replace)
        overwrite(project, "train.epochs=2")
    survivors = [avreid.load(copy, method="kld", overrides=EVERYONE) for copy in copies]
    assert {(len(model.people), model.steps) for model in survivors} == {(3, 4)}
    assert {model.run.settings.train.epochs for model in survivors} == {2, 15}
