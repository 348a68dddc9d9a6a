"""From DATA (a manifest, a folder or a layout pattern) to recordings."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from os import PathLike
from pathlib import Path

from avreid._internal.progress import log
from avreid._internal.storage import user_path
from avreid.config import MAX_PEOPLE
from avreid.config.schema import Data
from avreid.data.manifest import read_manifest
from avreid.data.recording import NO_CONDITION, Recording, clean_name, plain_spelling
from avreid.errors import DataError, SettingsError, choices, listing
from avreid.runtime.outputs import COPIES, TIMELINE_FOLDER


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


# These are always used, so that a damaged one is reported. Others are used if they can be read.
MEDIA_SUFFIXES = _suffixes(
    "mp4 m4v mov 3gp mkv webm avi mpg mpeg vob flv mts m2ts ts wmv asf ogv mxf dv insv 360 tod "
    "wav flac mp3 m4a m4b aac opus ogg oga wma aif aiff mka caf amr ac3 sph "
    "jpg jpeg jfif png webp heic heif avif tif tiff bmp"
)
# Cameras keep thumbnails and small copies beside their recordings.
_PREVIEWS = _suffixes("thm lrv lrf")
_NOTES = _suffixes("txt md csv tsv json xml yaml srt vtt rttm npy npz pdf ini db aae xmp")
# Unfinished and spare copies would be read twice, and raw photos as their thumbnails.
_UNUSABLE = _suffixes("part crdownload tmp bak dng cr2 cr3 nef arw gpr")
# GoPro puts a chapter's number before its recording's: GH010042, GH020042, GH010043.
_GOPRO_NAME = re.compile(r"(?:GOPR|G[HXSP](\d\d))(\d{4})(?=\D)", re.IGNORECASE)
PERSON_FOLDERS = "{person}/**"
_LAYOUT_TOKENS = {
    "{person}": "(?P<person>[^/]+)",
    "{condition}": "(?P<condition>[^/]+)",
    "{split}": "(?P<split>enrol|test)",
    "**/": "(?:.*/)?",
    "**": ".*",
    "*": "[^/]*",
    "?": "[^/]",
}


def find_recordings(data: str | PathLike[str], settings: Data) -> list[Recording]:
    """Recordings in manifest order, or in natural order of their paths."""
    root = user_path(data).absolute()
    if not root.exists():
        raise DataError(f"{data} does not exist. DATA is a CSV manifest or a folder.")
    if root.is_file():
        if root.suffix.lower() in (*MEDIA_SUFFIXES, ".xlsx", ".xls", ".ods"):
            raise DataError(f"{data} is not a CSV manifest. DATA is a CSV manifest or a folder.")
        recordings = read_manifest(root)
    elif not settings.layout and (manifest := _manifest_in(root)):
        recordings = read_manifest(manifest)
    else:
        recordings = _match_layout(root, settings.layout or PERSON_FOLDERS)
    if not recordings:
        raise DataError(f"{data} lists no recordings.")
    for column in ("person", "condition"):
        _refuse_twins(recordings, column)
    return select_people(recordings, settings.people)


def select_people(recordings: list[Recording], wanted: Iterable[str]) -> list[Recording]:
    """The recordings of `wanted`; everyone's, if that is empty."""
    people = {recording.person for recording in recordings}
    chosen = {clean_name(name) for name in wanted} or people
    if unknown := sorted(chosen - people):
        raise DataError(f"data.people names {listing(unknown)}. {choices(unknown[0], people)}")
    if len(chosen) > MAX_PEOPLE:
        raise DataError(f"The data names {len(chosen):,} people; the limit is {MAX_PEOPLE:,}.")
    return [recording for recording in recordings if recording.person in chosen]


def media_files(given: Iterable[str | PathLike[str]] | str | PathLike[str]) -> list[Path]:
    """The files named, and the recordings in the folders named, each once."""
    files: list[Path] = []
    for name in [given] if isinstance(given, str | PathLike) else given:
        path = user_path(name).absolute()
        if not path.exists():
            raise DataError(f"{name} does not exist. Only local files are read.")
        if path.is_dir():
            files += _media_in(path)
        # A shell's `*` also picks up a camera's thumbnails and low-resolution copies.
        elif path.suffix.lower() not in _PREVIEWS and not path.name.startswith("._"):
            files.append(path)
    if not files:
        raise DataError("No recordings were given or found.")
    files = list(dict.fromkeys(files))
    # A shell's `*` lists chapters alphabetically. Any other order was chosen, and stays.
    for _, group in groupby(range(len(files)), key=lambda index: files[index].parent):
        places = [index for index in group if _GOPRO_NAME.match(files[index].name)]
        if (chapters := [files[index] for index in places]) == sorted(chapters):
            for index, path in zip(places, sorted(chapters, key=_recording_order), strict=True):
                files[index] = path
    return files


