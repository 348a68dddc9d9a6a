"""Every cache that may hold something of a run's, so that `forget` can reach it.

Nothing here writes in the run's folder, which may be read-only.
"""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_state_path

from avreid._internal.progress import log
from avreid._internal.storage import write_atomically
from avreid.config import Settings
from avreid.errors import MediaError
from avreid.features.cache import Cache, path_key


@dataclass(frozen=True)
class RunCaches:
    run_id: str
    folder: Path
    # The caches that the run's record names, and the one that the present command uses.
    recorded: tuple[Path, ...]
    current: Cache

    def note_shown(self, keys: Iterable[str]) -> None:
        """Record `path_key`s or digests of files, and that the current cache is in use."""
        self.current.note_shown(self.run_id, keys)
        if (root := self.current.root) not in self.known():
            # The first place outlives an emptied cache, and the others travel with a project.
            for notes in self._note_folders():
                with suppress(OSError):
                    write_atomically(notes / path_key(root), os.fsencode(root))
            if root not in self.known():
                log.warning("To erase anyone from %s, give `forget` that cache.dir too.", root)

    def known(self) -> set[Path]:
        """Where every cache that the run has used was at the time."""
        notes = (note for folder in self._note_folders() for note in _visible_files(folder))
        return {*self.recorded, *(Path(os.fsdecode(note.read_bytes())) for note in notes)}

    def all(self) -> list[Cache]:
        return self._found({*self.known(), self.current.root, Cache(Settings()).root})

    def erase(self, digests: Iterable[str], paths: Iterable[Path]) -> int:
        """Erase what came from these files, in any of their versions, and from all that the run
        was shown: unlabelled footage may show anyone anywhere. Returns the number of files."""
        keys = set(digests)
        for path in set(paths):
            keys.add(path_key(path))
            with suppress(MediaError, OSError):
                keys.add(self.current.digest(path))
        caches = self.all()
        for root in self.known() - {Cache(Settings()).root}:
            if not (root.exists() or self._found([root])):
                log.warning("The cache %s is not there. If it lies elsewhere, delete it.", root)
        keys.update(*(cache.shown(self.run_id) for cache in caches))
        keys.update(*[cache.contents(keys) for cache in caches])
        erased = set[str]().union(*[cache.erase(keys) for cache in caches])
        # Only now, as a second try after an interruption would need them.
        for cache in caches:
            cache.erase_history(keys)
        return len(erased)

    def _note_folders(self) -> list[Path]:
        places = user_state_path("avreid"), *(cache.root for cache in self._found(self.recorded))
        return [place / "runs" / self.run_id / "caches" for place in places]

    def _found(self, roots: Collection[Path]) -> list[Cache]:
        """The caches at `roots`, or at any tail of one under a folder that holds the run, which is
        where they would be had they moved with it."""
        tails = {root.parts[start:] for root in roots for start in range(len(root.parts))}
        places = {parent.joinpath(*tail) for parent in self.folder.parents for tail in tails}
        return [
            cache
            for cache in map(Cache, sorted(places))
            if (cache.root in roots and cache.exists())
            or cache.holds_features()
            or os.access(cache.root / "runs" / self.run_id, os.F_OK)
        ]


def _visible_files(folder: Path) -> list[Path]:
    return list(folder.glob("[!.]*")) if os.access(folder, os.R_OK) else []
