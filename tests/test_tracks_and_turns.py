"""The tracker, the linkers and the segmenters, on synthetic pictures and sound."""

import numpy as np
import pytest

from avreid.conversation.linkers.mouth import MouthLinker
from avreid.conversation.protocols import FaceClip, Turn
from avreid.conversation.segmenters.pyannote import PyannoteSegmenter, stitch
from avreid.conversation.segmenters.silero import SileroSegmenter
from avreid.conversation.tracker import FlowTracker
from avreid.data.synthetic import Figure
from avreid.data.synthetic_conversation import FPS, conversation_pictures, conversation_voices
from avreid.features.protocols import Box, Detection
from avreid.features.resources import Resources
from avreid.media.pictures import Frame

FIGURES, SCRIPT = [Figure.draw(0), Figure.draw(1)], [(0.5, 2.5, 0), (3, 5, 1)]


def face(x):
    return Detection(Box(x - 28, 52, 56, 60), "face", 0.95)


def track(places, detectable=lambda index: True, shade=lambda index: 170):
    """One figure at each of `places`, 12.5 times a second. Also counts the detector's calls."""
    tracker, calls, tracked = FlowTracker(), [], []
    for index, x in enumerate(places):
        image = np.full((240, 640, 3), shade(index), np.uint8)
        FIGURES[0].paint(image, x, 80, 26)

        def detect(x=x, index=index):
            calls.append(index)
            return [face(x)] * (0 < x < 640 and detectable(index))

        tracked.append(tracker.update(Frame(image, index / 12.5), detect))
    return tracked, len(calls)


def test_a_face_is_followed_through_a_pan_with_few_searches_until_it_leaves():
    places = range(100, 720, 15)
    tracked, searches = track(places)
    for x, faces in zip(places, tracked, strict=True):
        if x < 600:
            assert faces[0].box.centre[0] == pytest.approx(x, abs=4)
    assert not tracked[-1] and searches < len(places) / 4


def test_a_face_that_the_detector_misses_for_a_moment_keeps_its_number():
    tracked, _ = track([200] * 50, detectable=lambda index: not 5 < index < 18)
    assert {tuple(faces) for faces in tracked} == {(0,)}


def test_a_cut_starts_a_new_track_at_once():
    tracked, _ = track([200] * 7 + [500] * 7, shade=lambda index: 170 if index < 7 else 90)
    assert [tuple(faces) for faces in tracked] == [(0,)] * 7 + [(1,)] * 7


def test_the_mouth_that_moves_gets_the_turn_while_the_camera_sways():
    voices, linker = conversation_voices(FIGURES, SCRIPT, 6), MouthLinker()
    images = list(conversation_pictures(FIGURES, voices))[::2]
    times = np.arange(len(images)) * 2 / FPS
    sway = 20 * np.sin(times * FPS / 40)
    clips = [
        FaceClip(times, [linker.crop(i, face(x + s)) for i, s in zip(images, sway, strict=True)])
        for x in (80, 240)
    ]
    ratios = linker.link(voices.sum(0), [Turn(a, b) for a, b, _ in SCRIPT], clips)
    assert ratios.diagonal().min() > 1 and np.fliplr(ratios).diagonal().max() < -1


def test_windows_are_joined_whatever_their_local_numbers():
    truth = np.zeros((30, 3))
    truth[2:14, 0] = truth[12:28, 1] = 1
    windows = np.stack([truth[:20], truth[10:, [2, 0, 1]]])
    assert sorted(stitch([0, 10], windows).T.tolist()) == sorted(truth.T.tolist())


def not_speech():
    time, rng = np.arange(8 * 16000) / 16000, np.random.default_rng(0)
    notes = np.repeat(220 * 2 ** (rng.integers(0, 13, 16) / 12), 8000)
    tune = sum(np.sin(2 * np.pi * k * notes * time) / k**2 for k in (1, 2, 3, 4))
    gusts = rng.normal(size=len(time)) * (1.1 + np.sin(2 * np.pi * time))
    return [(0.1 * sound).astype("float32") for sound in (tune * np.exp(-4 * (time % 0.5)), gusts)]


def test_music_and_noise_are_not_turns():
    assert [SileroSegmenter().segment(sound) for sound in not_speech()] == [[], []]


def test_nor_are_they_for_pyannote(shared):
    segmenter = PyannoteSegmenter(Resources(shared / "models"))
    assert [segmenter.segment(sound) for sound in not_speech()] == [[], []]
