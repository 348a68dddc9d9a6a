"""Who can read avreid's files, what `forget` reaches, and what libraries may report."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import numpy as np
import pytest

import avreid
from avreid._internal.storage import file_digest
from avreid.errors import DataError
from avreid.features.cache import Cache
from avreid.features.onnx_network import OnnxNetwork
from avreid.runs.run import open_run
from avreid.runtime.outputs import versions
from tests.helpers import EVERYONE, PRECOMPUTED, write_feature_data

DATA = Path(__file__).parent / "data"


@pytest.fixture
def project(tmp_path):
    """Data, a run and its cache, in one folder."""
    write_feature_data(tmp_path / "project/data", ("a", "b", "c"), ("home",), segments=4)
    fit(tmp_path / "project")
    return tmp_path / "project"


def fit(project, *words):
    words = [*PRECOMPUTED, *EVERYONE, f"cache.dir={project / 'cache'}", *words]
    return avreid.fit(project / "data", project / "run", overrides=words, overwrite=True)


def show(project, path, *words):
    """Cache something from `path`, as `identify` would. Returns the cache's folder for it."""
    run = open_run(project / "run", overrides=words)
    run.note_shown([path])
    cache = Cache(run.settings)
    cache.put_arrays(cache.digest(path), "turns/1", {"starts": [0.5], "ends": [2.0]})
    assert cache.get_arrays(cache.digest(path), "turns/1").keys() == {"starts", "ends"}
    return cache.root / "media" / file_digest(path)


def footage(project):
    (project / "day.mp4").write_bytes(os.urandom(8))
    return project / "day.mp4"


def cached(project, name):
    return project / "cache/media" / file_digest(project / "data" / name)


def modes(*folders):
    return {path.stat().st_mode & 0o777 for f in folders for path in (f, *f.rglob("*"))}


def test_no_other_account_can_read_anything(feature_data, tmp_path):
    (tmp_path / "cache/media").mkdir(parents=True)
    words = [*PRECOMPUTED, *EVERYONE, f"cache.dir={tmp_path / 'cache'}"]
    umask = os.umask(0)
    try:
        run = avreid.fit(feature_data, tmp_path / "new/run", enrol="home", overrides=words)
        avreid.adapt_test(run, None, tmp_path / "new/out", methods="base")
        avreid.load(run).save()
        avreid.load(avreid.forget(run, "a"))
    finally:
        os.umask(umask)
    assert modes(tmp_path / "new", *(tmp_path / "cache").iterdir()) == {0o600, 0o700}


def test_a_chmod_is_kept_but_format_1_is_closed(project, tmp_path):
    old = shutil.copytree(DATA / "run-format-1-capped", tmp_path / "old")
    for folder, mode in ((project / "run", 0o640), (old, 0o644)):
        for path in folder.iterdir():
            path.chmod(mode)
    avreid.load(avreid.forget(project / "run", "a")).save()
    fit(project)
    avreid.forget(old, "synthetic-1")
    assert modes(*project.glob("run/*.json"), *project.glob("run/*.safetensors")) == {0o640}
    assert modes(*set(old.iterdir()) - {old / "versions.json"}) == {0o600}


def test_forget_after_an_overwrite(project):
    held = [show(project, footage(project)), cached(project, "0-2-audio.npz")]
    fit(project, "data.people=a,b")
    avreid.forget(project / "run", "a")
    assert not any(folder.exists() for folder in held)
    assert cached(project, "0-1-audio.npz").exists()


def test_forget_after_the_project_has_moved(project, tmp_path):
    held = [
        cached(project, "0-0-audio.npz"),
        show(project, footage(project)),
        show(project, footage(project), f"cache.dir={project / 'second'}"),
    ]
    moved = project.rename(tmp_path / "moved")
    held = [moved / folder.relative_to(project) for folder in held]
    assert all(folder.exists() for folder in held)
    avreid.forget(moved / "run", "a")
    assert not any(folder.exists() for folder in held)


def test_forget_reaches_another_cache_though_the_runs_own_was_emptied(project, tmp_path):
    before = sorted(project.glob("run/*"))
    held = show(project, footage(project), f"cache.dir={tmp_path / 'scratch'}")
    assert sorted(project.glob("run/*")) == before
    shutil.rmtree(project / "cache")
    avreid.forget(project / "run", "a")
    assert not held.exists()


def test_a_folder_that_only_resembles_a_moved_cache_is_left_alone(project, tmp_path):
    (tmp_path / "cache/media/holiday").mkdir(parents=True)
    show(project, footage(project), f"cache.dir={tmp_path / 'scratch'}")
    fit(project, "data.people=a,b")
    avreid.forget(project / "run", "a")
    assert [path.name for path in (tmp_path / "cache").rglob("*")] == ["media", "holiday"]


def test_forget_reaches_every_version_of_a_file(project):
    held = [cached(project, "0-0-audio.npz")]
    for _ in range(2):
        with (project / "data/0-0-audio.npz").open("ab") as file:
            file.write(b"tag")
        avreid.extract(project / "data", overrides=[*PRECOMPUTED, f"cache.dir={project}/cache"])
        held.append(cached(project, "0-0-audio.npz"))
    (project / "data/0-0-audio.npz").unlink()
    assert all(folder.exists() for folder in held)
    avreid.forget(project / "run", "a")
    assert not any(folder.exists() for folder in held)


def test_forget_interrupted_after_its_commit_is_finished_by_repeating_it(project, monkeypatch):
    trace = open_run(project / "run").enrolment.features.audio[0].tobytes()

    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("avreid.runs.run.tidy", interrupt)
        avreid.forget(project / "run", "a")
    assert any(trace in path.read_bytes() for path in project.glob("run/*.safetensors"))
    with pytest.raises(DataError, match="not in this run"):
        avreid.forget(project / "run", "a")
    assert not any(trace in path.read_bytes() for path in project.glob("run/*.safetensors"))


def test_importing_avreid_turns_telemetry_off_before_any_library_loads():
    names = ["ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"]
    code = f"import os, avreid; print(*map(os.environ.get, {names}))"
    environment = {name: value for name, value in os.environ.items() if name not in names}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).split() == [
        b"1",
        b"1",
    ]


def test_either_build_of_onnx_runtime_is_recorded(monkeypatch):
    def version(name):
        if name == "onnxruntime":
            raise PackageNotFoundError(name)
        return "1"

    monkeypatch.setattr("avreid.runtime.outputs.version", version)
    assert versions().keys() & {"onnxruntime", "onnxruntime-gpu"} == {"onnxruntime-gpu"}


def test_a_network_that_stays_on_the_cpu_says_so(caplog):
    OnnxNetwork(DATA / "tiny-networks/voice.onnx", "mps")(np.zeros((1, 5, 80), np.float32))
    assert "the ONNX networks run on the CPU" in caplog.text


def test_forget_reaches_the_cache_of_an_adapt_test(project, tmp_path):
    words = [f"cache.dir={tmp_path / 'scratch'}"]
    avreid.adapt_test(project / "run", None, tmp_path / "out", methods="base", overrides=words)
    held = tmp_path / "scratch/media" / file_digest(project / "data/0-0-audio.npz")
    assert held.exists()
    avreid.forget(project / "run", "a")
    assert not held.exists()
