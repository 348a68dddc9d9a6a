"""CSV tables as spreadsheets and people write them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from avreid._internal.storage import read_text
from avreid.errors import DataError, listing

MAX_BYTES = 256_000_000
MAX_ROWS = 2_000_000
HEADER_SEARCH_ROWS = 30


@dataclass(frozen=True, slots=True)
class Row:
    """Cells by lower-case column name. `number` is the row that a spreadsheet shows."""

    number: int
    cells: dict[str, str]
    decimal_comma: bool

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def decimal(self, column: str) -> float:
        return self._decimal(column, self.text(column))

    def seconds(self, column: str) -> float | None:
        """`65.5`, `65,5`, `1:05.5` or `0:01:05.5`; None for an empty cell."""
        text = self.text(column)
        if not text:
            return None
        if clock := re.fullmatch(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)", text):
            hours, minutes, seconds = clock.groups("0")
            return 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
        value = self._decimal(column, text.removesuffix("s").strip())
        if value < 0:
            raise DataError(f"{column} is negative ({text})")
        return value

    def _decimal(self, column: str, text: str) -> float:
        # A lone mark before three digits groups thousands, unless it is this file's decimal mark.
        if re.fullmatch(rf"[1-9]\d{{0,2}}[{'.' if self.decimal_comma else ','}]\d{{3}}", text):
            whole, fraction = re.split("[.,]", text)
            readings = f"{whole}{fraction}, or {whole}.{fraction}0"
            raise DataError(f"{column} {text} is ambiguous; write {readings}")
        digits = unicodedata.normalize("NFKC", text)
        if grouped := re.fullmatch(r"(\d{1,3}(?:([ ',.])\d{3})+)((?!\2)[.,]\d+)", digits):
            digits = grouped[1].replace(grouped[2], "") + grouped[3]
        try:
            value = float(digits.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise DataError(f"{column} {text!r} is not a number such as 65.5, or a time as 1:05.5")
        return value


def read_table(path: Path, required: Sequence[str]) -> Iterator[Row]:
    """The rows below the first one that names every required column. Empty rows are skipped."""
    try:
        text = read_text(path, MAX_BYTES)
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read {path}: {error}.") from error
    if max(text.count("\n"), text.count("\r")) > MAX_ROWS:
        raise DataError(f"{path} is over the limit of {MAX_ROWS:,} rows.")
    delimiter, header_row, header = _find_header(path, text, required)
    number = header_row
    decimal_comma = delimiter == ";" and bool(re.search(r"\d,\d", text))
    try:
        for number, cells in islice(enumerate(_reader(text, delimiter), 1), header_row, None):
            cells = [cell.strip() for cell in cells]
            if not any(cells) or _column_names(cells) == header:
                continue
            if any(cells[len(header) :]):
                raise DataError(
                    f"{path}, row {number}: more cells than the header has. "
                    f"Put quotes around any cell that holds {delimiter!r}."
                )
            if any("\n" in cell and delimiter in cell.partition("\n")[2] for cell in cells):
                raise DataError(
                    f"{path}, row {number}: a quote opens here and swallows later rows."
                )
            yield Row(
                number, dict(zip_longest(header, cells[: len(header)], fillvalue="")), decimal_comma
            )
    except csv.Error as error:
        raise DataError(f"{path}, row {number + 1}: {error}.") from error


def _reader(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)


def _column_names(cells: list[str]) -> list[str]:
    # Files joined end to end repeat their header, with its byte order mark.
    return ["_".join(cell.lstrip("\ufeff").lower().split()) for cell in cells]


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    for delimiter in ",;\t|":
        top = islice(_reader(text[:100_000], delimiter), HEADER_SEARCH_ROWS)
        for number, cells in enumerate(top, 1):
            header = _column_names(cells)
            if set(required) <= set(header):
                if twice := {name for name in header if name and header.count(name) > 1}:
                    raise DataError(
                        f"{path}, row {number}: two columns are called {listing(twice)}."
                    )
                return delimiter, number, header
    first = text.strip()[:200].partition("\n")[0].strip()
    raise DataError(
        f"{path} has no header row with the columns {listing(required)}. It starts with"
        f" {first[:80]!r}."
    )
