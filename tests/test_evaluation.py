"""fit and adapt-test, streams and metrics."""

import gc
import json
import shutil
import weakref
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import top_k_accuracy_score

import avreid
from avreid.adaptation.adapter import Adapter
from avreid.adaptation.views import make_setup
from avreid.config.schema import Stream
from avreid.errors import DataError, RunError, SettingsError
from avreid.evaluation.labelled_stream import LabelledStream
from avreid.evaluation.metrics import Scores, equal_error_rate
from avreid.evaluation.recorder import SCORE_BINS
from avreid.evaluation.streams import MISSING, plan_streams
from avreid.evaluation.trial import run_trial
from avreid.features.probing import probe_segments
from avreid.plugin import Base
from avreid.runs.run import open_run
from avreid.runtime.outputs import RESULTS_FOLDER
from avreid.runtime.parallel import open_pool
from tests.helpers import (
    PRECOMPUTED,
    SMALL,
    read_csv,
    write_csv,
)

METHODS = [plugin.name for plugin in avreid.plugins() if plugin.kind == "methods"]


@pytest.fixture(scope="module")
def shifted(feature_run):
    run = open_run(feature_run, overrides=["adapt.rate=0.05"])
    segments = [s for s in probe_segments(run.recordings, run.settings)[0] if s.condition == "away"]
    setup = make_setup(run.models, run.enrolment, run.settings)
    return setup, LabelledStream.build(
        setup, run.people, segments, run.feature_store().load(segments), Stream(orders=3)
    )


def test_relabelling_the_test_files_changes_only_the_oracles_answers(
    feature_data, feature_run, tmp_path
):
    def answers(name, rename):
        rows = [row for row in read_csv(feature_data) if row["condition"] == "away"]
        for row in rows:
            row["person"] = rename[row["person"]]
            for column in ("audio_features", "video_features"):
                row[column] = feature_data.parent / row[column]
        data = write_csv(tmp_path / f"{name}.csv", [rows[0], *(row.values() for row in rows)])
        words = ["adapt.rate=0.5", "stream.orders=1"]
        avreid.adapt_test(feature_run, data, tmp_path / name, methods=METHODS, overrides=words)
        return pd.read_csv(tmp_path / name / "predictions.csv", index_col="method")

    honest, misled = (answers(o, dict(zip("abcd", o, strict=True))) for o in ("abcd", "bcda"))
    assert (honest["person"] != misled["person"]).all()
    changed = (honest != misled)[["path", "start", "audio", "video", "fused"]].any(axis=1)
    assert set(honest.index[changed]) == {"oracle"}


def test_the_oracle_is_taught_the_truth(shifted):
    setup, test_stream = shifted
    assert np.array_equal(
        run_trial("oracle", setup, test_stream).stream.pseudo_labels, test_stream.truth[:2]
    )


def test_orders_shared_among_workers_are_recorded_as_by_one(shifted, monkeypatch):
    setup, test_stream = shifted
    monkeypatch.setattr("avreid.evaluation.trial._STREAMS_AT_ONCE", 1)
    alone = run_trial("oracle", setup, test_stream, test_stream)
    with open_pool(replace(setup.settings, workers=3)) as pool:
        shared = run_trial("oracle", setup, test_stream, test_stream, pool=pool)
    for one, several in ((alone.stream, shared.stream), (alone.retest, shared.retest)):
        assert one.ranks.all()
        for name in ("predicted", "common", "ranks", "pseudo_labels", "strengths", "scores"):
            assert np.array_equal(getattr(one, name), getattr(several, name))


def test_the_oracle_cannot_run_without_labels(feature_run):
    with pytest.raises(SettingsError, match="oracle needs true labels"):
        avreid.load(feature_run, method="oracle").step_features([np.ones(16), np.ones(10)])


