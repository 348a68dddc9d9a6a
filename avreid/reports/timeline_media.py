"""Where the conversation report gets its pictures and sound."""

import base64
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from avreid._internal.progress import log
from avreid._internal.storage import make_folder
from avreid.conversation.extraction import Source
from avreid.errors import MediaError
from avreid.media.copies import copy_size, jpeg, write_copy
from avreid.media.damage import Damage
from avreid.media.photos import is_photo
from avreid.media.pictures import read_frames
from avreid.reports.exports import relative_path
from avreid.reports.samples import Portrait
from avreid.runtime.outputs import COPIES

_THUMBNAIL = (144, 144)


def media_kind(source: Source) -> str:
    if source.path.is_file() and is_photo(source.path):
        return "photo"
    return "video" if all(source.size) else "sound"


def links(source: Source, folder: Path) -> list[dict[str, Any]]:
    """Where a page in `folder` may find the file: in its place, or moved along with the folder."""
    if not source.path.is_file():
        return []
    urls = [source.path.absolute().as_uri()]
    if relative := relative_path(source.path, folder):
        urls.append(quote(os.fsencode(relative)))
    return [{"url": url, "rotation": source.rotation} for url in urls]


def copy_links(source: Source, key: str, stage: Path) -> list[dict[str, Any]]:
    """Write a playable copy under `stage`. If that fails, the results are still worth having."""
    if not source.path.is_file():
        return []
    photo = is_photo(source.path)
    name = f"{COPIES}/{key}.{'jpg' if photo else 'mp4'}"
    make_folder((target := stage / name).parent)
    try:
        if not photo:
            write_copy(source.path, target, source.seconds, source.size, source.rotation)
        elif frame := next(read_frames(source.path, [0], source.rotation)):
            target.write_bytes(jpeg(frame.image, copy_size(source.size)))
    except MediaError as error:
        log.warning("No playable copy was made. %s", error)
        target.unlink(missing_ok=True)
        return []
    return [{"url": quote(os.fsencode(name)), "rotation": 0}]


def thumbnails(
    portraits: dict[str, Portrait], sources: Sequence[Source]
) -> Iterator[tuple[str, str]]:
    """Each label with a data URL of its portrait."""
    for label, (recording, time, x, y, side) in portraits.items():
        source = sources[recording]
        # Without a thumbnail, the card is drawn as if none had been asked for.
        with suppress(MediaError):
            [frame] = read_frames(source.path, [time], source.rotation, Damage())
            if frame and (face := frame.image[y : y + side, x : x + side]).size:
                encoded = base64.b64encode(jpeg(face, _THUMBNAIL)).decode()
                yield label, f"data:image/jpeg;base64,{encoded}"
