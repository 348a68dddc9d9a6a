"""Training the speaker DNN to name the speaker of every frame."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from lightning import LightningModule, Trainer
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from avreid.config import Settings
from avreid.errors import DataError
from avreid.features.audio.speaker_network import EMBEDDING, frame_network, log_power_spectrum
from avreid.media.sound import Samples
from avreid.runtime.trainers import ProgressCallback, quiet_lightning, trainer_options

_CROP_FRAMES = 100
_CROPS_PER_CLIP = 2
_BATCH = 32
_SILENT_FRAME = -100


class Crops(Dataset[tuple[Tensor, Tensor]]):
    """Random stretches: spectra (257, frames), and each frame's speaker (frames,)."""

    def __init__(self, clips: Sequence[Samples], speakers: Sequence[int]) -> None:
        self._clips = []
        for clip, speaker in zip(clips, speakers, strict=True):
            spectrum, speech = log_power_spectrum(clip)
            self._clips.append((spectrum.half(), torch.where(speech, speaker, _SILENT_FRAME)))

    def __len__(self) -> int:
        return _CROPS_PER_CLIP * len(self._clips)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        spectrum, labels = self._clips[index % len(self._clips)]
        frames = (torch.randint(len(labels), ()) + torch.arange(_CROP_FRAMES)) % len(labels)
        return spectrum[:, frames].float(), labels[frames]


class SpeakerClassifier(LightningModule):
    def __init__(self, speakers: int) -> None:
        super().__init__()
        self.network = frame_network()
        self.head = nn.Conv1d(EMBEDDING, speakers, 1)

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        spectra, labels = batch
        loss = F.cross_entropy(
            self.head(self.network(spectra)), labels, ignore_index=_SILENT_FRAME, reduction="sum"
        )
        return loss / (labels != _SILENT_FRAME).sum().clamp(min=1)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = torch.optim.AdamW(self.parameters(), weight_decay=0.05)
        steps = max(10, int(self.trainer.estimated_stepping_batches))
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, 3e-3, total_steps=steps, pct_start=0.15
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


@quiet_lightning()
def train_network(
    clips: Sequence[Samples], speakers: Sequence[int], settings: Settings
) -> dict[str, Tensor] | None:
    """The frame network's weights. Of several processes, only the first gets them."""
    if len(set(speakers)) < 2:
        raise DataError("speaker-dnn learns to tell speakers apart, so it needs at least two.")
    options = settings.extractor
    common = trainer_options(settings.device)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        module = SpeakerClassifier(max(speakers) + 1)
        if options.devices > 1:
            common["devices"] = options.devices
        trainer = Trainer(
            **common,
            strategy=options.strategy,
            max_epochs=options.epochs,
            logger=False,
            callbacks=[ProgressCallback("Training the speaker DNN")],
        )
        trainer.fit(module, DataLoader(Crops(clips, speakers), _BATCH, shuffle=True))
    weights = {
        name: w.half() if w.dim() > 1 else w for name, w in module.network.state_dict().items()
    }
    return weights if trainer.is_global_zero else None