def refuse_file_as_name(name: str, media: Iterable[Path]) -> None:
    """For `enrol RUN a.mp4 b.mp4`, where the name was left out. `A.Amr` is a name."""
    path = user_path(name)
    if path.suffix.lower() in MEDIA_SUFFIXES and (
        os.path.isfile(path) or path.suffix in {given.suffix for given in media}  # noqa: PTH113
    ):
        raise DataError(f"{name} looks like a recording. The person's name comes before those.")


def natural_order(name: object) -> list[tuple[int, str]]:
    """A sort key that puts clip2 before clip10."""
    parts = re.split(r"([0-9]+)", str(name))
    return [(int(part), part) if index % 2 else (0, part) for index, part in enumerate(parts)]


def _manifest_in(folder: Path) -> Path | None:
    return next((path for path in folder.iterdir() if path.name.lower() == "manifest.csv"), None)


def _recording_order(path: Path) -> list[tuple[int, str]]:
    if match := _GOPRO_NAME.match(path.name):
        path = path.with_name(f"GOPR{match[2]}-{match[1] or 0}{path.name[match.end() :]}")
    return natural_order(path)


def _media_in(folder: Path) -> list[Path]:
    """The recordings and photos at any depth, in natural order, with GoPro chapters together."""
    found: list[Path] = []
    skipped: list[Path] = []
    for path in _walk(folder):
        if (suffix := path.suffix.lower()) in MEDIA_SUFFIXES:
            found.append(path)
        elif suffix not in _PREVIEWS and suffix not in _NOTES:
            # PyAV is slow to import, and most folders hold no such file.
            from avreid.media.container import is_readable

            (found if suffix not in _UNUSABLE and is_readable(path) else skipped).append(path)
    if skipped:
        names = sorted(path.relative_to(folder) for path in skipped)
        log.warning("Skipped, as they are not usable recordings or photos: %s", listing(names, 5))
    return sorted(found, key=_recording_order)


def _walk(root: Path) -> Iterator[Path]:
    visited = set()

    def refuse(error: OSError) -> None:
        raise DataError(f"Cannot list {error.filename}: {error.strerror}.")

    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        visited.add(Path(folder).resolve())
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not name.startswith(".")
            and name not in ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
            and Path(folder, name).resolve() not in visited
            # An earlier output among the footage would have all of it read twice.
            and not (name == COPIES and TIMELINE_FOLDER.finished(Path(folder)))
        )
        yield from (Path(folder, name) for name in names if not name.startswith("."))


def _match_layout(root: Path, layout: str) -> list[Recording]:
    pattern = _compile(layout)
    recordings, unmatched = [], []
    for path in _media_in(root):
        relative = path.relative_to(root).as_posix()
        if not (match := pattern.fullmatch(relative)):
            unmatched.append(relative)
            continue
        fields = match.groupdict()
        try:
            person = clean_name(fields["person"])
            condition = clean_name(fields.get("condition", NO_CONDITION), "condition")
        except DataError as error:
            raise DataError(f"{path}: {error}.") from error
        split = fields.get("split", "").lower() or None
        recordings.append(Recording(path, person, condition, split=split))
    if not recordings:
        found = f"It holds {listing(unmatched, 3)}. " if unmatched else ""
        raise DataError(
            f"No recording in {root} matches {layout}. {found}Give each person a subfolder, add "
            'manifest.csv, or describe the tree, as in data.layout="{condition}/{person}.*".'
        )
    if unmatched:
        log.warning("Not used, as they do not match %s: %s", layout, listing(unmatched, 5))
    if layout == PERSON_FOLDERS:
        _warn_of_empty_folders(root, recordings)
    return recordings


def _warn_of_empty_folders(root: Path, recordings: list[Recording]) -> None:
    used = {recording.path.relative_to(root).parts[0] for recording in recordings}
    visible = (path for path in root.iterdir() if path.is_dir() and path.name[0] not in "._@$")
    if empty := sorted(path.name for path in visible if path.name not in used):
        log.warning(
            "Nobody is enrolled from these folders, which hold no recording: %s", listing(empty)
        )


def _compile(layout: str) -> re.Pattern[str]:
    tokens = re.split(r"(\{[^}]*\}|\*\*/|\*\*|\*|\?)", layout.replace("\\", "/"))
    if "{person}" not in tokens or any(token not in _LAYOUT_TOKENS for token in tokens[1::2]):
        raise SettingsError(
            f"data.layout={layout} must hold {{person}}, and may hold {{condition}} and {{split}}."
        )
    parts = []
    for index, token in enumerate(tokens):
        repeated = token.startswith("{") and token in tokens[:index]
        parts.append(
            f"(?P={token[1:-1]})" if repeated else _LAYOUT_TOKENS.get(token, re.escape(token))
        )
    return re.compile("".join(parts), re.IGNORECASE)


def _refuse_twins(recordings: list[Recording], column: str) -> None:
    first: dict[str, Recording] = {}
    for recording in recordings:
        name = getattr(recording, column)
        earlier = first.setdefault(plain_spelling(name), recording)
        if (other := getattr(earlier, column)) != name:
            raise DataError(
                f"The {column} is {other} for {earlier} but {name} for {recording}. "
                "Spell them alike, or make them differ by more than case or a full stop."
            )
