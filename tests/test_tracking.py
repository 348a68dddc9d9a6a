"""Loggers, with real offline W&B runs, and the environments that Trainers meet."""

import os
import subprocess

import psutil
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import avreid
from avreid.config import load_settings
from avreid.plugin import Base
from avreid.runtime.parallel import open_pool
from tests.helpers import PRECOMPUTED, write_feature_data
from tools.eq10 import Eq10


def recorded(folder):
    """Everything that `wandb sync` would send, bar W&B's local debug logs."""
    [run] = folder.glob("wandb/offline-run-*")
    files = [path for path in run.rglob("*") if path.is_file() and "logs" not in path.parts]
    return b"".join(path.read_bytes() for path in files)


def test_an_offline_run_holds_the_metrics_and_no_name_or_path(tmp_path, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "private-host")
    data = write_feature_data(
        tmp_path / "private-folder", ("Secret-One", "Secret-Two", "Secret-Three")
    )
    words = [*PRECOMPUTED, "wandb.mode=offline", "data.people=[Secret-One,Secret-Two]"]
    run = avreid.fit(data, tmp_path / "run", enrol="home", overrides=words)
    assert not (avreid.adapt_test(run, None, tmp_path / "quiet").folder / "wandb").exists()
    avreid.adapt_test(run, None, tmp_path / "out", test="away", overrides=["wandb.mode=offline"])
    fitting, testing = recorded(tmp_path / "run"), recorded(tmp_path / "out")
    assert b"fit/audio_loss" in fitting and b"fit/video_accuracy" in fitting
    for key in (
        b"home>away/kld/fused",
        b"over_time/home>away/kld/video_rho",
        b"fused_rank2",
        b"skip_start",
    ):
        assert key in testing
    for private in ("Secret", "private-folder", "private-host", str(tmp_path)):
        assert private.encode() not in fitting + testing
    avreid.adapt_test(
        run, None, tmp_path / "open", overrides=["wandb.mode=offline", "wandb.share_names=true"]
    )
    assert b"Secret-One" in recorded(tmp_path / "open")


def test_an_offline_run_reports_nothing_stages_nothing_and_closes_its_logs(
    feature_run, tmp_path, monkeypatch
):
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.delenv("WANDB_ERROR_REPORTING")

    def launched(words, **options):
        # Checked before W&B's service starts, so that a failure reports nothing either.
        assert "wandb-core" not in str(words) or "--no-observability" in words
        services.append(words)
        return start(words, **options)

    def renamed(folder, target):
        processes = psutil.Process(), *psutil.Process().children()
        held.append([f.path for p in processes for f in p.open_files() if str(folder) in f.path])
        os.rename(folder, target)  # noqa: PTH104

    import wandb  # noqa: F401

    start, services, held = subprocess.Popen, [], []
    monkeypatch.setattr("subprocess.Popen", launched)
    monkeypatch.setattr("pathlib.Path.rename", renamed)
    avreid.adapt_test(
        feature_run, None, tmp_path / "out", methods="base", overrides=["wandb.mode=offline"]
    )
    assert "wandb-core" in str(services)
    assert held == [[]]
    assert not [path for path in tmp_path.glob("data/**/*") if path.is_file()]
    assert list(tmp_path.glob("out/wandb/offline-run-*/files/media/table/results*.json"))


@pytest.mark.parametrize("tasks", ["1", "8"])
def test_a_slurm_job_neither_crashes_nor_resumes_a_foreign_checkpoint(
    tasks, feature_data, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_NTASKS", tasks)
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("another project's")
    run = avreid.fit(feature_data, "run", enrol="home", overrides=PRECOMPUTED)
    assert avreid.adapt_test(run, None, "out", methods="base").table["fused"].min() > 70
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"hpc_ckpt_1.ckpt", "run", "out"}


def test_an_apple_gpu_gets_one_worker():
    with open_pool(load_settings(None, ["device=mps", "workers=4"])) as pool:
        assert pool.size == 1


def test_a_run_is_named_or_an_open_one_is_joined_and_left_open(feature_run, tmp_path):
    import wandb

    words = ["wandb.mode=offline", "wandb.name=my-name", "wandb.group=my-group", "wandb.tags=a-tag"]
    avreid.adapt_test(feature_run, None, tmp_path / "own", methods=Eq10, overrides=words)
    for key in (b"my-name", b"my-group", b"a-tag", b"step/home>home/Eq10/method/audio_loss"):
        assert key in recorded(tmp_path / "own")
    with wandb.init(mode="offline", dir=tmp_path) as sweep:
        avreid.adapt_test(feature_run, None, tmp_path / "out", methods="kld:rho=0", overrides=words)
        assert wandb.run is sweep and not (tmp_path / "out/wandb").exists()
    wandb.teardown()
    assert b"matched/kld:rho=0/fused" in recorded(tmp_path)


def test_a_method_runs_on_one_thread_unless_threads_sleep(feature_run, monkeypatch):
    class Counting(Base):
        def predict(self, observation):
            threads.add(torch.get_num_threads())
            return super().predict(observation)

    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    threads, words = set(), ["identify.false_alarm=1"]
    torch.set_num_threads(2)
    try:
        avreid.adapt_test(feature_run, methods=Counting)
        recogniser = avreid.load(feature_run, method=Counting, overrides=words)
        recogniser.step_features([torch.ones(16), None])
        assert (threads, torch.get_num_threads()) == ({1}, 2)
        monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
        recogniser.step_features([torch.ones(16), None])
        assert threads == {1, 2}
    finally:
        torch.set_num_threads(1)


def test_numpy_computes_on_one_thread_and_gets_its_threads_back(feature_run):
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    class Counting(Base):
        def predict(self, observation):
            seen.update(blas_threads())
            return super().predict(observation)

    seen = set()
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        recogniser = avreid.load(feature_run, method=Counting, overrides=["identify.false_alarm=1"])
        recogniser.step_features([torch.ones(16), None])
        with open_pool(load_settings(None, [])) as pool:
            [(_, in_worker)] = pool.map(lambda _: blas_threads(), [None])
        assert seen == in_worker == {1}
        assert blas_threads() == before
