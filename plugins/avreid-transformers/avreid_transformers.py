"""Hugging Face detection and speech models as avreid plugins."""

import math
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download

from avreid.plugin import SAMPLE_RATE, Box, Detection, Frame, ModelError, Resources, Rows, Samples

# transformers imports lazily and patches torch while it loads; neither is thread-safe.
_LOADING = threading.Lock()


class _HubModel:
    """Only safetensors weights are read, and no code that comes with a model is run."""

    version = 1

    def __init__(self, resources: Resources, model: str, revision: str | None) -> None:
        self._name, self._device = model, resources.device
        folder = (resources.models_dir or Path()) / model
        if not folder.is_dir():
            try:
                folder = Path(
                    snapshot_download(
                        model, revision=revision, allow_patterns=["*.json", "model*.safetensors"]
                    )
                )
            except Exception as error:  # The hub client's errors share no base class.
                raise ModelError(
                    f"Could not get {model} from huggingface.co ({error.__cause__ or error}). "
                    "Give a model that exists, or a folder that holds one."
                ) from error
        weights = sorted(folder.glob("model*.safetensors"))
        if not weights:
            raise ModelError(f"{model} has no safetensors weights.")
        for file in weights:
            resources.model_file(file.absolute())
        self._folder = folder

    def _load(self, processor: str, model: str) -> tuple[Any, Any]:
        with _LOADING:
            import transformers

            transformers.logging.set_verbosity_error()
            transformers.logging.disable_progress_bar()
            safely = {"trust_remote_code": False}
            return (
                getattr(transformers, processor).from_pretrained(self._folder, **safely),
                getattr(transformers, model)
                .from_pretrained(self._folder, use_safetensors=True, **safely)
                .to(self._device)
                .eval(),
            )


class PersonDetector(_HubModel):
    """Whole people, from any Hugging Face object-detection model."""

    def __init__(
        self,
        resources: Resources,
        model: str = "facebook/detr-resnet-50",
        revision: str | None = None,
        label: str = "person",
        threshold: float = 0.8,
    ) -> None:
        super().__init__(resources, model, revision)
        self._label, self._threshold = label, threshold

    def detect(self, frames: Sequence[Frame]) -> list[list[Detection]]:
        # One at a time: padding a batch to one size would change the boxes.
        return [self._people(frame) for frame in frames]

    @torch.no_grad()
    def _people(self, frame: Frame) -> list[Detection]:
        processor, network = self._model
        inputs = processor(
            images=frame.image, input_data_format="channels_last", return_tensors="pt"
        )
        [found] = processor.post_process_object_detection(
            network(**inputs.to(self._device)),
            threshold=self._threshold,
            target_sizes=[frame.image.shape[:2]],
        )
        hits = zip(*(found[key].tolist() for key in ("labels", "scores", "boxes")), strict=True)
        return [
            Detection(Box(left, top, right - left, bottom - top), "body", score)
            for label, score, (left, top, right, bottom) in hits
            if network.config.id2label[label] == self._label and right > left and bottom > top
        ]

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        processor, network = self._load("AutoImageProcessor", "AutoModelForObjectDetection")
        if self._label not in network.config.id2label.values():
            raise ModelError(
                f"{self._name} has no class called {self._label}. Set the label option."
            )
        return processor, network


class SpeechModel(_HubModel):
    """The mean and deviation over time of one layer of a Hugging Face speech model."""

    def __init__(
        self,
        resources: Resources,
        model: str = "openai/whisper-tiny",
        revision: str | None = None,
        layer: int = 0,
    ) -> None:
        """Early layers keep most about the speaker; late ones are about the words."""
        super().__init__(resources, model, revision)
        self._layer = layer

    @torch.no_grad()
    def extract(self, waveform: Samples) -> Rows:
        processor, network = self._model
        encoder = network.get_encoder() if network.config.is_encoder_decoder else network
        # Whisper pads or cuts its input to a fixed window.
        window = getattr(processor, "n_samples", None)
        frames = []
        for start in range(0, len(waveform), window or len(waveform)):
            piece = waveform[start : start + (window or len(waveform))]
            inputs = processor(piece, sampling_rate=SAMPLE_RATE, return_tensors="pt").to(
                self._device
            )
            layers = encoder(**inputs, output_hidden_states=True).hidden_states
            if not -len(layers) <= self._layer < len(layers):
                raise ModelError(
                    f"{self._name} has layers 0 to {len(layers) - 1}, not {self._layer}."
                )
            [hidden] = layers[self._layer]
            frames.append(hidden[: math.ceil(len(hidden) * len(piece) / (window or len(piece)))])
        deviation, mean = torch.std_mean(torch.cat(frames).float(), dim=0)
        return torch.cat([mean, deviation])[None].cpu().numpy()

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        return self._load("AutoFeatureExtractor", "AutoModel")
