"""A photo is one upright frame with no sound, and one segment."""

import numpy as np
import pytest
from PIL import Image

from avreid.config import load_settings
from avreid.data.discovery import find_recordings, media_files
from avreid.data.recording import Recording
from avreid.errors import MediaError
from avreid.features.probing import probe_segments
from avreid.features.store import FeatureStore
from avreid.media.pictures import read_frames
from tests.helpers import pictures, voice, write_media

PICTURE = pictures(seconds=0.2)[0]


def difference(path, expected=PICTURE):
    [frame] = read_frames(path, [0.5])
    return np.abs(frame.image - expected.astype(int)).mean()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic", "tiff"])
@pytest.mark.parametrize(("tag", "turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_formats_and_exif_rotation(tmp_path, suffix, tag, turns):
    exif = Image.Exif()
    exif[0x0112] = tag
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(np.rot90(PICTURE, turns)).save(path, exif=exif.tobytes(), quality=90)
    assert difference(path) < 4


@pytest.mark.parametrize(("mode", "kind"), [("RGBA", "PNG"), ("P", "PNG"), ("CMYK", "JPEG")])
def test_colour_modes_under_a_wrong_extension(tmp_path, mode, kind):
    image = Image.fromarray(PICTURE)
    (image.quantize() if mode == "P" else image.convert(mode)).save(tmp_path / "a.webp", kind)
    assert difference(tmp_path / "a.webp") < 4


def test_16_bit_grey_is_scaled(tmp_path):
    Image.fromarray(PICTURE[..., 1].astype(np.uint16) * 257).save(tmp_path / "a.png")
    assert difference(tmp_path / "a.png", PICTURE[..., 1:2]) == 0


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic"])
def test_a_truncated_photo_is_named(tmp_path, suffix):
    Image.fromarray(PICTURE).save(path := tmp_path / f"a.{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(MediaError, match=f"a.{suffix}.*cut short"):
        difference(path)


def test_a_photo_is_one_segment_of_one_frame_whatever_the_cutting(tmp_path):
    (tmp_path / "ann").mkdir()
    for name in ("1.JPG", "2.heic"):
        Image.fromarray(PICTURE).save(tmp_path / "ann" / name)
    cutting = ["segments.seconds=0.2", "segments.skip_start=8", "video.fps=25"]
    settings = load_settings(None, [*cutting, "video.detector=frame"])
    recordings = find_recordings(tmp_path, settings.data)
    assert [r.path for r in recordings] == media_files(tmp_path)
    segments, faults = probe_segments(recordings, settings)
    features = FeatureStore(settings).load(segments, faults)
    assert [[len(rows) for rows in modality] for modality in features] == [[0, 0], [1, 1]]


def test_a_photo_with_a_sound_file_is_not_spread_over_enrolment_and_test(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.png")
    sound = write_media(tmp_path / "a.wav", sound=voice(), audio_codec="pcm_s16le")
    settings = load_settings(None, ["segments.seconds=0.5"])
    [segment], _ = probe_segments([Recording(tmp_path / "a.png", "a", audio=sound)], settings)
    assert (segment.start, segment.end) == (0, 3)
