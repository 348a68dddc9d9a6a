"""Linking turns to faces by how mouths move, and whether they move with the sound."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from avreid.conversation.patches import grey_patch
from avreid.conversation.protocols import FaceClip, Floats, Turn
from avreid.features.protocols import Detection
from avreid.features.video.faces import face_box, landmarks_of
from avreid.media.pictures import Image
from avreid.media.sound import SAMPLE_RATE, Samples

# In pixels: the crop's side, a face's height in it, and the mouth's drop below its centre.
_SIDE, _FACE, _MOUTH_DROP = 56, 60, 8
# Three points each on the upper lip, the lower lip and the bridge of the nose.
_POINTS = np.array([[28 + x, 36 + y] for y in (-7, 5, -20) for x in (-4, 0, 4)], np.float32)
_LIPS, _NOSE = np.s_[32:45, 19:38], np.s_[11:26, 15:42]
_STEP = 0.08
# Movement is measured over about the time that a mouth takes to open. Noise does not add up so.
_SYLLABLE = 0.16
# The movement that is typical of the weakest speech: of the lips, in pixels of
# the crop, and of the mouth's brightness as it opens, as a share of the face's.
_WEAKEST_SPEECH = np.array([0.35, 0.015])
# Noise makes a still face seem to move by this share of that.
_NOISE = 0.115
# Log odds for each e-fold of movement, and for a perfect correlation with the sound's level.
_PER_MOVEMENT, _PER_CORRELATION = 3.8, 1.3
# People also smile, chew and mouth words, so movement proves less than stillness does.
_MOST_FOR, _MOST_AGAINST = 2.0, 4.0
# A mouth that moves less than this share of the weakest speech is not speaking.
_STILL = 0.27
_FEWEST_FRAMES = 3


class MouthLinker:
    """Scores each face by its mouth's movement during the turn. It needs no model file."""

    version = 2
    fps = 1 / _STEP

    def crop(self, image: Image, face: Detection) -> Image:
        """Grey (56, 56), from the eyes to the chin."""
        (x, y), pixel = landmarks_of(face)[3:].mean(0), face_box(face).height / _FACE
        grey = grey_patch(image, (x, y - _MOUTH_DROP * pixel), _SIDE * pixel, _SIDE)
        return cv2.GaussianBlur(grey, (0, 0), 0.8)

    def link(self, waveform: Samples, turns: Sequence[Turn], faces: Sequence[FaceClip]) -> Floats:
        ratios = np.zeros((len(turns), len(faces)))
        level = _level(waveform)
        for column, face in enumerate(faces):
            for row, turn in enumerate(turns):
                span = [turn.start - _STEP, turn.end + _STEP]
                first, last = face.times.searchsorted(span).tolist()
                if last - first > _FEWEST_FRAMES:
                    clip = FaceClip(face.times[first:last], face.crops[first:last])
                    ratios[row, column] = _ratio(clip, level, turn.end - turn.start)
        return ratios


def _ratio(clip: FaceClip, level: Floats, seconds: float) -> float:
    changes = np.array([_change(*pair) for pair in pairwise(clip.crops)])
    shapes = np.vstack([[0, 0], changes.cumsum(0)])
    watched = float(clip.times[-1] - clip.times[0])
    starts = clip.times[: max(1, clip.times.searchsorted(clip.times[-1] - _SYLLABLE + 0.01))]
    later = np.stack([np.interp(starts + _SYLLABLE, clip.times, own) for own in shapes.T], 1)
    # A mean of logarithms, so that one jerk of the head counts for little.
    moved = np.abs(later - shapes[: len(starts)]) / _WEAKEST_SPEECH
    movement = float(np.log(moved + _NOISE).mean())
    if movement < np.log(_STILL) and watched > 0.7 * max(seconds, 0.7):
        return -np.inf
    rises = np.diff(np.interp(100 * clip.times, np.arange(len(level)), level))
    opening = changes[:, 0]
    correlation = opening @ rises / (np.linalg.norm(opening) * np.linalg.norm(rises) + 1e-12)
    odds = _PER_MOVEMENT * movement + _PER_CORRELATION * float(correlation)
    return float(np.clip(odds, -_MOST_AGAINST, _MOST_FOR)) * min(1.0, watched)


def _change(before: Image, after: Image) -> tuple[float, float]:
    """How far the lips parted, and how much darker the mouth became, the head's motion aside."""
    moved, _, _ = cv2.calcOpticalFlowPyrLK(before, after, _POINTS, None, winSize=(9, 9), maxLevel=1)
    upper, lower, head = np.sort((moved - _POINTS).reshape(3, 3, 2), 1)[:, 1]
    centre = (_SIDE - 1) / 2 + head.clip(-_SIDE / 4, _SIDE / 4)
    steadied = cv2.getRectSubPix(after, (_SIDE, _SIDE), centre.tolist(), patchType=cv2.CV_32F)
    difference = (before - steadied) / (before.mean() + 1)
    return lower[1] - upper[1], difference[_LIPS].mean() - difference[_NOSE].mean()


def _level(waveform: Samples) -> Floats:
    """Compressed amplitude (frames,), a hundred times a second."""
    hop = SAMPLE_RATE // 100
    # Differences stress the vowels' formants over hum and wind.
    padded = np.pad(np.diff(waveform), (0, 2 * hop - (len(waveform) - 1) % hop))
    return np.asarray(gaussian_filter1d(np.square(padded).reshape(-1, hop).mean(1), 2) ** 0.25)
