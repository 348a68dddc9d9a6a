"""Reading a photo, which counts as one frame with no sound."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps
from pillow_heif import register_heif_opener

from avreid.errors import MediaError

# How long a photo lasts where a timeline needs a length.
PHOTO_SECONDS = 1.0
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP")

register_heif_opener()


def is_photo(path: Path) -> bool:
    """By its content, whatever the file is called."""
    try:
        Image.open(path, formats=_FORMATS).close()
    except Image.DecompressionBombError:
        return True
    except OSError, ValueError:
        return False
    return True


def photo_size(path: Path) -> tuple[int, int]:
    """The stored width and height, from the header alone."""
    with _opened(path) as photo:
        return photo.size


def read_photo(path: Path) -> NDArray[np.uint8]:
    """sRGB (height, width, 3), turned as its EXIF tag says."""
    with _opened(path) as photo:
        ImageOps.exif_transpose(photo, in_place=True)
        if photo.mode.startswith("I;16"):
            # Pillow would clip 16-bit grey, not scale it.
            photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
        return np.array(_in_srgb(photo))


def _in_srgb(photo: Image.Image) -> Image.Image:
    """Phones save Display P3, whose numbers mean other colours."""
    profile = BytesIO(photo.info.get("icc_profile") or b"")
    colours = photo if photo.mode == "CMYK" else photo.convert("RGB")
    try:
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(colours, profile, srgb, outputMode="RGB") or colours
    except ImageCms.PyCMSError:  # It has no profile, or one for grey.
        return colours.convert("RGB")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as photo:
            yield photo
    except Image.DecompressionBombError as error:
        raise MediaError(f"{path}: the photo is over the limit of 8192x8192 pixels") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise MediaError(f"{path}: the photo is damaged or cut short ({error})") from error
