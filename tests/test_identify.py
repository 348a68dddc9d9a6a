"""Unlabelled footage: timelines, live use and saved states."""

import shutil
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import resample_poly

import avreid
from avreid.errors import DataError, MediaError, RunError
from avreid.modality import Pair
from avreid.reports.timeline_files import totals_table
from avreid.reports.turns import Timeline, unique_keys
from avreid.runs.answer import Answer
from avreid.runs.states import read_state
from tests.helpers import EVERYONE, pictures, read_csv, synthetic_rows, voice, write_media


def answer_of(person, seen, heard, in_view=True):
    return Answer("named", person, 1, seen, heard, Pair({}, {person: 1} if in_view else {}), ())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def test_a_timeline_covers_the_file_and_says_why_nothing_was_learned(media_run, tmp_path):
    blank = [np.full((240, 320, 3), 150, np.uint8)] * 37
    images = pictures(0, 5, seed=1) + pictures(1, 5, seed=2) + blank
    sound = np.concatenate([voice(0, 5, seed=1), voice(1, 5, seed=2), np.zeros(118_400)])
    day = write_media(tmp_path / "a day.mp4", images, sound=sound, fps=5)
    before = contents(media_run)
    avreid.identify(media_run, day, tmp_path / "out", overrides=EVERYONE)
    rows, audit = (read_csv(tmp_path / "out" / name) for name in ("timeline.csv", "audit.csv"))
    assert list(rows[0])[:5] == ["path", "start", "end", "person", "confidence"]
    assert [(float(r["start"]), r["person"], r["status"]) for r in rows] == [
        (0, "synthetic-1", "named"),
        (5, "synthetic-2", "named"),
        (10, "", "nobody"),
        (15, "", "nobody"),
    ]
    assert float(rows[-1]["end"]) == pytest.approx(17.4, abs=0.1)
    assert (audit[1]["video_top1"], audit[1]["video_teacher"]) == ("synthetic-2", "audio")
    assert (audit[2]["audio_why_not"], audit[2]["video_why_not"]) == ("no speech", "nobody in view")
    assert (
        (tmp_path / "out/timeline.rttm")
        .read_text()
        .startswith("SPEAKER a%20day 1 0.000 5.000 <NA> <NA> synthetic-1 ")
    )
    with av.open(str(tmp_path / "out/subtitles/a day.vtt")) as subtitles:
        assert {float(p.pts * p.time_base) for p in subtitles.demux() if p.size} == {0, 5}
    assert contents(media_run) == before


def test_sound_alone_pictures_alone_and_an_unreadable_file(media_run, tmp_path):
    files = [
        write_media(tmp_path / "call.m4a", sound=voice(2, 5)),
        tmp_path / "broken.mp4",
        write_media(tmp_path / "mute.mp4", pictures(1, 5), fps=5),
    ]
    files[1].write_bytes(b"nonsense")
    with pytest.raises(MediaError, match=r"(?s)broken\.mp4.*results are in"):
        avreid.identify(media_run, files, tmp_path / "out", overrides=EVERYONE)
    assert [row["person"] for row in read_csv(tmp_path / "out/timeline.csv")] == [
        "synthetic-3",
        "synthetic-2",
    ]
    assert [row["path"] for row in read_csv(tmp_path / "out/unreadable.csv")] == [str(files[1])]
    assert "broken.mp4" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_stopping_and_resuming_equals_one_pass(media_data, media_run, tmp_path):
    files = sorted(media_data.glob("street/*.mp4"))

    def audit(name, files, **options):
        return read_csv(
            avreid.identify(media_run, files, tmp_path / name, **options).folder / "audit.csv"
        )

    enrolled, whole = contents(media_run), audit("whole", files)
    assert audit("first", files[:2], save=True) + audit("second", files[2:]) == whole
    assert audit("fresh", files, fresh=True) == whole
    assert enrolled.items() < contents(media_run).items()
    assert avreid.reset(media_run) == 1
    assert contents(media_run) == enrolled


@settings(max_examples=12)
@given(
    method=st.sampled_from(["memory", "kld", "t3a", "eata"]),
    people=st.lists(st.integers(0, 4), min_size=2, max_size=14),
    share=st.floats(0, 1),
)
def test_saving_anywhere_changes_nothing(feature_run, tmp_path_factory, method, people, share):
    run = shutil.copytree(feature_run, tmp_path_factory.mktemp("r") / "run")
    rng = np.random.default_rng(0)
    stream, stop = [synthetic_rows(person, rng, 0.3) for person in people], int(share * len(people))
    whole, first = avreid.load(run, method=method), avreid.load(run, method=method)
    answers = list(map(first.step_features, stream[:stop]))
    first.save()
    answers += map(avreid.load(run, method=method).step_features, stream[stop:])
    assert answers == list(map(whole.step_features, stream))


