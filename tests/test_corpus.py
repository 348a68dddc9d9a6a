"""Real people in simulated conditions. A few orders and cells, so the margins are wide."""

import pickle

import numpy as np
import pytest
import torch

import avreid
from avreid.config import load_settings
from avreid.features.pipelines import VideoPipeline
from avreid.media.pictures import read_frames
from tests.helpers import SMALL, read_csv, write_csv


def fit_and_test(shared, folder, preset, methods, test):
    words = [f"models.dir={shared / 'models'}", "stream.orders=3"]
    run = avreid.fit(
        shared / "corpus",
        folder / "run",
        enrol="C1",
        config=[preset, "configs/qm-gopro.yaml"],
        overrides=words,
    )
    results = avreid.adapt_test(run, None, folder / "out", test=["C1", test], methods=methods)
    assert results.table["video_coverage"].min() >= 95
    return run, results.summary.set_index(["cells", "method"])


def test_the_paper_preset(shared, tmp_path):
    _, summary = fit_and_test(shared, tmp_path, "paper", ["base", "intra", "memory"], "C2")
    assert summary.loc["matched", "fused"].min() >= 85
    shifted = summary.loc["mismatched", "fused"]
    assert shifted["intra"] < shifted["base"] < shifted["memory"]


def test_the_stand_in_embeddings(shared, tmp_path):
    run, summary = fit_and_test(
        shared, tmp_path, "configs/local-onnx.yaml", ["base", "kld", "memory"], "C4"
    )
    assert summary.loc["matched", "fused"].min() >= 97
    video = summary.loc["mismatched", "video"]
    assert video["base"] + 4 < min(video["kld"], video["memory"])
    outsiders = [shared / "media" / name for name in ("frog.webm", "grid.mpg", "cremad.flv")]
    rows = read_csv(avreid.identify(run, outsiders, tmp_path / "outsiders").folder / "timeline.csv")
    assert len({row["path"] for row in rows}) == 3 and not any(row["person"] for row in rows)


def test_a_face_embedding_does_not_depend_on_its_batch(shared):
    pipeline = VideoPipeline(
        load_settings("configs/local-onnx.yaml", {"models.dir": shared / "models"})
    )
    frames = list(read_frames(shared / "corpus/C1/p01.mp4", [10.0, 10.4, 10.8]))
    assert pipeline.rows(frames) == pytest.approx(
        np.concatenate([pipeline.rows([f]) for f in frames]), abs=1e-5
    )
    assert len(next(pipeline.read(shared / "media/frog.webm", [(0, 5)]))) == 0


def test_the_slides_configuration_runs_with_random_face_weights(shared, tmp_path):
    from torchvision.models import resnet50

    torch.manual_seed(0)
    weights = {name: weight.numpy() for name, weight in resnet50().state_dict().items()}
    (tmp_path / "resnet50_ft_weight.pkl").write_bytes(pickle.dumps(weights, protocol=2))
    detector = "face_detection_yunet_2023mar.onnx"
    (tmp_path / detector).symlink_to(shared / "models" / detector)
    rows = [(shared / f"corpus/C1/{person}.mp4", person, 10, 25) for person in ("p01", "p02")]
    data = write_csv(tmp_path / "m.csv", [("path", "person", "start", "end"), *rows])
    words = [*SMALL, f"models.dir={tmp_path}", "segments.enrol=2", "video.fps=0.4"]
    run = avreid.fit(data, tmp_path / "run", config="configs/slides-2018.yaml", overrides=words)
    assert [len(model.centre) for model in run.models] == [1024, 2048]
    results = avreid.adapt_test(run, None, tmp_path / "out", methods="kld")
    assert results.settings.adapt.rho == "slides"
    assert results.table[["audio_coverage", "video_coverage"]].min(axis=None) == 100


def test_a_composed_conversation(shared, tmp_path):
    data, words = (
        shared / "conversations",
        [f"models.dir={shared / 'models'}", "segments.enrol=all"],
    )
    run = avreid.fit(
        data / "enrol", tmp_path / "run", config="configs/local-onnx.yaml", overrides=words
    )
    found = avreid.identify(run, data / "scenes/1-quiet.mp4", tmp_path / "out")
    errors = avreid.score(found.folder, data / "truth.csv").total.set_index("kind")
    assert errors["identification_error"].to_dict() == pytest.approx(
        {"heard": 0, "seen": 0}, abs=20
    )
    assert set(found.people["person"]) == {"", "p01", "p02", "p03"}


def test_real_television(shared, tmp_path):
    found = avreid.diarize(
        shared / "conversations/television/panel.mp4",
        tmp_path / "out",
        config="configs/local-onnx.yaml",
        overrides={"models.dir": shared / "models"},
    )
    assert len(found.people) == 4
