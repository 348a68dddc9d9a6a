"""A GPU gives the CPU's answers, and what one saves the other opens. These skip without a GPU."""

import numpy as np
import pandas as pd
import pytest
import torch
from torchvision.models import resnet50

import avreid
from avreid.conversation.linkers.lr_asd import LrAsdLinker
from avreid.conversation.linkers.lr_asd_network import LrAsdNetwork
from avreid.conversation.protocols import FaceClip
from avreid.features.audio.speaker_dnn import SpeakerDnn
from avreid.features.protocols import Box, Detection, Sighting
from avreid.features.resources import Resources
from avreid.features.video.vggface import VggFace
from avreid.media.damage import Damage
from avreid.media.feed import Picture, replay
from tests.helpers import (
    CALIBRATED,
    EVERYONE,
    PRECOMPUTED,
    SMALL,
    built_in,
    pictures,
    synthetic_rows,
    voice,
    write_media,
)

pytestmark = pytest.mark.skipif(not torch.accelerator.is_available(), reason="There is no GPU")
GPU = getattr(torch.accelerator.current_accelerator(), "type", None)
DEVICES = ("cpu", GPU)
FAULTY_STREAM = ["stream.missing_audio=0.1", "stream.missing_video=0.1", "stream.wrong_voice=0.1"]
VARIANTS = [
    *built_in("methods"),
    *(f"kld:rho={name}" for name in built_in("rho")),
    *(f"kld:fusion={name}" for name in built_in("fusion")),
]


def same_rows(on_cpu, on_gpu):
    """Convolutions on a GPU may round to ten bits."""
    assert np.linalg.norm(on_gpu - on_cpu) < 0.01 * np.linalg.norm(on_cpu)


@pytest.mark.parametrize("method", VARIANTS)
def test_every_method_gives_the_same_posteriors(feature_run, tmp_path, method):
    posteriors = []
    for number, device in enumerate(DEVICES):
        words = [f"device={device}", "report.posteriors=true", *FAULTY_STREAM]
        out = tmp_path / str(number)
        avreid.adapt_test(feature_run, None, out, methods=method, overrides=words)
        with np.load(out / "posteriors.npz") as arrays:
            posteriors.append(np.concatenate([array.ravel() for array in arrays.values()]))
    assert posteriors[1] == pytest.approx(posteriors[0], abs=1e-3)


def test_a_benchmark_trains_and_scores_alike(feature_data, tmp_path):
    words = [*PRECOMPUTED, "benchmark.constant_rhos=[0.5]", "benchmark.adaptive_rhos=[paper]"]
    on_cpu, on_gpu = (
        avreid.benchmark(feature_data, tmp_path / str(n), overrides=[*words, f"device={device}"])
        for n, device in enumerate(DEVICES)
    )
    for name in ("results", "open_set"):
        pd.testing.assert_frame_equal(on_gpu.tables[name], on_cpu.tables[name], atol=1.0)


@pytest.mark.parametrize("method", [name for name in built_in("methods") if name != "oracle"])
def test_a_saved_state_moves_between_devices(feature_data, tmp_path, method):
    words = [*PRECOMPUTED, *EVERYONE, f"device={GPU}"]
    run = avreid.fit(feature_data, tmp_path / "run", enrol="home", overrides=words).folder
    rng = np.random.default_rng(0)
    stream = [synthetic_rows(person % 4, rng, 0.3) for person in range(12)]
    unbroken = avreid.load(run, method=method)
    for part, device in enumerate((GPU, "cpu", GPU)):
        model = avreid.load(run, method=method, overrides={"device": device})
        for rows in stream[4 * part : 4 * part + 4]:
            got, expected = model.step_features(rows), unbroken.step_features(rows)
            assert got.person == expected.person
            assert got.confidence == pytest.approx(expected.confidence, abs=1e-3)
        model.save()


@pytest.mark.parametrize("method", ["memory", "kld"])
def test_a_conversation_gets_the_same_timeline(media_run, talk, tmp_path, method):
    on_cpu, on_gpu = (
        avreid.identify(
            media_run,
            talk,
            tmp_path / str(number),
            method=method,
            save=number == 1,
            overrides=[f"device={device}"],
        ).timeline
        for number, device in enumerate(DEVICES)
    )
    assert on_cpu["person"].nunique() >= 3
    pd.testing.assert_frame_equal(on_gpu, on_cpu, atol=0.01)


def test_people_are_named_afterwards_forgotten_and_refitted(talk, tmp_path):
    run, words = tmp_path / "run", [f"device={GPU}"]
    found = avreid.diarize(
        talk, tmp_path / "monday", config="paper", overrides=[*SMALL, *CALIBRATED, *words]
    )
    names = {"stranger-1": "ann", "stranger-2": "bob", "stranger-3": "cy"}
    avreid.enrol(run, from_output=found.folder, names=names, overrides=words)
    later = avreid.identify(run, talk, tmp_path / "tuesday", save=True, overrides=words)
    assert set(later.people["person"]) == {"ann", "bob", "cy"}
    avreid.forget(run, "cy", overrides=words)
    assert avreid.refit(run, overrides=words).people == ["ann", "bob"]


def test_a_live_session_names_the_same_faces(media_run, talk):
    pieces, named = list(replay(talk, 4, 12.5, 0, Damage())), []
    for device in DEVICES:
        session, updates = avreid.live_session(media_run, overrides={"device": device}), []
        for piece in pieces:
            if isinstance(piece, Picture):
                updates += session.push_frame(piece.image(), piece.time)
            else:
                updates += session.push_sound(piece.channels.T, piece.rate)
        named.append([[face.label for face in update.faces] for update in updates if update.faces])
    assert named[0] == named[1] and sorted(named[1][-1]) == ["synthetic-1", "synthetic-2"]


def test_a_speaker_network_is_trained_on_the_gpu_and_used_on_either(tmp_path):
    for person in range(3):
        (folder := tmp_path / f"speech/{person}").mkdir(parents=True)
        write_media(folder / "a.flac", sound=voice(person, 10), audio_codec="flac")
    words = ["extractor.epochs=3", f"device={GPU}"]
    file = avreid.train_extractor("speaker-dnn", folder.parent, tmp_path / "net", overrides=words)
    same_rows(*(SpeakerDnn(Resources(None, d), str(file)).extract(voice()) for d in DEVICES))


def test_vggface_gives_the_same_rows(tmp_path):
    torch.manual_seed(0)
    torch.save(resnet50().state_dict(), tmp_path / "resnet.pth")
    faces = [Sighting(image, Detection(Box(130, 50, 60, 60), "face")) for image in pictures()[:3]]
    networks = (VggFace(Resources(tmp_path, d), "resnet.pth", "torchvision") for d in DEVICES)
    same_rows(*(network.extract(faces) for network in networks))


def test_lr_asd_gives_the_same_score(tmp_path):
    torch.manual_seed(0)
    weights = {f"model.{name}": weight for name, weight in LrAsdNetwork().state_dict().items()}
    torch.save(weights, tmp_path / "lips.model")
    times, crops = np.arange(25) / 25, np.random.default_rng(0).integers(0, 256, (25, 112**2))
    linkers = (LrAsdLinker(Resources(tmp_path, device), "lips.model") for device in DEVICES)
    same_rows(*(linker.score(voice(), FaceClip(times, list(crops)), times) for linker in linkers))
