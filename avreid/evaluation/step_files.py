"""The files that hold every step: predictions.csv and posteriors.npz."""

import csv
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO
from zipfile import ZipFile

import numpy as np

from avreid._internal.storage import open_text
from avreid.evaluation.labelled_stream import LabelledStream
from avreid.evaluation.metrics import Mask, Record
from avreid.evaluation.recorder import Recorder
from avreid.runtime.outputs import spreadsheet_text

PREDICTION_COLUMNS = (
    *("enrol", "test", "method", "stream", "order", "step", "path", "start", "person"),
    *("audio", "video", "fused", "speaker", "first"),
)


@dataclass(frozen=True)
class StepFiles:
    predictions: TextIO
    posteriors: ZipFile | None

    def write_predictions(
        self, tag: Record, test_stream: LabelledStream, recorder: Recorder, scored: Mask
    ) -> None:
        """A row for each `scored` step (steps, orders), which starts with the values of `tag`."""
        writer = csv.writer(self.predictions, lineterminator="\n")
        names = np.array([*map(spreadsheet_text, test_stream.people), ""], object)
        places = [(spreadsheet_text(str(s.recording.path)), s.start) for s in test_stream.segments]
        start, truth = [*map(spreadsheet_text, tag.values())], test_stream.truth
        people = names[np.stack([truth[2], *recorder.predicted, truth[0]], axis=2)]
        shown, first = test_stream.plan.shown, test_stream.first_appearances.astype(int)
        writer.writerows(
            (
                *start,
                order,
                step,
                *places[shown[step, order]],
                *people[step, order],
                first[step, order],
            )
            for order, step in np.argwhere(scored.T).tolist()
        )

    def write_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Into posteriors.npz, one at a time: together they may not fit in memory."""
        if self.posteriors:
            for name, array in arrays.items():
                with self.posteriors.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array)

    def append(self, folder: Path) -> None:
        """Add the files that `open_step_files` wrote in another folder."""
        with (folder / "predictions.csv").open(encoding="utf-8", newline="") as rows:
            rows.readline()
            shutil.copyfileobj(rows, self.predictions)
        if self.posteriors:
            with np.load(folder / "posteriors.npz") as arrays:
                self.write_arrays(arrays)


@contextmanager
def open_step_files(folder: Path, posteriors: bool) -> Iterator[StepFiles]:
    with open_text(folder / "predictions.csv") as rows, ExitStack() as stack:
        rows.write(",".join(PREDICTION_COLUMNS) + "\n")
        path = folder / "posteriors.npz"
        yield StepFiles(rows, stack.enter_context(ZipFile(path, "w")) if posteriors else None)
