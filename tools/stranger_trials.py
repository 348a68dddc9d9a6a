"""For tools/strangers.py: people to draw from, and what the open-set gate makes of a draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice
from math import comb
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.signal import resample_poly

from avreid.adaptation.adapter import Adapter
from avreid.adaptation.open_set.gate import GatedAdapter
from avreid.adaptation.open_set.scorer import Scorer
from avreid.adaptation.protocols import NOBODY
from avreid.adaptation.views import make_setup, make_views
from avreid.data.discovery import find_recordings
from avreid.data.recording import Recording
from avreid.data.segments import Segment
from avreid.features.pipelines import AudioPipeline, VideoPipeline
from avreid.features.probing import probe_segments
from avreid.features.protocols import Rows, Sighting, absent
from avreid.features.store import FeatureStore
from avreid.media.pictures import read_frames
from avreid.media.sound import Samples, resample
from avreid.modality import Pair, each
from avreid.models.classifier import Classifier
from avreid.models.enrolment import Enrolment
from avreid.models.training import train_classifiers
from tools.crowd import voices

CROWD = 100
# A person's number, and one segment's rows.
Item = tuple[int, Pair[Rows]]


@dataclass(frozen=True)
class Draw:
    enrolment: Enrolment
    tests: Pair[list[Rows]]
    truth: NDArray[np.int64]  # NOBODY for a stranger


@dataclass(frozen=True)
class Population:
    enrol: list[Item]
    tests: list[Item]

    def draws(self, people: range, size: int, count: int) -> Iterator[Draw]:
        """`count` random ways to enrol `size` of `people`, or every way if there are no more."""
        rng = np.random.default_rng(size)
        if comb(len(people), size) <= count:
            return (self.draw(chosen, people) for chosen in combinations(people, size))
        return (self.draw(rng.permutation(people)[:size].tolist(), people) for _ in range(count))

    def draw(self, enrolled: Sequence[int], others: Sequence[int]) -> Draw:
        classes = {person: number for number, person in enumerate(sorted(enrolled))}
        enrol = [item for item in self.enrol if item[0] in classes]
        tests = [item for item in self.tests if item[0] in classes or item[0] in others]
        segments = [Segment(Recording(Path(), f"{p:03}"), 0, 5, Pair("", "")) for p, _ in enrol]
        return Draw(
            Enrolment(segments, each(lambda m: [rows.of(m) for _, rows in enrol])),
            each(lambda m: [rows.of(m) for _, rows in tests]),
            np.array([classes.get(person, NOBODY) for person, _ in tests]),
        )


@dataclass
class Populations:
    store: FeatureStore
    photos: Path
    speech: Path
    corpus_folder: Path
    work: Path

    def crowd(self, enrol: str = "wide", test: str = "wide", enrolled: int = 2) -> Population:
        """Each person's first photos and clips enrol. Their other photos are tested, with their
        other clips in turn. Clips are `wide` (3 s), `narrow` (3 s at 8 kHz) or `short` (1.5 s)."""
        faces, first, later = (self._embeddings[kind] for kind in ("faces", enrol, test))
        spare = later.shape[1] - enrolled
        return Population(
            [
                (p, Pair(first[p, [n]], faces[p, [n]]))
                for p in range(CROWD)
                for n in range(enrolled)
            ],
            [
                (p, Pair(later[p, [enrolled + n % spare]], faces[p, [n]]))
                for p in range(CROWD)
                for n in range(enrolled, faces.shape[1])
            ],
        )

    def corpus(self, enrol: str, test: str) -> Population:
        return Population(self._corpus[enrol, "enrol"], self._corpus[test, "test"])

    @cached_property
    def _corpus(self) -> dict[tuple[str, str], list[Item]]:
        settings = self.store.settings
        segments, faults = probe_segments(
            find_recordings(self.corpus_folder, settings.data), settings
        )
        people = sorted({segment.person for segment in segments})
        items: dict[tuple[str, str], list[Item]] = {}
        for segment, *rows in zip(segments, *self.store.load(segments, faults), strict=True):
            item = people.index(segment.person), Pair(*rows)
            items.setdefault((segment.condition, segment.split), []).append(item)
        return items

    @cached_property
    def _embeddings(self) -> dict[str, Rows]:
        """By kind, (people, photos or clips, dim)."""
        path = self.work / "crowd.npz"
        if not path.exists():
            folders = sorted(self.photos.iterdir())[:CROWD]
            short = np.array(list(islice(voices(self.speech), CROWD)))
            wide = short.reshape(CROWD, short.shape[1] // 2, -1)
            self.work.mkdir(parents=True, exist_ok=True)
            np.savez(
                path,
                faces=[[self._face(photo) for photo in sorted(f.iterdir())] for f in folders],
                short=[[self._voice(clip) for clip in clips] for clips in short],
                wide=[[self._voice(clip) for clip in clips] for clips in wide],
                narrow=[[self._voice(_via_8_khz(clip)) for clip in clips] for clips in wide],
            )
        return dict(np.load(path))

    def _face(self, photo: Path) -> Rows:
        """Of the person in the middle."""
        video = self.store.pipelines.video
        [frame] = read_frames(photo, [0.0])
        assert isinstance(video, VideoPipeline) and frame
        [faces] = video.detector.instance.detect([frame])
        middle = np.divide(frame.image.shape[1::-1], 2)
        face = min(faces, key=lambda face: float(np.linalg.norm(face.box.centre - middle)))
        return np.asarray(video.extractor.instance.extract([Sighting(frame.image, face)])[0])

    def _voice(self, clip: Samples) -> Rows:
        audio = self.store.pipelines.audio
        assert isinstance(audio, AudioPipeline)
        rows = audio.rows(clip)
        # A pause is embedded as it is, and counts against the result.
        return np.asarray((rows if len(rows) else audio.extractor.instance.extract(clip))[0])


def _via_8_khz(clip: Samples) -> Samples:
    return resample(resample_poly(clip, 1, 2).astype(np.float32), 8000)


@dataclass(frozen=True)
class Trials:
    """One draw's answers, all (segments,)."""

    truth: NDArray[np.int64]
    candidate: NDArray[np.int64]
    named: NDArray[np.bool_]
    confidence: NDArray[np.float32]

    @property
    def right(self) -> NDArray[np.bool_]:
        return np.asarray((self.candidate == self.truth) & (self.truth != NOBODY))

    @property
    def rates(self) -> tuple[float, float]:
        """The percentages of the enrolled named rightly, and of strangers named."""
        stranger = self.truth == NOBODY
        return 100 * (self.named & self.right)[~stranger].mean(), 100 * self.named[stranger].mean()

    @property
    def weights(self) -> NDArray[np.float64]:
        """They sum to 1 over strangers, and to 1 over the enrolled."""
        stranger = self.truth == NOBODY
        return np.where(stranger, 1 / stranger.sum(), 1 / (~stranger).sum())


