"""A real offline W&B run."""

import socket

import avreid
from tests.helpers import PRECOMPUTED, write_feature_data


def recorded(folder):
    """Everything that `wandb sync` would send, bar W&B's local debug logs."""
    [run] = folder.glob("wandb/offline-run-*")
    files = [path for path in run.rglob("*") if path.is_file() and "logs" not in path.parts]
    return b"".join(path.read_bytes() for path in files)


def test_an_offline_run_holds_the_metrics_and_no_name_or_path(tmp_path):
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
    for private in ("Secret", "private-folder", socket.gethostname() + "\x12"):
        assert private.encode() not in fitting + testing
    avreid.adapt_test(
        run, None, tmp_path / "open", overrides=["wandb.mode=offline", "wandb.share_names=true"]
    )
    assert b"Secret-One" in recorded(tmp_path / "open")
