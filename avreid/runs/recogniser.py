"""A run as one live stream."""

from collections.abc import Iterable, Sequence
from heapq import nlargest
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from avreid._internal.storage import file_digest
from avreid._internal.tensors import join, part
from avreid.adaptation.adapter import Adapter, Step
from avreid.adaptation.open_set.gate import Decision, GatedAdapter
from avreid.adaptation.open_set.scorer import Scorer, check_open_set
from avreid.adaptation.protocols import NOBODY, Observation
from avreid.adaptation.views import make_setup, make_views
from avreid.errors import DataError, PluginError, RunError
from avreid.features.pipelines import AudioPipeline, VideoPipeline
from avreid.features.protocols import Rows, absent
from avreid.modality import Pair, each
from avreid.runs.answer import Answer, make_answer
from avreid.runs.journal import Entry, Journal
from avreid.runs.live_input import live_features, live_frames, live_sound
from avreid.runs.migrations import format_1_signature
from avreid.runs.record import locked, stored_record
from avreid.runs.run import Run
from avreid.runs.signature import same_settings, signature
from avreid.runs.states import SavedState, read_state, state_path, write_state
from avreid.runtime.parallel import without_spinning
from avreid.runtime.variants import MethodSpec


class Recogniser:
    """Names people one segment at a time. It changes no file until `save` is called."""

    journal: Journal
    steps: int

    @without_spinning()
    def __init__(self, run: Run, method: MethodSpec | None = None, *, fresh: bool = False) -> None:
        if not run.people:
            raise RunError(f"Nobody is enrolled in {run.folder}. `avreid enrol` adds someone.")
        self.run = run
        self.store = run.feature_store()
        self._setup = make_setup(run.models, run.enrolment, run.settings)
        check_open_set(self._setup, self.store.calibrations)
        adapter = Adapter.build(method or run.settings.identify.method, self._setup, streams=1)
        self.method = adapter.label
        self.scorer = Scorer(self._setup, self.store.calibrations)
        self._gated = GatedAdapter(adapter, self.scorer)
        self.adapts = bool(getattr(adapter.method, "adapts", True))
        self._signature = signature(adapter)
        self._path = state_path(run, self.method)
        self.reset()
        self._on_disk = self._digest_on_disk()
        if self._on_disk and not fresh:
            self._resume(read_state(self._path))
        # Unknown, where a saved state was passed over.
        self._steps_on_disk = None if self._on_disk and fresh else self.steps

    @property
    def people(self) -> list[str]:
        return self.run.people

    @without_spinning()
    def predict(
        self,
        waveform: ArrayLike | None = None,
        frames: Iterable[ArrayLike] | None = None,
        *,
        sample_rate: int | None = None,
        fps: float | None = None,
    ) -> Answer:
        """Name the person in one segment, changing nothing.

        `waveform` is (samples,) or (samples, channels); `frames` are RGB uint8 (height, width, 3).
        Either may be left out. A waveform needs its `sample_rate`, in hertz.
        """
        observation = self._observe(self._features(waveform, frames, sample_rate, fps))
        return make_answer(self.people, *self._gated.predict(observation), None)

    @without_spinning()
    def step(
        self,
        waveform: ArrayLike | None = None,
        frames: Iterable[ArrayLike] | None = None,
        *,
        sample_rate: int | None = None,
        fps: float | None = None,
    ) -> Answer:
        """As `predict`, then learn from the segment."""
        return self.step_features(self._features(waveform, frames, sample_rate, fps))

    @without_spinning()
    def step_features(self, features: Sequence[ArrayLike | None]) -> Answer:
        """As `step`, from (audio, video): each rows (rows, dim), a vector (dim,) or None."""
        features = live_features(features)
        step, decision = self._gated.step(self._observe(features))
        return self._record(features, step, decision)

    def learn(self, features: Pair[Rows], person: str) -> Answer:
        """Learn from a voice and a face that are linked, and were put down to `person` on more
        evidence than they hold themselves."""
        step, decision = self._gated.step(self._observe(features), self.people.index(person))
        return self._record(features, step, decision, linked=True)

    def posterior(self, features: Pair[Rows]) -> NDArray[np.float32]:
        """What the method makes of rows (rows, dim) of a voice, a face or both: (people,)."""
        return self._gated.adapter.predict(self._observe(features)).fused[0].detach().cpu().numpy()

    def _record(
        self, features: Pair[Rows], step: Step, decision: Decision, *, linked: bool = False
    ) -> Answer:
        answer = make_answer(self.people, step.prediction, decision, step.pseudo_labels)
        if any(decision.may_learn) and decision.candidate >= 0:
            candidates = [
                self.people[int(decision.candidate)],
                *(next(iter(top)) for top in answer.top if top),
            ]
            self.journal.add(Entry(self.steps, tuple(dict.fromkeys(candidates)), features, linked))
        self.steps += 1
        return answer

    def take_over(self, earlier: Recogniser) -> None:
        """Learn again what `earlier` learned, from before the run's enrolment changed."""
        if len({earlier._steps_on_disk, self._steps_on_disk} - {None}) > 1:
            self._on_disk = "another process has saved since, so `save` must refuse"
        self.journal, self.steps = earlier.journal.among(self.people), earlier.steps
        self._replay(self.journal)

    def reset(self) -> None:
        """Go back to the enrolled state. A saved state stays on disk until the next `save`."""
        self._gated.reset(1)
        self.journal = Journal()
        self.steps = 0

    def save(self) -> Path:
        """Store what has been learned beside the enrolled models, for the next `load`."""
        state = SavedState(
            self.method, self.steps, self.journal, self._gated.state_dict(), self._signature
        )
        with locked(self.run):
            if (
                stored_record(self.run.folder)["revision"] != self.run.revision
                or self._digest_on_disk() != self._on_disk
            ):
                raise RunError(
                    f"Another process changed {self.run.folder} after it was loaded, so this state "
                    "was not saved over that work. Load the run again and repeat these segments."
                )
            # The tensors hold only for these very weights, wherever the run is taken.
            self.run.store_models(self.run.folder)
            write_state(self.run, state)
            self._on_disk, self._steps_on_disk = self._digest_on_disk(), self.steps
        return self._path

    def _resume(self, saved: SavedState) -> None:
        try:
            restored = self._restore(saved)
        except PluginError, RuntimeError:  # The tensors do not fit after all.
            restored = False
        if not restored:
            self._replay(saved.journal)
        self.journal, self.steps = saved.journal, saved.steps

    def _restore(self, saved: SavedState) -> bool:
        """Load the method's tensors, if they are valid or the method can upgrade them."""
        then, now, adapter = saved.signature, self._signature, self._gated.adapter
        if isinstance(then, str):
            then = format_1_signature(then, now, self.run.settings)
        if not same_settings(then, now):
            return False
        tensors = part(saved.tensors, "method")
        if then["method version"] != now["method version"]:
            upgrade = getattr(adapter.method, "upgrade_state", None)
            with adapter.plugin.blamed():
                upgraded = upgrade(tensors, then["method version"]) if upgrade else None
            if upgraded is None:
                return False
            tensors = upgraded
        if isinstance(saved.signature, str):
            # Format 1 left out `video.average`, so try the tensors on a segment with many rows.
            adapter.load_state_dict(tensors)
            for entry in nlargest(1, saved.journal, lambda entry: len(entry.features.video)):
                adapter.step(self._observe(entry.features))
        others = {name: t for name, t in saved.tensors.items() if not name.startswith("method.")}
        self._gated.load_state_dict(others | join({"method": tensors}))
        return True

    def _replay(self, journal: Journal) -> None:
        self._gated.reset(1)
        for entry in journal:
            person = self.people.index(entry.people[0]) if entry.linked else NOBODY
            self._gated.step(self._observe(entry.features), person)

    def _digest_on_disk(self) -> str | None:
        return file_digest(self._path) if self._path.exists() else None

    def _observe(self, features: Pair[Rows]) -> Observation:
        return make_views(self._setup, each(lambda modality: [features.of(modality)]))

    def _features(
        self,
        waveform: ArrayLike | None,
        frames: Iterable[ArrayLike] | None,
        sample_rate: int | None,
        fps: float | None,
    ) -> Pair[Rows]:
        audio, video = self.store.pipelines
        if not (isinstance(audio, AudioPipeline) and isinstance(video, VideoPipeline)):
            raise DataError(
                "This run was fitted on precomputed features. Pass rows to step_features."
            )
        return Pair(
            absent() if waveform is None else audio.rows(live_sound(waveform, sample_rate)),
            absent() if frames is None else video.rows(live_frames(frames, fps, self.run.settings)),
        )