def test_metrics_equal_those_of_the_posteriors(shifted):
    setup, test_stream = shifted
    adapter = Adapter.build("cross", setup, 3)
    fused = torch.stack(
        [adapter.step(o).prediction.fused for o in test_stream.observations(slice(None))]
    )
    for order, record in enumerate(
        Scores(test_stream, run_trial("cross", setup, test_stream).stream, "away").by_order()
    ):
        truth, scores = test_stream.truth[2, :, order], fused[:, order]
        expected = [100 * top_k_accuracy_score(truth, scores, k=k) for k in (1, 2, 3)]
        assert [record["fused"], record["fused_rank2"], record["fused_rank3"]] == pytest.approx(
            expected
        )


def test_equal_error_rate():
    counts = np.zeros((2, SCORE_BINS), int)
    counts[0, [10, 30]], counts[1, [20, 40]] = (80, 20), (2, 8)
    assert equal_error_rate(counts) == pytest.approx(20)


PEOPLE, CONDITIONS = np.tile(np.repeat(np.arange(5), 8), 2), np.repeat([0, 1], 40)


def plan(kind="shuffled", **settings):
    return plan_streams(PEOPLE, CONDITIONS, Stream(kind, **settings), seed=0)


def test_stream_kinds():
    for kind in ("shuffled", "bursty", "recorded", "continual"):
        assert (np.sort(plan(kind).shown.T) == np.arange(80)).all()
    assert (np.arange(80) == plan("recorded").shown.T).all()
    assert (np.count_nonzero(np.diff(PEOPLE[plan("bursty").shown.T]), axis=1) == 4).all()
    assert (np.count_nonzero(np.diff(CONDITIONS[plan("continual").shown.T]), axis=1) == 1).all()
    assert {
        np.bincount(order).max() for order in PEOPLE[plan("skewed", dominance=0.75).shown.T]
    } == {60}
    assert set(np.bincount(plan("long", length=400).shown[:, 0])) == {5}


def test_faults():
    lost = plan(lose="audio", missing_video=0.3)
    assert (lost.received.audio[40:] == MISSING).all()
    assert np.array_equal(lost.received.audio[:40], plan().shown[:40])
    assert np.mean(lost.received.video == MISSING) == pytest.approx(0.3, abs=0.05)
    swapped = plan(wrong_voice=0.2)
    assert np.mean(PEOPLE[swapped.speaking] != PEOPLE[swapped.shown]) == pytest.approx(
        0.2, abs=0.05
    )
    assert np.array_equal(CONDITIONS[swapped.speaking], CONDITIONS[swapped.shown])


def test_outputs_agree_with_each_other(feature_run, tmp_path):
    results = avreid.adapt_test(
        feature_run,
        None,
        tmp_path,
        test="away",
        methods=["kld", "base"],
        overrides=["stream.missing_audio=0.3"],
    )
    table, predictions = (
        pd.read_csv(tmp_path / f"{name}.csv") for name in ("results", "predictions")
    )
    assert ",".join(table.columns[:8]) == "enrol,test,method,stream,order,audio,video,fused"
    assert (
        ",".join(predictions.columns[:12])
        == "enrol,test,method,stream,order,step,path,start,person,audio,video,fused"
    )
    assert len(predictions) == 2 * 3 * 20
    assert predictions["start"].min() == 15
    assert predictions["audio"].isna().any()
    for output in ("audio", "video", "fused"):
        right = (predictions[output] == predictions["person"]).groupby(
            [predictions["method"], predictions["order"]], sort=False
        )
        assert table[output].tolist() == pytest.approx((100 * right.mean()).tolist())
    means = table.groupby("method")["fused"].mean()
    kld = results.summary.set_index("method").loc["kld"]
    assert kld["gain"] == pytest.approx(means["kld"] - means["base"], abs=1e-3)
    assert kld["gain_low"] <= kld["gain"] <= kld["gain_high"]
    assert set(results.tables["retest"]["method"]) == {"kld", "base"}
    assert "torch" in json.loads((tmp_path / "versions.json").read_text())


