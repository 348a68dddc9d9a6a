"""The names that a user gives to the strangers of an output."""

from collections.abc import Iterable
from pathlib import Path

from avreid.data.recording import clean_name
from avreid.data.tables import read_table
from avreid.errors import DataError
from avreid.runtime.outputs import plain_text


def read_names(path: Path) -> list[tuple[str, str]]:
    """The (label, name) of each row that has a name, from a CSV file as the report saves it."""
    rows = read_table(path, ("stranger", "name"))
    return [(r.text("stranger"), plain_text(r.text("name"))) for r in rows if r.text("name")]


def names_by_label(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    names: dict[str, str] = {}
    for given, text in pairs:
        label, name = given.strip().lower(), clean_name(str(text), f"name for {given}")
        if names.setdefault(label, name) != name:
            raise DataError(f"{label} is named both {names[label]} and {name}. Choose one.")
    if not names:
        raise DataError("No stranger is given a name, so there is nobody to enrol.")
    return names
