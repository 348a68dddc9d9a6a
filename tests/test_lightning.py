"""Lightning's handles on the verbs, and avreid's modules in a Trainer of the user's own."""

import logging
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

import avreid
from avreid.errors import SettingsError
from avreid.lightning import (
    AdaptationModule,
    AudioModule,
    EnrolmentData,
    Recorder,
    Step,
    VideoModule,
    load_stream,
)
from avreid.runs.run import open_run
from tests.helpers import PRECOMPUTED
from tools.eq10 import Eq10

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


class Steps(Callback):
    def __init__(self):
        self.epochs, self.outputs = 0, []

    def on_train_epoch_end(self, trainer, module):
        self.epochs += 1

    def on_test_batch_end(self, trainer, module, outputs, batch, index):
        self.outputs.append(outputs)


def test_fit_passes_handles_to_both_trainers_and_keeps_its_curves(feature_data, tmp_path):
    steps, best = Steps(), ModelCheckpoint(tmp_path / "best", monitor="loss")
    run = avreid.fit(
        feature_data,
        tmp_path / "run",
        enrol="home",
        overrides=[*PRECOMPUTED, "logger=tensorboard"],
        callbacks=[steps, best, EarlyStopping("loss", min_delta=9, patience=2)],
        logger=CSVLogger(tmp_path, version=0),
        trainer={"max_epochs": 5},
    )
    curves = pd.read_csv(run.folder / "training.csv")
    assert curves["modality"].tolist() == ["audio"] * 3 + ["video"] * 3 and steps.epochs == 6
    logged = pd.read_csv(tmp_path / "lightning_logs/version_0/metrics.csv")
    assert logged["fit/video_loss"].dropna().tolist() == pytest.approx(curves["loss"][3:], 1e-4)
    events = b"".join(path.read_bytes() for path in run.folder.glob("avreid_logs/events.*"))
    assert b"fit/audio_accuracy" in events
    assert len(list(tmp_path.glob("best/*.ckpt"))) == 2
    restored = VideoModule.load_from_checkpoint(best.best_model_path).classifier
    torch.testing.assert_close(restored.state_dict(), run.models.video.state_dict())
    avreid.fit(feature_data, run.folder, enrol="home", overrides=PRECOMPUTED, overwrite=True)


def test_the_test_loop_returns_and_logs_every_step(feature_run, tmp_path):
    steps = Steps()
    results = avreid.adapt_test(
        feature_run, None, tmp_path, methods=Eq10, overrides=["logger=csv"], callbacks=steps
    )
    assert len(steps.outputs) == 20 and isinstance(steps.outputs[0], Step)
    logged = pd.read_csv(tmp_path / "avreid_logs/metrics.csv")
    fused = logged["step/home>home/Eq10/fused"].dropna()
    assert len(fused) == 20 and fused.mean() == pytest.approx(results.summary["fused"][0])
    assert logged["step/home>home/Eq10/method/audio_loss"].count() == 20
    assert logged["matched/Eq10/fused"].mean() == pytest.approx(fused.mean())


def test_the_benchmark_takes_handles_classes_and_saves_posteriors(feature_data):
    steps, words = Steps(), [*PRECOMPUTED, "report.posteriors=true"]
    results = avreid.benchmark(
        feature_data, methods=Eq10, overrides=words, callbacks=[steps], trainer={"max_epochs": 1}
    )
    assert (steps.epochs, len(steps.outputs)) == (2 * 2, 3 * 20)
    with np.load(results.folder / "posteriors.npz") as saved:
        assert saved["home>away/Eq10/fused"].shape == (3, 20, 4) and len(saved) == 3 * 4


@pytest.mark.parametrize(
    ("handles", "message"),
    [
        ({"trainer": {"max_epoch": 1}}, "Did you mean max_epochs"),
        ({"trainer": {"limit_test_batches": 3}}, "stopped before the end"),
        ({"trainer": {"devices": 2}}, "one device"),
        ({"logger": "csv"}, "takes Lightning Loggers"),
    ],
)
def test_handles_that_cannot_work_are_refused(feature_run, handles, message):
    with pytest.raises(SettingsError, match=message):
        avreid.adapt_test(feature_run, methods="base", **handles)


@pytest.mark.parametrize("method", ["tent:rate=0.05", Eq10, "memory"])
def test_a_stream_runs_and_resumes_in_the_users_trainer(method, feature_run, tmp_path):
    setup, data = load_stream(feature_run, test="away")
    module, recorder = AdaptationModule(setup, method, data.streams), Recorder(data.stream)
    trainer = Trainer(callbacks=[recorder], enable_checkpointing=False, **QUIET)
    trainer.test(module, datamodule=data, verbose=False)
    expected = avreid.adapt_test(feature_run, test="away", methods=method).summary
    assert recorder.accuracy() == pytest.approx({o: expected[o][0] for o in recorder.accuracy()})
    trainer.save_checkpoint(tmp_path / "adapted.ckpt")
    given = {} if isinstance(method, str) else {"method": method}
    resumed = AdaptationModule.load_from_checkpoint(tmp_path / "adapted.ckpt", setup=setup, **given)
    observation, fresh = next(iter(data)), AdaptationModule(setup, method, data.streams)
    after, again, before = (m.adapter.predict(observation).video for m in (module, resumed, fresh))
    assert torch.equal(after, again) and not torch.equal(after, before)


def test_the_modules_train_in_the_users_trainer_as_in_fit(feature_run):
    run, models = open_run(feature_run), []
    for kind in (AudioModule, VideoModule):
        data = EnrolmentData(run.enrolment, kind.modality)
        module = kind.for_data(data, run.settings.train)
        Trainer(max_epochs=15, enable_checkpointing=False, **QUIET).fit(module, data)
        models.append(module.classifier)
    setup, _ = load_stream(run, models=models)
    torch.testing.assert_close(setup.models.video.state_dict(), run.models.video.state_dict())


def test_no_global_filter_changes(feature_run):
    script = """
import logging, warnings
import lightning, matplotlib.figure, pandas, scipy.stats, sklearn.metrics
def filters():
    return warnings.filters[:], logging.getLogger("lightning.pytorch.utilities.rank_zero").level
before = filters()
import avreid.lightning, avreid.plugin, avreid.testing
assert filters() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    banner = logging.getLogger("lightning.pytorch.utilities.rank_zero")
    before = warnings.filters[:], banner.level
    avreid.adapt_test(feature_run, methods="base")
    assert (warnings.filters, banner.level) == before
