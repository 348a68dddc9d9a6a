"""A run's classifiers, which are trained when something first needs them.

`enrol` and `forget` only drop them, so that both are quick. Whatever trains them keeps them in
the cache, because reading a run never changes it. Saving a state puts them in the run as well.
"""

import shutil
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError

from avreid._internal.progress import log
from avreid._internal.tensors import State, join, part
from avreid.config import Settings
from avreid.errors import RunError
from avreid.features.cache import path_key
from avreid.modality import MODALITIES, Pair, each
from avreid.models.classifier import Classifier
from avreid.models.enrolment import Enrolment
from avreid.models.recipe import train_plainly
from avreid.runs.caches import RunCaches
from avreid.runs.record import reporting_damage, stored_record
from avreid.runs.tensor_files import seal, unseal
from avreid.runtime.devices import check_device


def models_name(revision: str) -> str:
    return f"models-{revision}.safetensors"


def pack(models: Pair[Classifier]) -> bytes:
    return seal(join({f"{m}.model": models.of(m).state_dict() for m in MODALITIES}))


def unpack(tensors: State) -> Pair[Classifier]:
    return each(lambda modality: Classifier.from_weights(part(tensors, f"{modality}.model")))


def stored_classifiers(caches: RunCaches, revision: str) -> Pair[Classifier] | None:
    """From the run's folder or, failing that, from the cache."""
    with reporting_damage(f"The run in {caches.folder}"), suppress(FileNotFoundError):
        return unpack(unseal((caches.folder / models_name(revision)).read_bytes()))
    for path in _kept(caches, caches.current.root).glob(f"*/{models_name(revision)}"):
        with suppress(OSError, KeyError, ValueError, SafetensorError):
            return unpack(unseal(path.read_bytes()))
    return None


def train_and_keep(
    caches: RunCaches, revision: str, enrolment: Enrolment, settings: Settings
) -> Pair[Classifier]:
    check_device(settings.device)
    log.info("Training the classifiers, once for this enrolment.")
    models = each(lambda modality: train_plainly(enrolment, modality, settings))
    # Copies of a run share its id, and must not push out each other's.
    path = _kept(caches, caches.current.root) / path_key(caches.folder) / models_name(revision)
    with suppress(OSError, RunError):
        caches.note_shown(())
        shutil.rmtree(path.parent, ignore_errors=True)
        caches.current.write(path, pack(models))
        # `forget` may have passed through while these were being trained.
        if stored_record(caches.folder)["revision"] != revision:
            path.unlink()
    return models


def erase_cached(caches: RunCaches) -> None:
    for cache in caches.all():
        with suppress(FileNotFoundError):
            shutil.rmtree(_kept(caches, cache.root))


def _kept(caches: RunCaches, root: Path) -> Path:
    return root / "runs" / caches.run_id / "classifiers"
