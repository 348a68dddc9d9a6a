"""Synthetic inputs that tests share."""

import csv
from fractions import Fraction
from importlib.metadata import distribution
from pathlib import Path

import av
import numpy as np
import torch

from avreid.adaptation.views import make_setup, make_views
from avreid.config import load_settings
from avreid.data.recording import Recording
from avreid.data.segments import Segment
from avreid.data.synthetic import CONDITIONS, Figure
from avreid.modality import Pair, each
from avreid.models.enrolment import Enrolment
from avreid.models.training import train_classifiers

SMALL = ["train.audio_layers=[24,12]", "train.video_layers=[24,16,12]", "stream.orders=3"]
EVERYONE = ["identify.false_alarm=1"]
# With these, the paper's features tell the synthetic people from strangers.
CALIBRATED = ["audio.calibration=[0.45,0.1]", "video.calibration=[0.45,0.14]"]
# The `talk` fixture's turns: (start, end, speaker).
SCRIPT = [(0.5 + 3.25 * turn, 3 + 3.25 * turn, turn % 3) for turn in range(6)]
# Cosines between random directions, of 16 and 10 dimensions as in `synthetic_rows`.
_RANDOM = ["audio.calibration=[0,0.2]", "video.calibration=[0,0.25]"]
PRECOMPUTED = ["audio.features=precomputed", "video.features=precomputed", *SMALL, *_RANDOM]


def built_in(kind):
    return [
        point.name for point in distribution("avreid").entry_points.select(group=f"avreid.{kind}")
    ]


def synthetic_rows(person, rng, shift=0.0, noise=0.6):
    """One audio row and up to four video rows around the person's own means."""
    means = np.random.default_rng(person)
    return Pair(
        *(
            (means.normal(size=dim) + shift + noise * rng.normal(size=(rows, dim))).astype(
                "float32"
            )
            for rows, dim in ((1, 16), (rng.integers(1, 5), 10))
        )
    )


def synthetic_setup(people=4, overrides=(), dtype=torch.float32):
    rng = np.random.default_rng(0)
    labels = [person for person in range(people) for _ in range(3)]
    rows = [synthetic_rows(person, rng) for person in labels]
    segments = [Segment(Recording(Path(f"{p}"), f"p{p}"), 0, 5, Pair("", "")) for p in labels]
    enrolment = Enrolment(segments, each(lambda modality: [r.of(modality) for r in rows]))
    settings = load_settings(None, [*PRECOMPUTED, *overrides])
    models = Pair(*(model.to(dtype) for model in train_classifiers(enrolment, settings)))
    return make_setup(models, enrolment, settings)


def observe(setup, *segments):
    """An observation with one stream for each Pair of rows."""
    return make_views(setup, each(lambda modality: [rows.of(modality) for rows in segments]))


def write_feature_data(
    folder, people=("a", "b", "c", "d"), conditions=("home", "away"), segments=8
):
    """A manifest of precomputed features; every condition after the first is shifted."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(1)
    rows = []
    for number, condition in enumerate(conditions):
        for person, name in enumerate(people):
            features = [synthetic_rows(person, rng, 0.8 * number, 1.0) for _ in range(segments)]
            stem = f"{number}-{person}"
            for modality in ("audio", "video"):
                parts = [pair.of(modality) for pair in features]
                times = np.concatenate([5 * i + np.arange(len(p)) for i, p in enumerate(parts)])
                np.savez(
                    folder / f"{stem}-{modality}.npz", features=np.concatenate(parts), times=times
                )
            rows.append([f"{stem}.mp4", name, condition, f"{stem}-audio.npz", f"{stem}-video.npz"])
    header = ["path", "person", "condition", "audio_features", "video_features"]
    return write_csv(folder / "manifest.csv", [header, *rows])


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def voice(person=0, seconds=3.0, seed=0, condition="studio"):
    return Figure.draw(person).voice(seconds, CONDITIONS[condition], np.random.default_rng(seed))


def pictures(person=0, seconds=3.0, seed=0):
    return list(
        Figure.draw(person).pictures(seconds, CONDITIONS["studio"], np.random.default_rng(seed))
    )


def write_media(
    path,
    images=(),
    times=None,
    sound=None,
    *,
    fps=25,
    video_codec="libx264",
    pixels="yuv420p",
    audio_codec="aac",
    rate=16000,
    sound_start=0.0,
    options=None,
    container_options=None,
    prepare=None,
):
    """Any container and codecs. `sound` is (samples,) or (channels, samples) at `rate`."""
    with av.open(f"file:{path}", "w", options=container_options or {}) as container:
        packets = []
        if len(images):
            video = container.add_stream(video_codec, rate=fps, options=options or {})
            video.cctx.height, video.cctx.width = images[0].shape[:2]
            video.cctx.pix_fmt = pixels
            if times is not None:
                video.cctx.time_base = Fraction(1, 1000)
            if prepare:
                prepare(video)
        if sound is not None:
            channels = np.atleast_2d(sound).astype("float32")
            layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(channels)]
            encoded_rate = 48000 if audio_codec == "libopus" else rate
            audio = container.add_stream(audio_codec, rate=encoded_rate, layout=layout)
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(channels), "fltp", layout)
            frame.sample_rate, frame.time_base = rate, Fraction(1, rate)
            frame.pts = round(sound_start * rate)
            packets += audio.encode(frame) + audio.encode()
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.time_base = Fraction(1, fps if times is None else 1000)
            frame.pts = index if times is None else round(times[index] * 1000)
            packets += video.encode(frame)
        packets += video.encode() if len(images) else []
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return path
