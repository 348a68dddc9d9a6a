"""The run folder. docs/architecture.md describes its files.

It holds JSON, YAML and safetensors only, so opening one runs no code. Replacing `run.json` is
what commits a change: until then the files of the revision before stay whole.
"""

import hashlib
import json
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.torch import load

from avreid._internal.progress import log
from avreid._internal.storage import PARTIAL, user_path, write_atomically
from avreid._internal.tensors import join, part, to_bytes
from avreid.config import Config, Overrides, Settings, inherit_settings, load_settings
from avreid.data.recording import Recording
from avreid.data.segments import Segment
from avreid.errors import ModelError, RunError, SettingsError
from avreid.features.cache import Cache, path_key
from avreid.features.store import FeatureStore
from avreid.modality import MODALITIES, Pair, each
from avreid.models.classifier import Classifier
from avreid.models.enrolment import Enrolment
from avreid.runs.feature_space import space_change
from avreid.runtime.outputs import StrPath

FORMAT = 1
_LOCK_SECONDS = 120


def new_token() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class Run:
    """Trained classifiers, with the enrolment and the settings that made them."""

    folder: Path
    settings: Settings
    condition: str
    enrolment: Enrolment
    models: Pair[Classifier]
    # What `FeatureStore.descriptions` was at fit time.
    extractors: dict[str, Any]
    # All of the data that `fit` was given, and by person the digests of their files.
    recordings: list[Recording]
    digests: dict[str, list[str]]
    id: str = field(default_factory=new_token)
    revision: str = field(default_factory=new_token)

    def __fspath__(self) -> str:
        """So that what `fit` returns can be passed wherever a run's folder is."""
        return str(self.folder)

    @property
    def people(self) -> list[str]:
        return self.enrolment.people

    def feature_store(self) -> FeatureStore:
        """A store whose features are the kind that the classifiers were trained on."""
        store = FeatureStore(self.settings)
        if change := space_change(self.extractors, store.descriptions):
            raise ModelError(f"{change} Restore that, or rebuild the run with `avreid refit`.")
        if store.descriptions != self.extractors:
            log.info(
                "Features are now extracted a little differently than when this run was made. It"
                " still works; `avreid refit` would bring its enrolment up to date."
            )
        return store

    def note_shown(self, paths: Iterable[Path]) -> None:
        """Call before caching anything from `paths`, so that `forget` will erase it."""
        Cache(self.settings).note_shown(self.id, map(path_key, paths))

    def commit(self, folder: Path | None = None) -> None:
        """Write this revision, then remove the files of any other."""
        folder = folder or self.folder
        tensors = {f"{m}.model": self.models.of(m).state_dict() for m in MODALITIES} | {
            f"{m}.enrolment": {"rows": self.enrolment.rows(m), "counts": self.enrolment.counts(m)}
            for m in MODALITIES
        }
        content = to_bytes(join(tensors))
        write_atomically(folder / f"models-{self.revision}.safetensors", content)
        record = {
            "format": FORMAT,
            "id": self.id,
            "revision": self.revision,
            "sha256": hashlib.sha256(content).hexdigest(),
            "people": self.people,
            "condition": self.condition,
            "extractors": self.extractors,
            "enrolment": [
                {
                    "recording": s.recording.to_json(),
                    "start": s.start,
                    "end": s.end,
                    "contents": s.contents,
                }
                for s in self.enrolment.segments
            ],
            "recordings": [recording.to_json() for recording in self.recordings],
            "digests": self.digests,
        }
        write_atomically(folder / "run.json", json.dumps(record, indent=1).encode())
        self.tidy(folder)

    def tidy(self, folder: Path) -> None:
        """Remove what other revisions, or a killed process, left behind. Needs the lock."""
        for pattern in ("models-*.safetensors", "adapted-*.safetensors", f".*{PARTIAL}"):
            for path in folder.glob(pattern):
                if not path.stem.endswith(f"-{self.revision}"):
                    path.unlink()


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
    record = _read_record(root)
    remembered = inherit_settings(root / "settings.yaml")
    if not Cache(remembered).exists():
        # It was another machine's cache. A run must not choose where features get written.
        remembered.cache.dir = None
    if whole_files:
        remembered.segments.skip_start = remembered.segments.skip_end = 0.0
    settings = load_settings(config, overrides, remembered)
    if asdict(settings.train) != asdict(remembered.train):
        raise SettingsError("train.* settings are fixed once a run is fitted. Fit a new run.")
    try:
        models = root / f"models-{record['revision']}.safetensors"
        if not models.exists() and _read_record(root) != record:
            # Another process has just committed.
            return open_run(folder, config, overrides, whole_files=whole_files)
        return _assemble(root, record, models.read_bytes(), settings)
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
        raise RunError(f"The run in {root} is damaged: {type(error).__name__}: {error}") from error


def current_revision(folder: Path) -> str:
    return str(_read_record(folder)["revision"])


@contextmanager
def locked(folder: StrPath) -> Iterator[None]:
    """Held while a run is changed. Readers need no lock."""
    root = user_path(folder).resolve()
    _read_record(root)
    try:
        with FileLock(root / ".lock", timeout=_LOCK_SECONDS):
            yield
    except Timeout as error:
        raise RunError(f"Another process is changing {root}. Try again when it ends.") from error


def _read_record(root: Path) -> dict[str, Any]:
    if not (root / "run.json").is_file():
        raise RunError(f"{root} is not a run: it has no run.json. `avreid fit` makes one.")
    try:
        record: dict[str, Any] = json.loads((root / "run.json").read_bytes())
        if record["format"] != FORMAT:
            raise RunError(
                f"{root} has run format {record['format']}; this avreid reads {FORMAT}. Upgrade"
                " avreid."
            )
        # Both become parts of file names.
        if not all(re.fullmatch("[0-9a-f]{16}", record[key]) for key in ("id", "revision")):
            raise ValueError("its id or revision is malformed")
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise RunError(f"{root / 'run.json'} is damaged: {error}") from error
    return record


def _assemble(root: Path, record: dict[str, Any], content: bytes, settings: Settings) -> Run:
    if hashlib.sha256(content).hexdigest() != record["sha256"]:
        raise ValueError("the models file does not match its checksum")
    tensors = load(content)
    segments = [
        Segment(
            Recording.from_json(s["recording"]), s["start"], s["end"], Pair(*s["contents"]), "enrol"
        )
        for s in record["enrolment"]
    ]
    features = each(
        lambda m: [
            rows.numpy()
            for rows in tensors[f"{m}.enrolment.rows"].split(
                tensors[f"{m}.enrolment.counts"].tolist()
            )
        ]
    )
    enrolment = Enrolment(segments, features)
    if enrolment.people != record["people"]:
        raise ValueError("its people do not match its enrolment")
    for modality in MODALITIES:
        # Format 1 took features for counts wherever none was negative.
        if record["format"] == 1 and (section := getattr(settings, modality)).counts is None:
            section.counts = bool((enrolment.rows(modality) >= 0).all())
    return Run(
        folder=root,
        settings=settings,
        condition=record["condition"],
        enrolment=enrolment,
        models=each(lambda m: Classifier.from_weights(part(tensors, f"{m}.model"))),
        extractors=record["extractors"],
        recordings=[Recording.from_json(values) for values in record["recordings"]],
        digests=record["digests"],
        id=record["id"],
        revision=record["revision"],
    )
