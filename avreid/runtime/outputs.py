"""Output folders that appear whole or not at all, and the plain files in them."""

import csv
import json
import os
import platform
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib.metadata import PackageNotFoundError, version
from itertools import count, islice
from pathlib import Path
from typing import Any

from avreid._internal.storage import (
    PRIVATE_FILE,
    PRIVATE_FOLDER,
    make_folder,
    open_text,
    partial_path,
    set_mode,
    user_path,
    write_atomically,
)
from avreid.config import Settings, dump_settings
from avreid.errors import RunError, listing

StrPath = str | os.PathLike[str]

# Where a benchmark keeps its finished cells until all are done.
UNFINISHED = "unfinished"
# Where `--pictures` puts its playable copies.
COPIES = "copies"

_WRITTEN = ".written"
_RECORD_ONLY = "# The settings that were used. Editing this file changes nothing.\n"
_LIBRARIES = ("avreid", "torch", "torchaudio", "lightning", "av", "numpy")
_ONNX_RUNTIME_BUILDS = ("onnxruntime", "onnxruntime-gpu")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class FolderKind:
    """What one command writes: its default name, and patterns for the files that it may hold.

    A `*` also matches `/`. The first pattern is always there once the command has finished.
    """

    default: str
    own: tuple[str, ...]
    # Where a pattern could also match a user's file, the folder keeps a list of its own instead.
    listed: bool = False
    # Subfolders that keep such a list.
    listed_within: tuple[str, ...] = ()

    def choose(self, output: StrPath | None, overwrite: bool) -> Path:
        """The folder to write, checked before any slow work."""
        if output is None:
            names = (self.default if n == 1 else f"{self.default}-{n}" for n in count(1))
            free = (
                path
                for path in map(Path, names)
                if overwrite or not path.exists() or (path / UNFINISHED).exists()
            )
            output = next(free)
        folder = user_path(output).resolve()
        self.check(folder, overwrite)
        return folder

    def finished(self, folder: Path) -> bool:
        """Whether `folder` holds results, rather than nothing or an interrupted benchmark."""
        return (folder / self.own[0]).exists()

    def check(self, folder: Path, overwrite: bool) -> None:
        if not folder.exists():
            return
        if not folder.is_dir():
            raise RunError(f"{folder} is a file. Give a folder with -o.")
        held = [entry for entry in folder.iterdir() if entry.name != ".DS_Store"]
        foreign = sorted(islice(self._foreign_files(folder), 3))
        if foreign or (held and not (folder / "versions.json").exists()):
            raise RunError(
                f"{folder} holds files that this command did not write"
                f" ({listing(foreign or (entry.name for entry in held), 3)}). Choose another"
                " with -o."
            )
        if self.finished(folder) and not overwrite:
            raise RunError(
                f"{folder} already holds results. Choose another -o, or add --overwrite."
            )

    @property
    def patterns(self) -> tuple[str, ...]:
        hidden = ".lock", ".*.partial", ".*.partial/*", ".DS_Store", "*/.DS_Store", _WRITTEN
        return (*self.own, "settings.yaml", "versions.json", "wandb/*", "avreid_logs/*", *hidden)

    def _foreign_files(self, folder: Path) -> Iterator[str]:
        written = set()
        for prefix in ("", *(f"{name}/" for name in self.listed_within)):
            if (record := folder / prefix / _WRITTEN).is_file():
                names = [os.fsencode(_WRITTEN), *record.read_bytes().split(b"\0")]
                written |= {os.fsencode(prefix) + name for name in names}
        for name in _files(folder):
            if os.fsencode(name) not in written and not any(
                fnmatchcase(name, own) for own in self.patterns
            ):
                yield name

    @contextmanager
    def staged(self, folder: Path, overwrite: bool, *, merge: bool = False) -> Iterator[Path]:
        """A hidden folder that takes the place of `folder` once the block has succeeded.

        With `merge`, its entries take the place of those of the same name, and the rest stay.
        """
        stage = partial_path(folder)
        # A kill between the two renames must not leave earlier results under a throwaway name.
        old = folder.with_name(f"{folder.name}.previous-{secrets.token_hex(4)}")
        make_folder(stage)
        try:
            yield stage
            if self.listed:
                (stage / _WRITTEN).write_bytes(b"\0".join(map(os.fsencode, _files(stage))))
            for path in (path for path in stage.rglob("*") if not path.is_symlink()):
                set_mode(path, PRIVATE_FOLDER if path.is_dir() else PRIVATE_FILE)
            self.check(folder, overwrite)
            if merge or (folder.exists() and not any(folder.iterdir())):
                # It may be a mount point, or a shell's working folder: keep the folder itself.
                for entry in sorted(stage.iterdir(), key=lambda entry: entry.name == self.own[0]):
                    shutil.rmtree(folder / entry.name, ignore_errors=True)
                    shutil.move(entry, folder / entry.name)
                return
            if folder.exists():
                folder.rename(old)
            stage.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)
            shutil.rmtree(stage, ignore_errors=True)
            shutil.rmtree(old, ignore_errors=True)


def _files(folder: Path) -> Iterator[str]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return (path.relative_to(folder).as_posix() for path in paths)


REVISION_FILES = ("enrolment-*.safetensors", "models-*.safetensors", "adapted-*.safetensors")
RUN_FOLDER = FolderKind("run", ("run.json", "training.csv", *REVISION_FILES))
_TABLES = ("results", "predictions", "summary", "people", "curves", "confusions", "retest")
RESULTS_FOLDER = FolderKind(
    "out", ("report.html", "posteriors.npz", *(f"{name}.csv" for name in _TABLES))
)
BENCHMARK_FOLDER = FolderKind("benchmark", (*RESULTS_FOLDER.own, f"{UNFINISHED}/*"), listed=True)
TIMELINE_FOLDER = FolderKind("timeline", ("timeline.csv",), listed=True)
DEMO_FOLDER = FolderKind(
    "demo",
    (
        *("synthetic-data/manifest.csv", "synthetic-data/*/synthetic-*.mp4"),
        *("synthetic-data/conversation.mp4", "synthetic-data/truth.csv"),
        *(
            f"{kind.default}/{own}"
            for kind in (RUN_FOLDER, RESULTS_FOLDER)
            for own in kind.patterns
        ),
    ),
    listed_within=(TIMELINE_FOLDER.default,),
)


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in (*_LIBRARIES, *_ONNX_RUNTIME_BUILDS):
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def write_provenance(
    folder: Path, settings: Settings, extractors: dict[str, Any], mode: int = PRIVATE_FILE
) -> None:
    """The resolved settings, and the versions and model hashes that they ran with."""
    write_settings(folder, settings, mode)
    record = versions() | {"extractors": extractors}
    write_atomically(folder / "versions.json", json.dumps(record, indent=1).encode(), mode=mode)


def write_settings(folder: Path, settings: Settings, mode: int) -> None:
    text = _RECORD_ONLY + dump_settings(settings)
    write_atomically(folder / "settings.yaml", text.encode(), mode=mode)


def spreadsheet_text(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def plain_text(cell: str) -> str:
    """Undo `spreadsheet_text`."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA_STARTS) else cell


@contextmanager
def csv_rows(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Iterable[Any]], None]]:
    """Write a CSV file row by row, through the function that this yields."""
    with open_text(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        yield lambda row: writer.writerow(map(spreadsheet_text, row))
