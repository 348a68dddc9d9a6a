"""The baseline for conversations: what a user of pyannote and a face toolkit would write.

Speech: segment sliding windows, embed each window's local speakers, match them to the enrolled or
cluster them, and overlap-add. Faces: detect and embed at five frames a second, link boxes into
tracks, join the tracks, and name them one to one. It uses the same models as avreid.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import linear_sum_assignment

from avreid.config import Settings
from avreid.conversation.linkers.lr_asd import LrAsdLinker
from avreid.conversation.pooling import direction
from avreid.conversation.protocols import FaceClip
from avreid.conversation.segmenters.pyannote import HOP, PyannoteSegmenter, frame_times
from avreid.conversation.stages import Stages
from avreid.evaluation.diarization_error import Stretch
from avreid.features.detection.geometry import head_distance
from avreid.features.resources import Resources
from avreid.media.container import measure_duration
from avreid.media.pictures import read_frames, sample_times
from avreid.media.sound import read_sound
from tools.baselines import OpenCvYuNet

STEP, FPS = 2.5, 5


@dataclass
class Observed:
    starts: list[int]  # each window's first frame
    active: np.ndarray  # (windows, frames, 3)
    speakers: list[tuple[int, int]]  # (window, local speaker) of each voice
    voices: np.ndarray  # (voices, dim)
    tracks: list[tuple[float, float]]
    faces: np.ndarray  # (tracks, dim)


def observe(path: Path, settings: Settings, *, lips: bool = False) -> Observed:
    """With `lips`, LR-ASD also scores every face throughout. That serves only to time it."""
    stages, resources = Stages(settings), Resources(Path(settings.models.dir))
    stages.video.detector.instance = OpenCvYuNet(settings)
    seconds = measure_duration(path)
    sound = next(read_sound(path, [(0, seconds)]))
    starts, activity = PyannoteSegmenter(resources, step=STEP).windows(sound)
    active, speakers, voices = activity > 0.5, [], []
    for window, start in enumerate(starts):
        samples = sound[start * HOP :][: active.shape[1] * HOP]
        for local, speaks in enumerate(active[window].T):
            alone = speaks & (active[window].sum(1) == 1)
            mask = (alone if alone.sum() > 30 else speaks).repeat(HOP)[: len(samples)]
            if len(rows := stages.audio.rows(samples[mask])):
                speakers.append((window, local))
                voices.append(rows[0])

    tracks: list[list] = []
    for frame in filter(None, read_frames(path, sample_times(0, seconds, FPS))):
        for face in stages.detect(frame):
            recent = [track for track in tracks if 0 < frame.time - track[-1][0] < 0.7]
            near = min(recent, key=lambda track: head_distance(track[-1][1], face), default=None)
            if near is None or head_distance(near[-1][1], face) > 1:
                tracks.append(near := [])
            near.append((frame.time, face, stages.face_rows(frame.image, face)[0]))
    tracks = [track for track in tracks if len(track) > 2]
    if lips:
        _watch_lips(path, sound, tracks, LrAsdLinker(resources), seconds)
    spans = [(track[0][0] - 0.5 / FPS, track[-1][0] + 0.5 / FPS) for track in tracks]
    faces = [direction(np.mean([row for *_, row in track], 0)) for track in tracks]
    return Observed(starts, active, speakers, np.array(voices), spans, np.array(faces))


def who_speaks(seen: Observed, enrolled: dict, to_name: float, to_join: float) -> list[Stretch]:
    """`enrolled` has each person's mean voice. Both thresholds are cosines."""
    labels = _nearest(seen.voices, enrolled, to_name)
    rest = [index for index, label in enumerate(labels) if label is None]
    if len(rest) > 1:
        clusters = fcluster(
            linkage(seen.voices[rest], "average", "cosine"), 1 - to_join, "distance"
        )
        for index, cluster in zip(rest, clusters, strict=True):
            labels[index] = f"stranger-{cluster}"
    names, length = sorted({str(label) for label in labels}), seen.active.shape[1]
    votes = np.zeros((seen.starts[-1] + length, len(names)))
    counts, windows = np.zeros((2, len(votes), 1))
    for start, active in zip(seen.starts, seen.active, strict=True):
        counts[start : start + length, 0] += active.sum(1)
        windows[start : start + length] += 1
    for (window, local), label in zip(seen.speakers, labels, strict=True):
        votes[seen.starts[window] :][:length, names.index(str(label))] += seen.active[
            window, :, local
        ]
    chosen = ((-votes).argsort(1).argsort(1) < (counts / windows).round()) & (votes > 0)
    edges = (np.flatnonzero(np.diff(own, prepend=False, append=False)) for own in chosen.T)
    return [
        Stretch(start, end, name)
        for name, own in zip(names, edges, strict=True)
        for start, end in frame_times(own).reshape(-1, 2).tolist()
    ]


def who_is_seen(seen: Observed, enrolled: dict, to_name: float, to_join: float) -> list[Stretch]:
    groups: list[list[int]] = []
    for index, (start, end) in enumerate(seen.tracks):
        apart = [
            g
            for g in groups
            if all(seen.tracks[i][1] <= start or end <= seen.tracks[i][0] for i in g)
        ]
        cosines = [direction(seen.faces[group].mean(0)) @ seen.faces[index] for group in apart]
        if max(cosines, default=-1) > to_join:
            apart[int(np.argmax(cosines))].append(index)
        else:
            groups.append([index])
    labels = [f"stranger-{number}" for number in range(len(groups))]
    if enrolled and groups:
        faces = np.stack([direction(seen.faces[group].mean(0)) for group in groups])
        cosines = faces @ np.stack(list(enrolled.values())).T
        for row, column in zip(*linear_sum_assignment(cosines, maximize=True), strict=True):
            if cosines[row, column] > to_name:
                labels[row] = list(enrolled)[column]
    return [
        Stretch(*seen.tracks[i], label) for g, label in zip(groups, labels, strict=True) for i in g
    ]


def _nearest(voices: np.ndarray, enrolled: dict, threshold: float) -> list[str | None]:
    if not enrolled:
        return [None] * len(voices)
    cosines = voices @ np.stack(list(enrolled.values())).T
    return [list(enrolled)[row.argmax()] if row.max() > threshold else None for row in cosines]


def _watch_lips(
    path: Path, sound: np.ndarray, tracks: list, linker: LrAsdLinker, seconds: float
) -> None:
    crops: list[dict] = [{} for _ in tracks]
    for frame in filter(None, read_frames(path, sample_times(0, seconds, linker.fps))):
        for track, own in zip(tracks, crops, strict=True):
            if track[0][0] <= frame.time <= track[-1][0]:
                _, face, _ = min(track, key=lambda sample: abs(sample[0] - frame.time))
                own[frame.time] = linker.crop(frame.image, face)
    for own in crops:
        clip = FaceClip(np.array(list(own)), list(own.values()))
        for times in np.array_split(clip.times, max(1, len(own) // 100)):
            linker.score(sound, clip, times)
