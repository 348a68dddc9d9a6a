"""People are found in footage that is turned, large or long."""

import cv2
import numpy as np
import pytest
from PIL import Image

from avreid.config import load_settings
from avreid.features.pipelines import VideoPipeline
from avreid.features.protocols import Box, Detection
from avreid.media.photos import read_photo
from avreid.media.pictures import Frame, read_frames, rotated
from tests.helpers import pictures, write_media

PERSON = pictures(seconds=2)


def turned_video(path, degrees, images=PERSON):
    """A file that needs turning by `degrees`, and has no tag to say so."""
    return write_media(path, [rotated(image, -degrees % 360) for image in images], fps=5)


@pytest.fixture
def yunet(shared):
    file = shared / "models" / "face_detection_yunet_2023mar.onnx"
    overrides = ["video.detector=yunet", f"options.detectors.yunet.file={file}"]
    return VideoPipeline(load_settings(None, overrides))


def portraits(shared, count):
    folders = [shared / "photos" / f"n{number:03}" for number in range(51, 51 + count)]
    return [read_photo(min(folder.iterdir())) for folder in folders]


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_turned_footage_gives_the_features_of_upright_footage(tmp_path, degrees):
    pipeline = VideoPipeline(load_settings())
    path = turned_video(tmp_path / "a.mp4", degrees)
    assert pipeline.rotation(path) == degrees
    [rows] = pipeline.read(path, [(0, 2)])
    [upright] = pipeline.read(turned_video(tmp_path / "b.mp4", 0), [(0, 2)])
    assert np.corrcoef(rows.mean(0), upright.mean(0))[0, 1] > 0.98


def test_the_rotation_is_found_once(tmp_path, monkeypatch):
    path = turned_video(tmp_path / "a.mp4", 90)
    VideoPipeline(load_settings()).rotation(path)
    monkeypatch.delattr("avreid.features.pipelines.read_frames")
    assert VideoPipeline(load_settings()).rotation(path) == 90


def test_the_setting_overrides_what_the_faces_say(tmp_path):
    path = turned_video(tmp_path / "a.mp4", 180)
    pipeline = VideoPipeline(load_settings(None, ["video.rotate=90"]))
    [frame] = read_frames(path, [0.1], pipeline.rotation(path))
    assert np.abs(frame.image - np.rot90(PERSON[0]).astype(int)).mean() < 5
    assert pipeline.description != VideoPipeline(load_settings()).description


def test_footage_without_faces_is_not_turned(tmp_path):
    rng = np.random.default_rng(0)
    clouds = [cv2.resize(rng.integers(0, 255, (24, 32, 3), np.uint8), (320, 240)) for _ in range(8)]
    assert VideoPipeline(load_settings()).rotation(turned_video(tmp_path / "a.mp4", 0, clouds)) == 0


def test_yunet_turns_real_photos_and_leaves_footage_without_faces(tmp_path, shared, yunet):
    for number, photo in enumerate(portraits(shared, 8)):
        degrees = 90 * (number % 4)
        Image.fromarray(rotated(photo, -degrees % 360)).save(path := tmp_path / f"{number}.png")
        assert yunet.rotation(path) == degrees
    assert yunet.rotation(shared / "media" / "frog.webm") == 0


def test_yunet_finds_small_and_large_faces_in_4k_once_each(shared, yunet):
    # A portrait's face is about 100 pixels wide, so these are about 40 and 800.
    small, large = portraits(shared, 2)
    image = np.full((2160, 3840, 3), 200, np.uint8)
    image[500:600, 3000:3100] = cv2.resize(small, (100, 100), interpolation=cv2.INTER_AREA)
    image[:2000, :2000] = cv2.resize(large, (2000, 2000))
    [found] = yunet.detector.instance.detect([Frame(image, 0)])
    for centre, reach in ((3050, 550), 15), ((1000, 1000), 200):
        assert sum(np.allclose(face.box.centre, centre, atol=reach) for face in found) == 1


class Patches:
    """Finds a red and a blue square, as if they were faces."""

    def detect(self, frames):
        squares = (Box(0, 0, 32, 32), Box(160, 0, 32, 32))
        return [
            [Detection(box, "frame") for box in squares if box.crop(frame.image).max() > 150]
            for frame in frames
        ]


def test_a_segment_too_large_to_hold_still_follows_one_person(tmp_path, monkeypatch):
    images = np.full((40, 32, 192, 3), 20, np.uint8)
    # Blue is alone at the end of the second segment, and is there longest in the third.
    images[:24, :, :32, 0] = images[24:, :, 160:, 2] = 220
    path = write_media(tmp_path / "a.mp4", list(images), fps=10)
    pipeline = VideoPipeline(
        load_settings(None, ["video.fps=10", "video.carry=0", "video.rotate=0"])
    )
    pipeline.detector.instance = Patches()
    spans = [(0, 0.3), (1, 3), (3, 4)]
    whole = list(pipeline.read(path, spans))
    monkeypatch.setattr("avreid.features.pipelines._MAX_FRAME_BYTES", 5 * images[0].nbytes)
    in_parts = list(pipeline.read(path, spans))
    assert [len(rows) for rows in in_parts] == [3, 14, 10]
    assert all(map(np.array_equal, whole, in_parts, strict=True))