def test_live_input_in_any_usual_form(media_run):
    model = avreid.load(media_run)
    sound, frames = voice(1, 5, seed=3), pictures(1, 5, seed=3)
    answer = model.predict(sound, frames, sample_rate=16000)
    assert answer == model.predict(sound, np.array(frames), fps=5, sample_rate=16000)
    stereo = (np.stack([resample_poly(sound, 3, 1)] * 2, axis=1) * 30000).astype(np.int16)
    assert model.predict(stereo, sample_rate=48000).top.audio == pytest.approx(
        answer.top.audio, abs=0.03
    )
    assert next(iter(model.predict(frames=frames).top.video)) == "synthetic-2"
    assert model.predict().status == model.predict(np.zeros(0), []).status == "nobody"
    with pytest.raises(DataError, match="RGB uint8"):
        model.predict(frames=[frame / 255 for frame in frames])
    with pytest.raises(DataError, match="NaN"):
        model.step(np.full(16000, np.nan))
    assert model.steps == 0


def test_two_savers_do_not_lose_each_others_work(media_run):
    first, second = avreid.load(media_run), avreid.load(media_run)
    first.step(voice(), pictures(), sample_rate=16000)
    first.save()
    with pytest.raises(RunError, match="Another process changed"):
        second.save()
    first.save()
    assert avreid.load(media_run).steps == 1


def test_damaged_files_are_refused(media_run):
    state = avreid.load(media_run).save()
    for path, message in ((state, "avreid reset"), (next(media_run.glob("models-*")), "checksum")):
        content = bytearray(path.read_bytes())
        content[-5] ^= 1
        path.write_bytes(content)
        with pytest.raises(RunError, match=message):
            avreid.load(media_run)


def test_names_stay_text_in_rttm_and_subtitles():
    timeline = Timeline(Path("a"), "a")
    for start in (3595, 3600):
        timeline.add(start, start + 5, answer_of("<i>A</i> --> B", None, "C D"))
    assert [line.split()[7] for line in timeline.rttm()] == ["%3Ci>A%3C/i>%20-->%20B", "C%20D"]
    assert "00:59:55.000 --> 01:00:05.000\n&lt;i&gt;A&lt;/i&gt; --&gt; B\n" in "".join(
        timeline.webvtt()
    )


def test_a_voice_over_an_unrecognised_face_is_marked_as_heard():
    timeline = Timeline(Path("a"), "a")
    timeline.add(0, 5, answer_of("bob", "bob", "bob"))
    timeline.add(5, 10, answer_of("bob", None, "bob"))
    timeline.add(10, 15, answer_of("bob", None, "bob", in_view=False))
    assert [turn.kind for turn in timeline.turns] == ["named", "heard", "named"]
    assert totals_table([timeline]).rows == [["bob", "00:00:15", "1"]]


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        (["x/a.mp4", "y/b.mov"], ["a", "b"]),
        (["mon/a.mp4", "tue/../../b/A.mov"], ["card/mon/a", "b/A"]),
        (["mon/a.mp3", "mon/a.mp4", "tue/a.mp4"], ["mon/a.mp3", "mon/a.mp4", "tue/a.mp4"]),
    ],
)
def test_files_that_share_a_name_can_be_told_apart(tmp_path, names, keys):
    assert list(unique_keys([tmp_path / "card" / name for name in names]).values()) == keys


def test_overwriting_spares_a_video_that_was_put_beside_its_subtitles(media_run, tmp_path):
    calls = [write_media(tmp_path / name, sound=voice()) for name in ("~a.m4a", "~a.mp4")]
    for _ in range(2):
        folder = avreid.identify(media_run, calls, tmp_path / "out", overwrite=True).folder
    moved = Path(shutil.move(calls[1], folder / "subtitles"))
    with pytest.raises(RunError, match=r"did not write \(subtitles/~a\.mp4"):
        avreid.identify(media_run, calls[0], folder, overwrite=True)
    assert moved.exists()


def test_features_are_taken_as_plain_arrays_and_copied(feature_run, tmp_path):
    model = avreid.load(shutil.copytree(feature_run, tmp_path / "run"), overrides=EVERYONE)
    audio, video = synthetic_rows(1, np.random.default_rng(0))
    assert model.step_features((audio[0].tolist(), None)).learning.video.reason == "nobody in view"
    expected = video.copy()
    model.step_features((audio, video))
    video[:] = 0
    assert np.array_equal(list(read_state(model.save())[0].journal)[-1].features.video, expected)
    for bad in ((audio * np.nan, None), (None, video[None]), (audio,), ("text", None)):
        with pytest.raises(DataError, match="features"):
            model.step_features(bad)


def test_live_input_that_could_be_misread_is_refused(media_run):
    model, sound, frames = avreid.load(media_run), voice(), pictures()
    tracked = torch.tensor(sound, requires_grad=True)
    assert model.predict(tracked, iter(frames), sample_rate=16000) == model.predict(
        sound.tolist(), frames, sample_rate=16000
    )
    for chunks in (np.array_split(sound, 10), np.array_split(sound, 7)):
        with pytest.raises(DataError, match="concatenate"):
            model.predict(chunks)
    with pytest.raises(DataError, match="frombuffer"):
        model.predict(bytearray(32000))
    with pytest.raises(DataError, match="sample_rate="):
        model.predict(sound, 48000, sample_rate=16000)
    with pytest.raises(DataError, match="hertz"):
        model.predict(sound)
