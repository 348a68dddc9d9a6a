import os
from pathlib import Path

import numpy as np
import pytest

from avreid import AvreidError, testing
from avreid.config import load_settings
from avreid.features.pipelines import AudioPipeline, VideoPipeline
from avreid.media.pictures import read_frames
from avreid.media.sound import read_sound

SHARED = Path(os.environ.get("AVREID_SHARED", ""))
real_models = pytest.mark.skipif(not SHARED.name, reason="AVREID_SHARED is not set")


@real_models
def test_detr_finds_a_person_seen_from_behind_and_nobody_in_an_empty_room():
    pipeline = VideoPipeline(load_settings(None, ["video.detector=transformers"]))
    empty, occupied = read_frames(SHARED / "media/walking-no-sound.mp4", [1.0, 30.0])
    nobody, [person] = pipeline.detector.instance.detect([empty, occupied])
    assert nobody == []
    height, width, _ = occupied.image.shape
    assert person.box.height > 0.8 * height
    assert 0.5 < person.box.centre[0] / width < 0.7
    assert pipeline.rows([occupied]).shape == (1, 63)
    assert len(pipeline.detector.description["models"]) == 1


@real_models
def test_whisper_conforms_and_tells_speakers_apart():
    testing.check_audio_extractor("transformers")
    pipeline = AudioPipeline(load_settings(None, ["audio.features=transformers"]))
    files = sorted(SHARED.glob("speech/*/*.opus"))[:10]
    rows = np.array([[pipeline.rows(s)[0] for s in read_sound(f, [(0, 3), (3, 6)])] for f in files])
    distances = np.linalg.norm(rows[:, None, 0] - rows[None, :, 1], axis=2)
    # A speech recogniser is a weak judge of speakers, but chance would give 0.5.
    others = distances[~np.eye(len(files), dtype=bool)].reshape(len(files), -1)
    assert np.mean(distances.diagonal()[:, None] < others) > 0.75


def test_a_folder_without_safetensors_is_refused(tmp_path):
    (tmp_path / "pytorch_model.bin").write_bytes(b"a pickle could run code")
    with pytest.raises(AvreidError, match="no safetensors"):
        testing.check_detector("transformers", model=str(tmp_path))
