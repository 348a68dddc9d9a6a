"""A run: who is enrolled, from what, and the classifiers trained on it.

docs/runs.md describes its files. They are JSON, YAML and safetensors, so opening one runs no code.
"""

import hashlib
import json
import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors.torch import load

from avreid._internal.progress import log
from avreid._internal.storage import user_path, write_atomically
from avreid._internal.tensors import State, join, part, to_bytes
from avreid.config import Config, Overrides, Settings, inherit_settings, load_settings
from avreid.data.recording import FILE_COLUMNS, Recording
from avreid.data.segments import Excerpt, Segment
from avreid.errors import ModelError, SettingsError
from avreid.features.cache import Cache, path_key
from avreid.features.store import FeatureStore
from avreid.modality import MODALITIES, Pair, each
from avreid.models.classifier import Classifier
from avreid.models.enrolment import Enrolment
from avreid.runs import classifiers
from avreid.runs.caches import RunCaches
from avreid.runs.feature_space import space_change
from avreid.runs.migrations import FORMAT
from avreid.runs.record import file_mode, read_record, reporting_damage, tidy
from avreid.runs.tensor_files import split_rows, stack_rows
from avreid.runtime.outputs import StrPath


def new_token() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class Run:
    """An enrolment, with the settings that made it and the classifiers trained on it."""

    folder: Path
    # What the present command works with, and what the run stores (see `worth_remembering`).
    settings: Settings
    remembered: dict[str, Any]
    condition: str
    enrolment: Enrolment
    # What `FeatureStore.descriptions` was when the run was made.
    extractors: dict[str, Any]
    # All of the data that `fit` was given, if any, and by person the digests of their files.
    recordings: list[Recording] = field(default_factory=list)
    digests: dict[str, list[str]] = field(default_factory=dict)
    cache_folders: tuple[Path, ...] = ()
    # Classifiers that are in memory already. Read `models` instead.
    trained: Pair[Classifier] | None = None
    id: str = field(default_factory=new_token)
    revision: str = field(default_factory=new_token)

    def __repr__(self) -> str:
        return f"<Run of {len(self.people)} people in {self.folder}>"

    def __fspath__(self) -> str:
        """So that what `fit` returns can be passed wherever a run's folder is."""
        return str(self.folder)

    @property
    def people(self) -> list[str]:
        return self.enrolment.people

    @property
    def caches(self) -> RunCaches:
        return RunCaches(self.id, self.folder, self.cache_folders, Cache(self.settings))

    @property
    def sources(self) -> list[Recording]:
        return [*self.recordings, *(segment.recording for segment in self.enrolment.segments)]

    @cached_property
    def models(self) -> Pair[Classifier]:
        if found := self.trained or classifiers.stored_classifiers(self.caches, self.revision):
            return found
        # With the run's own seed, so that they do not depend on which command comes first.
        settings = replace(inherit_settings(self.remembered), device=self.settings.device)
        return classifiers.train_and_keep(self.caches, self.revision, self.enrolment, settings)

    def feature_store(self) -> FeatureStore:
        """A store whose features can be compared with the enrolment's."""
        store = FeatureStore(self.settings)
        if change := space_change(self.extractors, store.descriptions):
            raise ModelError(f"{change} Restore that, or rebuild the run with `avreid refit`.")
        if store.descriptions != self.extractors:
            log.info(
                "Features are now extracted a little differently than when this run was made. It"
                " still works; `avreid refit` would bring its enrolment up to date."
            )
        self.caches.note_shown(())
        return store

    def note_shown(self, paths: Iterable[Path]) -> None:
        """Call before caching anything from `paths`, so that `forget` will erase it."""
        self.caches.note_shown(map(path_key, paths))

    def commit(self, folder: Path | None = None) -> None:
        """Write this revision, then remove the files of any other."""
        folder = folder or self.folder
        rows = {f"{m}.enrolment": stack_rows(self.enrolment.features.of(m)) for m in MODALITIES}
        features = to_bytes(join(rows))
        record: dict[str, Any] = {
            "format": FORMAT,
            "id": self.id,
            "revision": self.revision,
            "folder": str(self.folder),
            "features": f"enrolment-{self.revision}.safetensors",
            "sha256": hashlib.sha256(features).hexdigest(),
            "people": self.people,
            "condition": self.condition,
            "settings": self.remembered,
            "extractors": self.extractors,
            "enrolment": list(map(_entry, self.enrolment.segments)),
            "recordings": [recording.to_json() for recording in self.recordings],
            "digests": self.digests,
            "caches": sorted(map(str, self.caches.known())),
        }
        mode = file_mode(folder)
        write_atomically(folder / record["features"], features, mode=mode)
        if self.trained:
            self.store_models(folder)
        write_atomically(folder / "run.json", json.dumps(record, indent=1).encode(), mode=mode)
        tidy(folder)

    def store_models(self, folder: Path) -> None:
        """Put the classifiers in the run's folder, unless they are there. Needs the lock."""
        if not (path := folder / classifiers.models_name(self.revision)).exists():
            write_atomically(path, classifiers.pack(self.models), mode=file_mode(folder))