def test_the_same_seed_gives_the_same_results_and_an_order_stands_alone(feature_data, tmp_path):
    def predictions(name, *words):
        run = avreid.fit(
            feature_data, tmp_path / name, enrol="home", overrides=[*PRECOMPUTED, *words]
        )
        avreid.adapt_test(run, None, tmp_path / f"{name}-out", test="away")
        return read_csv(tmp_path / f"{name}-out/predictions.csv")

    first = predictions("first")
    assert predictions("again") == first
    assert predictions("alone", "stream.orders=1") == [row for row in first if row["order"] == "0"]
    assert predictions("other", "seed=1") != first


def test_a_continual_stream_scores_first_appearances_apart(feature_run, tmp_path):
    table = avreid.adapt_test(
        feature_run, None, tmp_path / "a", overrides=["stream.kind=continual"]
    ).table
    assert set(table["test"]) == {"home", "away"}
    avreid.adapt_test(
        feature_run,
        None,
        tmp_path / "b",
        methods="base",
        overrides=["stream.kind=long", "stream.length=50"],
    )
    firsts = [
        row["first"] for row in read_csv(tmp_path / "b/predictions.csv") if row["order"] == "0"
    ]
    assert firsts == ["1"] * 20 + ["0"] * 30


def manifest(folder, media_data, *rows):
    header = ("path", "person", "start", "end", "split")
    return write_csv(
        folder / "m.csv", [header, *((media_data / path, *rest) for path, *rest in rows)]
    )


ENROLLED = [
    ("studio/synthetic-1.mp4", "a", 0, 10, "enrol"),
    ("studio/synthetic-2.mp4", "b", 0, 10, "enrol"),
]


def test_overlap_and_copies_are_refused(media_data, media_run, tmp_path):
    overlap = ("studio/synthetic-1.mp4", "a", 9, 20, "test")
    with pytest.raises(DataError, match=r"row 4.*overlaps.*row 2"):
        avreid.fit(manifest(tmp_path, media_data, *ENROLLED, overlap), tmp_path / "new")
    copy = shutil.copy(media_data / "studio/synthetic-1.mp4", tmp_path / "copy.mp4")
    with pytest.raises(DataError, match=r"copy\.mp4.*same content"):
        avreid.adapt_test(
            media_run,
            manifest(tmp_path, media_data, (copy, "synthetic-1", "", "", "test")),
            tmp_path / "new",
        )
    assert not (tmp_path / "new").exists()


def test_new_clips_are_all_tested(media_data, media_run, tmp_path):
    for person in ("synthetic-1", "synthetic-2"):
        (tmp_path / "clips" / person).mkdir(parents=True)
        shutil.copy(media_data / f"street/{person}.mp4", tmp_path / "clips" / person)
    assert set(
        avreid.adapt_test(media_run, tmp_path / "clips", tmp_path / "out").table["segments"]
    ) == {10}


