"""What `score` returns and prints."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from avreid.evaluation.diarization_error import COLLAR
from avreid.reports.table import Table, number

_SHOWN = {
    "true_seconds": "true (s)",
    "missed": "missed",
    "false_alarm": "false alarm",
    "confusion": "confusion",
    "identification_error": "identification error",
    "diarization_error": "diarization error",
}


@dataclass(frozen=True, repr=False)
class Score:
    """`seconds` has a row for each kind (heard or seen), file and person. The other tables sum it
    up, in percent of true time."""

    seconds: pd.DataFrame

    @property
    def total(self) -> pd.DataFrame:
        return self._rates(["kind"])

    @property
    def files(self) -> pd.DataFrame:
        return self._rates(["kind", "file"])

    @property
    def people(self) -> pd.DataFrame:
        return self._rates(["kind", "person"])

    def tables(self) -> Iterator[Table]:
        note = f"In percent of true time, leaving out {COLLAR} s on each side of a true boundary."
        for name, rates in (("person", self.people), ("file", self.files), ("kind", self.total)):
            labels = list(dict.fromkeys(["kind", name]))
            cells = pd.concat([rates[labels], rates[list(_SHOWN)].map(number)], axis=1)
            title = f"Error by {name} (%)" if name != "kind" else "Error over all files (%)"
            columns = [*labels, *_SHOWN.values()]
            yield Table(name, title, note, columns, cells.to_numpy().tolist(), len(labels))

    def __repr__(self) -> str:
        parts = (
            f"{row.kind}: {row.identification_error:.1f}% identification error,"
            f" {row.diarization_error:.1f}% diarization error"
            for row in self.total.itertuples()
        )
        return f"Score({'; '.join(parts)})"

    def _rates(self, by: list[str]) -> pd.DataFrame:
        sums = self.seconds.groupby(by).sum(numeric_only=True)
        true = sums.pop("true")
        rates = 100 * sums.div(true.where(true > 0), axis=0)
        detection = rates["missed"] + rates["false_alarm"]
        return rates.assign(
            identification_error=detection + rates["confusion"],
            diarization_error=detection + rates["diarization_confusion"],
            true_seconds=true,
        ).reset_index()