def open_run(
    folder: StrPath,
    config: Config = None,
    overrides: Overrides = None,
    *,
    whole_files: bool = False,
) -> Run:
    """Read a run. `config` and `overrides` apply on top of the settings that it remembers.

    With `whole_files`, the ends that were skipped in the run's data are not skipped in new media.
    """
    root = user_path(folder).resolve()
    record, content = read_record(root)
    with reporting_damage(f"The run in {root}"):
        if record.get("folder", str(root)) != str(root):
            _follow_move(record, root)
        if hashlib.sha256(content).hexdigest() != record["sha256"]:
            raise ValueError(f"{record['features']} does not match its checksum")
        tensors = load(content)
        enrolment = _enrolment(record["enrolment"], tensors)
        if enrolment.people != record["people"]:
            raise ValueError("its people do not match its enrolment")
        own = usable_settings(record["settings"])
        if whole_files:
            own.segments.skip_start = own.segments.skip_end = 0.0
        run = Run(
            folder=root,
            settings=load_settings(config, overrides, own),
            remembered=record["settings"],
            enrolment=enrolment,
            recordings=[Recording.from_json(values) for values in record["recordings"]],
            cache_folders=(
                Cache(inherit_settings(record["settings"])).root,
                *map(Path, record.get("caches", ())),
            ),
            # Format 1 has them in the same file.
            trained=classifiers.unpack(tensors) if part(tensors, "audio.model") else None,
            **{
                key: record[key] for key in ("condition", "extractors", "digests", "id", "revision")
            },
        )
    if run.settings.train != own.train:
        raise SettingsError("train.* settings are part of the run. `avreid refit` changes them.")
    return run


def usable_settings(remembered: dict[str, Any]) -> Settings:
    settings = inherit_settings(remembered)
    if not Cache(settings).exists():
        # It was another machine's cache. A run must not choose where features get written.
        settings.cache.dir = None
    return settings


def _follow_move(record: dict[str, Any], root: Path) -> None:
    """Point to the recordings, model files and cache that have moved along with the run."""
    recordings = [*record["recordings"], *(entry["recording"] for entry in record["enrolment"])]
    places = [(recording, key) for recording in recordings for key in FILE_COLUMNS]
    places += [(record["settings"].get(section, {}), "dir") for section in ("models", "cache")]
    for holder, key in places:
        if holder.get(key) and not os.access(holder[key], os.F_OK):
            # A path on another drive cannot have moved along.
            with suppress(ValueError):
                moved = os.path.normpath(root / os.path.relpath(holder[key], record["folder"]))
                holder[key] = moved if os.access(moved, os.F_OK) else holder[key]


def _entry(segment: Segment) -> dict[str, Any]:
    """Every field, so that whatever picks out a person in a recording is there for `refit`."""
    values = {item.name: getattr(segment, item.name) for item in fields(segment)}
    excerpt = segment.excerpt and asdict(segment.excerpt)
    return values | {"recording": segment.recording.to_json(), "excerpt": excerpt}


def _enrolment(entries: list[dict[str, Any]], tensors: State) -> Enrolment:
    def segment(entry: dict[str, Any]) -> Segment:
        entry["recording"] = Recording.from_json(entry["recording"])
        entry["contents"], entry["split"] = Pair(*entry["contents"]), "enrol"
        entry["excerpt"] = Excerpt.of(**entry["excerpt"]) if entry.get("excerpt") else None
        return Segment(**entry)

    features = each(lambda modality: split_rows(part(tensors, f"{modality}.enrolment")))
    return Enrolment(list(map(segment, entries)), features)
