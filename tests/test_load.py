"""`load`: one segment at a time, and saved states."""

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import resample_poly

import avreid
from avreid.errors import DataError, RunError
from avreid.runs.states import read_state
from tests.helpers import EVERYONE, pictures, synthetic_rows, voice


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


def test_features_are_taken_as_plain_arrays_and_copied(feature_run, tmp_path):
    model = avreid.load(shutil.copytree(feature_run, tmp_path / "run"), overrides=EVERYONE)
    audio, video = synthetic_rows(1, np.random.default_rng(0))
    assert model.step_features((audio[0].tolist(), None)).learning.video.reason == "nobody in view"
    expected = video.copy()
    model.step_features((audio, video))
    video[:] = 0
    assert np.array_equal(list(read_state(model.save()).journal)[-1].features.video, expected)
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
