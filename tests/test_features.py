"""Speech detection, i-vectors, tracking and histograms."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.signal import lfilter

import avreid
from avreid.config import load_settings
from avreid.errors import DataError, ModelError, RunError
from avreid.features.audio.activity import prepare_speech
from avreid.features.audio.ivector_model import Subspace, train_mixture, train_subspace
from avreid.features.detection.exposure import brightened
from avreid.features.detection.given_boxes import GivenBoxes
from avreid.features.detection.tracking import follow
from avreid.features.pipelines import AudioPipeline, VideoPipeline
from avreid.features.protocols import Box, Detection, Sighting
from avreid.features.video.faces import warp
from avreid.features.video.histogram import Histogram
from avreid.features.weight_files import PACKAGED
from avreid.media.pictures import Frame
from tests.helpers import pictures, voice, write_media

HISS = np.random.default_rng(0).normal(0, 0.05, 80_000)
NO_SPEECH = {
    "silence": np.zeros(80_000),
    "offset": np.full(80_000, 0.1),
    "hiss": HISS,
    "dither": np.round(HISS * 8) / 32768,
    "rumble": lfilter([1], [1, -0.995], HISS),
    "hum": np.sin(np.arange(80_000) * 2 * np.pi * 440 / 16000) + HISS / 1000,
    "hiss, then muted": HISS * (np.arange(80_000) < 30_000),
    "10 ms": voice()[:160],
}


@pytest.mark.parametrize("name", NO_SPEECH)
def test_what_is_not_speech_is_absent(name):
    assert len(AudioPipeline(load_settings()).rows(NO_SPEECH[name].astype(np.float32))) == 0


def test_speech_is_found_in_noise_as_loud_as_itself():
    speech = voice(seconds=5)
    assert (
        prepare_speech((speech + HISS * speech.std() / HISS.std()).astype(np.float32)) is not None
    )


def test_em_never_lowers_the_likelihood():
    generator = torch.Generator().manual_seed(0)
    centres, offsets = (
        torch.randn(n, 5, generator=generator, dtype=torch.float64) for n in (4, 40)
    )
    noise = torch.randn(40, 200, 5, generator=generator, dtype=torch.float64)
    utterances = 3 * centres.repeat(50, 1) + 0.5 * offsets[:, None] + noise
    mixture, first = train_mixture(utterances.flatten(0, 1), 4, 15, generator)
    counts, sums = map(torch.stack, zip(*map(mixture.statistics, utterances), strict=True))
    _, second = train_subspace(counts, sums, 3, 15, generator)
    for history in (first, second):
        assert all(later >= earlier - 1e-6 for earlier, later in pairwise(history))
        assert history[-1] > history[0] + 0.1


def test_an_ivector_is_the_posterior_mean():
    matrix, counts, sums = torch.randn(3, 4, 2), 10 * torch.rand(3), torch.randn(3, 4)
    flat, weights = matrix.flatten(0, 1), counts.repeat_interleave(4).diag()
    expected = torch.linalg.solve(torch.eye(2) + flat.T @ weights @ flat, flat.T @ sums.flatten())
    torch.testing.assert_close(Subspace(matrix).infer(counts[None], sums[None])[0][0], expected)


def test_the_packaged_ivector_extractor_is_small():
    assert (PACKAGED / "ivector.safetensors").stat().st_size < 2_000_000
    assert AudioPipeline(load_settings()).rows(voice()).shape == (1, 200)


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    for person in range(3):
        (folder / str(person)).mkdir()
        write_media(folder / f"{person}/a.flac", sound=voice(person, 10), audio_codec="flac")
    return folder


@pytest.mark.parametrize(("name", "width"), [("ivector", 8), ("speaker-dnn", 1024)])
def test_a_trained_extractor_can_be_used(speech, tmp_path, name, width):
    small = ["extractor.gaussians=4", "extractor.dimensions=8", "extractor.epochs=3"]
    file = avreid.train_extractor(name, speech, tmp_path / "model", overrides=small)
    settings = load_settings(
        None, [f"audio.features={name}", f"options.audio_features.{name}.file={file}"]
    )
    assert AudioPipeline(settings).rows(voice()).shape == (1, width)
    with pytest.raises(RunError, match="already exists"):
        avreid.train_extractor(name, speech, file)


def face(x, size=40, score=0.9):
    return Detection(Box(x, 50, size, size), "face", score)


def blank_frames(count):
    return [Frame(np.zeros((4, 4, 3), np.uint8), 0.4 * index) for index in range(count)]


def test_one_steady_face_is_followed_whatever_the_order_of_boxes():
    steady, passing = [face(100 + 5 * i) for i in range(6)], face(400, 60, 0.99)
    detections = [[passing, own] if index in (0, 1) else [own] for index, own in enumerate(steady)]
    assert [found for found, _ in follow(0.4 * np.arange(6), detections, 1.0)] == steady


def test_two_faces_in_a_pan_keep_their_own_tracks():
    detections = [[face(100 + 25 * i, score=0.99), face(145 + 25 * i)] for i in range(2)]
    followed = follow([0, 0.4], detections, 0)
    assert [place and place[0] for place in followed] == [first for first, _ in detections]


def test_a_box_is_carried_over_short_misses_only():
    places = follow(0.4 * np.arange(8), [[face(100)], [], [face(104)], [], [], [], [], []], 1.0)
    assert [p and p[1] for p in places] == [False, True, False, True, True, None, None, None]


def test_the_upper_body_crop_is_the_papers():
    image = np.zeros((1080, 1920, 3), np.uint8)
    image[30:450, 510:690] = (0, 128, 255)
    [row] = Histogram().extract([Sighting(image, Detection(Box(400, 0, 400, 1080), "body"))])
    assert row.shape == (63,)
    assert row[[0, 21 + 10, 42 + 20]].tolist() == [1, 1, 1]
    far = Sighting(image, Detection(Box(500, 0, 200, 540), "body"))
    assert Histogram().upper_body(far) == pytest.approx((555, 15, 90, 210))
    assert Histogram(crop="fixed").upper_body(far) == pytest.approx((510, 30, 180, 420))


def test_the_bundled_detectors_find_a_face_and_not_a_wall():
    pipeline = VideoPipeline(load_settings())
    frames = [Frame(image, index / 5) for index, image in enumerate(pictures())]
    assert pipeline.rows(frames).shape == (15, 63)
    assert (
        len(pipeline.rows([Frame(np.full((240, 320, 3), 150, np.uint8), t) for t in (0, 1, 2)]))
        == 0
    )


def test_another_opencv_wheel_is_explained(monkeypatch):
    monkeypatch.delattr("cv2.CascadeClassifier")
    with pytest.raises(ModelError, match="another OpenCV wheel"):
        VideoPipeline(load_settings())


def test_given_boxes(tmp_path):
    (tmp_path / "b.csv").write_text("Time;X;Y;Width;Height\n0,1;1;2;30;40\n0,75;5;6;30;40\n")
    found = GivenBoxes(tmp_path / "b.csv").detect(blank_frames(5))
    assert [[d.box.x for d in detections] for detections in found] == [[1], [1], [5], [5], []]
    (tmp_path / "b.csv").write_text("time,x,y,width,height\n0,0.1,0.1,0.5,0.5\n")
    with pytest.raises(DataError, match="row 2: width and height must be in pixels"):
        GivenBoxes(tmp_path / "b.csv")


@pytest.mark.parametrize("zoom", [1, 6])
def test_alignment_puts_landmarks_on_the_template(zoom):
    template = np.array([[30.0, 40], [70, 40], [50, 80]])
    turn = np.array([[np.cos(0.4), np.sin(0.4)], [-np.sin(0.4), np.cos(0.4)]])
    landmarks = zoom * template @ turn + (300, 120)
    image = np.zeros((1000, 1000, 3), np.uint8)
    for channel, (x, y) in enumerate(landmarks.round().astype(int)):
        image[y - 2 * zoom : y + 2 * zoom + 1, x - 2 * zoom : x + 2 * zoom + 1, channel] = 255
    aligned = warp(image, landmarks, template, 100)
    found = [np.argwhere(aligned[..., channel] > 128).mean(0)[::-1] for channel in range(3)]
    assert np.array(found) == pytest.approx(template, abs=0.8)


def test_a_dark_frame_is_brightened_and_a_dark_face_in_good_light_is_not():
    face = np.full((8, 8, 3), 40, np.uint8)
    levels = [brightened(face, np.full((90, 160, 3), n, np.uint8)).max() for n in (230, 100, 0)]
    assert levels == [40, 80, 160]
