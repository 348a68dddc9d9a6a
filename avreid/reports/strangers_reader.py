"""Reading an output's strangers back, to enrol them."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from avreid.config import Settings, worth_remembering
from avreid.config.parsing import read_yaml
from avreid.conversation.appearance import Appearance, Utterance
from avreid.conversation.extraction import Source
from avreid.data.discovery import natural_order
from avreid.errors import DataError, RunError, listing
from avreid.features.cache import Cache
from avreid.reports.timeline_reader import read_output_table, read_sources
from avreid.runs.record import reporting_damage
from avreid.runs.run import usable_settings


class OutputStrangers:
    """What `identify` or `diarize` wrote in `folder` of the strangers with these `labels`."""

    def __init__(self, folder: Path, labels: Collection[str]) -> None:
        self._folder, self._what = folder, f"The output in {folder}"
        recordings = read_sources(folder)["recordings"]
        tables = [read_output_table(folder, name) for name in ("faces", "speech")]
        with reporting_damage(self._what):
            self.sources = list(map(_source, recordings))
            self._faces, self._speech = (dict(list(table.groupby("path"))) for table in tables)
            self._no_faces, self._no_speech = (table[:0] for table in tables)
            known = {label for table in tables for label in table["stranger"].unique()} - {""}
        if unknown := [label for label in labels if label not in known]:
            raise DataError(
                f"{folder} has no {listing(unknown)}. Its strangers are:"
                f" {listing(sorted(known, key=natural_order), 24) or '(none)'}."
            )

    def settings(self) -> Settings:
        """Those that it was made with, less any that a run's folder could not decide either."""
        if not (path := self._folder / "settings.yaml").is_file():
            raise RunError(f"{self._what} has lost its settings.yaml.")
        # Those two describe the data of the run that `identify` used, and may name its people.
        values = {k: v for k, v in read_yaml(path).items() if k not in ("data", "benchmark")}
        return usable_settings(worth_remembering(values))

    def appearances(
        self, label: str, cache: Cache
    ) -> Iterator[tuple[Source, Appearance, list[Utterance]]]:
        """Each recording that has the stranger in it, their part of it, and all of its speech."""
        for source in self.sources:
            faces = self._faces.get(str(source.path), self._no_faces)
            speech = self._speech.get(str(source.path), self._no_speech)
            with reporting_damage(self._what):
                own = _appearance(*(table[table["stranger"] == label] for table in (faces, speech)))
            if own.tracks or own.speech:
                self._require_unchanged(source, cache)
                yield source, own, _appearance(self._no_faces, speech).speech

    def _require_unchanged(self, source: Source, cache: Cache) -> None:
        if not source.digest:
            raise DataError(
                f"{self._folder} is from a live session that kept no recording, so there is no face"
                " or voice to enrol. Use a photo or a clip, or in Python the session's own `enrol`."
            )
        if not source.path.is_file():
            raise DataError(
                f"{source.path} has moved or gone. An output holds no faces or voices, only where"
                " to find them. Put the file back, or run `avreid diarize` on it where it is now."
            )
        if cache.digest(source.path) != source.digest:
            raise DataError(
                f"{source.path} has changed since {self._folder} was made, so its strangers may be"
                " elsewhere in it. Put the original back, or run `avreid diarize` on it again."
            )


def _appearance(faces: pd.DataFrame, speech: pd.DataFrame) -> Appearance:
    columns = ["time", "x", "y", "width", "height"]
    turns = speech[["start", "end", "probability", "track"]].to_numpy().tolist()
    return Appearance(
        [track[columns].to_numpy(float) for _, track in faces.groupby("track")],
        [Utterance(float(a), float(b), float(p), track != "") for a, b, p, track in turns],
    )


def _source(recording: dict[str, Any]) -> Source:
    if recording["rotation"] not in (0, 90, 180, 270):
        raise ValueError(f"{recording['rotation']} is no rotation")
    path, seconds = Path(recording["path"]), float(recording["seconds"])
    return Source(path, str(recording["sha256"]), seconds, rotation=recording["rotation"])
