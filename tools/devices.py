"""The same work on the CPU and on a GPU: python -m tools.devices [DEVICE]

DEVICE is `cuda` by default. The data is synthetic and the networks' weights are random. Each time
is the second of two runs, so it leaves out imports and the GPU's start.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torchvision.models import resnet50

import avreid
from avreid.conversation.linkers.lr_asd import LrAsdLinker
from avreid.conversation.linkers.lr_asd_network import LrAsdNetwork
from avreid.conversation.protocols import FaceClip
from avreid.features.protocols import Box, Detection, Sighting
from avreid.features.resources import Resources
from avreid.features.video.vggface import VggFace
from avreid.runtime.parallel import without_spinning
from tools.scaling import PRECOMPUTED, Work, feature_data, measure

Cases = Iterator[tuple[str, Work]]


def commands(folder: Path, device: str) -> Cases:
    words = [f"device={device}", f"cache.dir={folder}/cache"]
    for rows, frames in {"a row a segment": 1, "a row a frame": 12}.items():
        data, run = feature_data(folder, 50, frames), folder / "run"
        settings = [*PRECOMPUTED, *words]
        yield f"`fit`, {rows}", partial(avreid.fit, data, run, overrides=settings, overwrite=True)
        test = partial(avreid.adapt_test, run, None, folder / "out", overwrite=True)
        for method in ("kld", "memory"):
            yield f"`{method}`, {rows}", partial(test, methods=method, overrides=words)


def networks(folder: Path, device: str) -> Cases:
    resources, rng = Resources(folder, device), np.random.default_rng(0)
    torch.save(resnet50().state_dict(), folder / "resnet.pth")
    image = rng.integers(0, 256, (360, 640, 3), np.uint8)
    faces = [Sighting(image, Detection(Box(130, 50, 160, 160), "face"))] * 60
    extractor = VggFace(resources, "resnet.pth", "torchvision")
    yield "`vggface`, 60 faces", _as_in_a_worker(partial(extractor.extract, faces))

    weights = {f"model.{name}": weight for name, weight in LrAsdNetwork().state_dict().items()}
    torch.save(weights, folder / "lips.model")
    times, sound = np.arange(250) / 25, rng.normal(0, 0.1, 160_000).astype("float32")
    clip = FaceClip(times, list(rng.integers(0, 256, (250, 112**2), np.uint8)))
    linker = LrAsdLinker(resources, "lips.model")
    yield (
        "`lr-asd`, ten seconds of a face",
        _as_in_a_worker(partial(linker.score, sound, clip, times)),
    )


def _as_in_a_worker(work: Callable[[], object]) -> Work:
    return without_spinning()(work)


def _seconds(device: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        return {
            label: [measure(work)[0] for _ in range(2)][1]
            for cases in (commands, networks)
            for label, work in cases(Path(folder), device)
        }


def main(device: str = "cuda") -> None:
    on_gpu, on_cpu = _seconds(device), _seconds("cpu")
    print(f"| Work | `cpu` | `{device}` | Speed-up |\n|---|--:|--:|--:|")
    for label, slow in on_cpu.items():
        print(f"| {label} | {slow:.2f} s | {on_gpu[label]:.2f} s | {slow / on_gpu[label]:.1f}x |")


if __name__ == "__main__":
    main(*sys.argv[1:])