def scored_trials(draw: Draw, store: FeatureStore) -> dict[str, Trials]:
    """By the scorer alone, which decides every false alarm. The best score takes the method's
    place, so the classifiers need no training."""
    enrolment, generator = draw.enrolment, torch.Generator()
    labels = each(lambda m: enrolment.labels.repeat_interleave(enrolment.counts(m)))
    models = each(
        lambda m: Classifier.untrained(
            enrolment.rows(m), labels.of(m), [1], len(enrolment.people), generator
        )
    )
    setup = make_setup(models, enrolment, store.settings)
    scorer, views = Scorer(setup, store.calibrations), make_views(setup, draw.tests)
    voice, face = each(lambda m: scorer.scores(m, views.of(m).mean))

    def trials(scores: torch.Tensor) -> Trials:
        best, candidate = scores.max(1)
        confidence = scorer.probabilities(scores).amax(1)
        named = best > scorer.threshold
        return Trials(draw.truth, candidate.numpy(), named.numpy(), confidence.numpy())

    return {
        "face": trials(face),
        "voice": trials(voice),
        "both": trials(scorer.combine(voice, face)),
    }


def gated_trials(draw: Draw, store: FeatureStore, evidence: str) -> Trials:
    """As `avreid.load(...).step` answers one shuffled stream, by `face` or by `both`."""
    settings = store.settings
    setup = make_setup(train_classifiers(draw.enrolment, settings), draw.enrolment, settings)
    adapter = Adapter.build(settings.identify.method, setup, streams=1)
    gated = GatedAdapter(adapter, Scorer(setup, store.calibrations))
    order, answers = np.random.default_rng(0).permutation(len(draw.truth)), []
    for n in order:
        voice = draw.tests.audio[n] if evidence == "both" else absent()
        _, decision = gated.step(make_views(setup, Pair([voice], [draw.tests.video[n]])))
        answers.append((decision.candidate, decision.person != NOBODY, decision.confidence))
    return Trials(draw.truth[order], *(torch.cat(c).numpy() for c in zip(*answers, strict=True)))
