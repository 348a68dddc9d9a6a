"""What an extractor may ask of its surroundings: model files, checked by hash, and a device."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from avreid._internal.storage import file_digest
from avreid.errors import ModelError


@dataclass(frozen=True)
class HubFile:
    """A file on huggingface.co, pinned by its SHA-256 and by the commit that holds it."""

    repository: str
    name: str
    sha256: str
    revision: str = "main"


@dataclass
class Resources:
    models_dir: Path | None = None
    device: str = "cpu"
    # SHA-256 by name of each file handed out. Runs record these, and cache keys include them.
    hashes: dict[str, str] = field(default_factory=dict)

    def model_file(self, file: str | Path | None, default: HubFile | None = None) -> Path:
        """The user's `file`, absolute or in `models.dir`; without one, the pinned default."""
        if file is None:
            if default is None:
                raise ModelError("This extractor has no default model. Set its `file` option.")
            return self._pinned(default)
        path = (self.models_dir or Path()) / file
        if not path.is_file() and self.models_dir and (self.models_dir / path.name).is_file():
            path = self.models_dir / path.name
        if not path.is_file():
            raise ModelError(f"The model file {path} is missing. {self._advice(path.name)}")
        self.hashes[path.name] = _digest(path)
        return path

    def _pinned(self, model: HubFile) -> Path:
        local = self.models_dir / model.name if self.models_dir else None
        path = local if local and local.is_file() else self._download(model)
        if (digest := _digest(path)) != model.sha256:
            raise ModelError(
                f"{path} is not the expected {model.name}: its SHA-256 is {digest}, not "
                f"{model.sha256}. {self._advice(model.name)}"
            )
        self.hashes[model.name] = digest
        return path

    def _download(self, model: HubFile) -> Path:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        file = model.repository, model.name
        cached = try_to_load_from_cache(*file, revision=model.revision)
        if isinstance(cached, str):
            return Path(cached)
        try:
            return Path(hf_hub_download(*file, revision=model.revision))
        # The hub client's errors share no base class: some are its HTTP library's.
        except Exception as error:
            # It words most failures alike, and keeps what really happened as their cause.
            cause = error.__cause__ or error
            reason = f"{type(cause).__name__}: {cause}".splitlines()[0].rstrip(".")
            raise ModelError(
                f"Could not download {model.name} ({reason}). Try again, or fetch it elsewhere:\n"
                f"  https://huggingface.co/{model.repository}/resolve/{model.revision}/{model.name}"
                f"\n{self._advice(model.name)} The paper preset (-c paper) needs no download, but"
                " suits experiments only: it cannot tell strangers apart."
            ) from error

    def _advice(self, name: str) -> str:
        place = self.models_dir or "a folder and set models.dir=FOLDER"
        return f"Put {name} in {place}."


def _digest(path: Path) -> str:
    status = path.stat()
    return _remembered_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=32)
def _remembered_digest(path: Path, *stamp: int) -> str:
    return file_digest(path)
