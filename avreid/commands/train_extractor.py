"""The `train-extractor` verb."""

from itertools import groupby
from pathlib import Path

import numpy as np

from avreid._internal.progress import log, progress
from avreid._internal.storage import user_path
from avreid.config import Config, Overrides, Settings, load_settings
from avreid.data.augmentation import degrade_at_random
from avreid.data.discovery import find_recordings
from avreid.errors import DataError, PluginError, RunError
from avreid.features.audio.activity import prepare_speech
from avreid.features.probing import probe_segments, raise_faults
from avreid.features.weight_files import write_weights
from avreid.media.sound import Samples, read_sound
from avreid.runtime.devices import check_device
from avreid.runtime.outputs import StrPath
from avreid.runtime.parallel import without_spinning
from avreid.runtime.registry import find


@without_spinning()
def train_extractor(
    name: str,
    speech: StrPath,
    output: StrPath | None = None,
    *,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: bool = False,
) -> Path:
    """Train the audio extractor `name` on `speech`, which is laid out as any DATA is."""
    settings = load_settings(config, overrides)
    check_device(settings.device)
    path = user_path(output or f"{name}.safetensors").resolve()
    if path.is_dir() or (path.exists() and not overwrite):
        raise RunError(f"{path} already exists. Choose another -o, or add --overwrite for a file.")
    plugin = find("audio_features", name)
    if not (train := getattr(plugin.factory, "train", None)):
        raise PluginError(f"The {plugin} cannot be trained. ivector and speaker-dnn can.")
    clips, speakers = _training_clips(speech, settings)
    with plugin.blamed():
        weights = train(clips, speakers, settings)
    if weights is not None:
        write_weights(path, name, weights)
    return path


def _training_clips(speech: StrPath, settings: Settings) -> tuple[list[Samples], list[int]]:
    """Each segment with speech and its degraded copies, with their speakers' numbers."""
    segments, faults = probe_segments(
        find_recordings(speech, settings.data), settings, keep_tail=True
    )
    raise_faults(faults)
    rng = np.random.default_rng(settings.seed)
    clips, speakers = [], []
    numbers: dict[str, int] = {}
    with progress("Reading speech", len(segments)) as advance:
        for recording, group in groupby(segments, key=lambda segment: segment.recording):
            spans = [(segment.start, segment.end) for segment in group]
            for waveform in read_sound(recording.audio or recording.path, spans):
                advance(1)
                if (clean := prepare_speech(waveform)) is None:
                    continue
                copies = (degrade_at_random(clean, rng) for _ in range(settings.extractor.augment))
                for clip in (clean, *map(prepare_speech, copies)):
                    if clip is not None:
                        clips.append(clip)
                        speakers.append(numbers.setdefault(recording.person, len(numbers)))
    if not clips:
        raise DataError(f"No speech was found in {speech}.")
    log.info("Training on %d clips of %d speakers.", len(clips), len(numbers))
    return clips, speakers