def test_results_are_never_overwritten_unasked(feature_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (avreid.adapt_test(feature_run, methods="base").folder / "report.html").exists()
    assert not any(tmp_path.iterdir())
    avreid.adapt_test(feature_run, None, "out", methods="base")
    assert RESULTS_FOLDER.choose(None, overwrite=False).name == "out-2"
    with pytest.raises(RunError, match="already holds results"):
        avreid.adapt_test(feature_run, None, "out")
    avreid.adapt_test(feature_run, None, "out", methods="intra", overwrite=True)
    assert {row["method"] for row in read_csv(tmp_path / "out/results.csv")} == {"intra"}
    (tmp_path / "out/download.partial").touch()
    with pytest.raises(RunError, match=r"did not write \(download\.partial"):
        avreid.adapt_test(feature_run, None, "out", overwrite=True)
    (tmp_path / "out/download.partial").rename(tmp_path / "out/notes.txt")
    for precious in ("out", feature_run):
        with pytest.raises(RunError, match="files that this command did not write"):
            avreid.adapt_test(feature_run, None, precious, overwrite=True)


def test_a_failure_leaves_earlier_results_whole(feature_run, tmp_path, monkeypatch):
    avreid.adapt_test(feature_run, None, tmp_path / "out", methods="base")
    before = (tmp_path / "out/results.csv").read_bytes()

    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("avreid.reports.results.write_report", full_disk)
    with pytest.raises(OSError, match="No space"):
        avreid.adapt_test(feature_run, None, tmp_path / "out", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (tmp_path / "out/results.csv").read_bytes() == before


def test_a_run_refuses_settings_that_would_not_fit_its_models(media_run, tmp_path):
    with pytest.raises(avreid.AvreidError, match="was fitted with the video extractor histogram"):
        avreid.load(media_run, overrides=["options.video_features.histogram.crop=fixed"])
    with pytest.raises(SettingsError, match="part of the run"):
        avreid.load(media_run, overrides=["train.epochs=3"])


def test_features_without_times_are_one_segment(tmp_path):
    rows = [("path", "person", "audio_features", "video_features")]
    for index in range(10):
        np.save(tmp_path / f"{index}.npy", np.eye(2)[index % 2] + index / 100)
        rows.append((f"{index}.mp4", "ab"[index % 2], f"{index}.npy", f"{index}.npy" * (index > 1)))
    run = avreid.fit(write_csv(tmp_path / "m.csv", rows), tmp_path / "run", overrides=PRECOMPUTED)
    table = avreid.adapt_test(run, None, tmp_path / "out").table
    assert (set(table["segments"]), set(table["fused"])) == ({4}, {100})


def test_adapted_weights_are_freed_when_the_loop_ends(shifted):
    class Watched(Base):
        def reset(self, streams):
            watched.append(weakref.ref(self))

    watched = []
    gc.disable()
    try:
        run_trial(Watched, *shifted)
        assert [method() for method in watched] == [None]
    finally:
        gc.enable()


def test_enrolled_seconds_stay_held_back_after_a_file_is_tagged(media_data, tmp_path):
    for person in ("synthetic-1", "synthetic-2"):
        (tmp_path / "clips" / person).mkdir(parents=True)
        shutil.copy(media_data / f"studio/{person}.mp4", tmp_path / "clips" / person)
    run = avreid.fit(tmp_path / "clips", tmp_path / "run", overrides=SMALL)
    for path in (tmp_path / "clips").rglob("*.mp4"):
        path.write_bytes(path.read_bytes() + b"\0\0\0\x08free")
    assert set(avreid.adapt_test(run, None, tmp_path / "out").table["segments"]) == {4}


def feature_manifest(folder, rows):
    """`rows` are (path, person, start, count of audio rows, count of video rows)."""
    rng, lines = np.random.default_rng(0), []
    for index, (path, person, start, *counts) in enumerate(rows):
        files = [f"{index}-{modality}.npy" for modality in ("audio", "video")]
        for file, count in zip(files, counts, strict=True):
            np.save(folder / file, rng.normal(size=(count, 4)) + 9 * (person == "a"))
        lines.append((path, person, start, *files))
    header = "path", "person", "start", "audio_features", "video_features"
    return write_csv(folder / "m.csv", [header, *lines])


def test_overlapping_spans_of_precomputed_features_are_refused(tmp_path):
    data = feature_manifest(tmp_path, [(p, p, 2 * n, 1, 1) for p in "ab" for n in range(5)])
    with pytest.raises(DataError, match="6 to 11 s overlaps"):
        avreid.benchmark(data, tmp_path / "out", overrides=PRECOMPUTED)


def test_empty_features_and_files_of_one_name_are_no_repeats(tmp_path, caplog):
    rows = [(f"{p}/{n}/1.mp4", p, "", n % 2, int(n % 4 > 0)) for p in "ab" for n in range(6)]
    data = feature_manifest(tmp_path, [*rows, ("c.mp4", "c", "", 1, 1)])
    table = avreid.benchmark(data, tmp_path / "out", methods="base", overrides=PRECOMPUTED).table
    assert table["audio_coverage"].tolist() == pytest.approx([200 / 3] * 3)
    assert {row["first"] for row in read_csv(tmp_path / "out/predictions.csv")} == {"1"}
    assert "segments.enrol segments: c." in caplog.text
    with pytest.raises(DataError, match="tuned_on names A"):
        avreid.benchmark(data, tmp_path / "b", overrides=[*PRECOMPUTED, "benchmark.tuned_on=[A]"])
