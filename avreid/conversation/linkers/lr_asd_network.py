"""The layers of LR-ASD (Liao et al., IJCV 2025), under the names that its weights file uses."""

from pathlib import Path
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from avreid.errors import ModelError

_WIDTHS = ((1, 32), (32, 64), (64, 128))
_EPSILON = 1e-3


class _Block(nn.ModuleDict):
    """Two convolutions within a frame, then two over time, each with a norm and a ReLU.

    The paper's visual ones are 3-d, with kernels of size 1 along the other axes. Here they are 2-d,
    because on one thread torch has only a slow routine for those over time.
    """

    def __init__(self, inputs: int, outputs: int, *, visual: bool) -> None:
        super().__init__()
        self._visual = visual
        widths = iter([inputs, outputs // 2, outputs, outputs, outputs])
        before = next(widths)
        for axis in ("s" if visual else "m", "t"):
            for number, k in ((1, 5), (2, 3)):
                kernel = {"s": (k, k), "m": (k, 1), "t": (k, 1) if visual else (1, k)}[axis]
                stride = 2 if visual and before == 1 else 1
                after, padding = next(widths), (kernel[0] // 2, kernel[1] // 2)
                self[f"{axis}_{number}"] = nn.Conv2d(
                    before, after, kernel, stride, padding, bias=False
                )
                self[f"{axis}_norm_{number}"] = nn.BatchNorm2d(after, _EPSILON)
                before = after

    def forward(self, maps: Tensor) -> Tensor:
        """Pictures (frames, channels, height, width), or sound (1, channels, cepstra, frames)."""
        maps = self._through(maps, "s" if self._visual else "m")
        if not self._visual:
            return self._through(maps, "t")
        # (1, channels, frames, pixels), in the same memory.
        over_time = maps.movedim(1, -1).flatten(1, 2)[None].movedim(-1, 1)
        over_time = self._through(over_time, "t")
        return over_time[0].transpose(0, 1).unflatten(2, maps.shape[2:])

    def fold_norms(self) -> None:
        """Into the convolutions, once trained weights are loaded."""
        for name, norm in list(self.items()):
            if isinstance(norm, nn.BatchNorm2d):
                before = name.replace("_norm", "")
                self[before] = fuse_conv_bn_eval(cast(nn.Conv2d, self[before]), norm)
                self[name] = nn.Identity()

    def _through(self, maps: Tensor, axis: str) -> Tensor:
        for number in (1, 2):
            maps = self[f"{axis}_{number}"](maps.to(memory_format=torch.channels_last))
            maps = self[f"{axis}_norm_{number}"](maps).relu_()
        return maps


class _Gate(nn.Module):
    """Joins two sequences (frames, width), and scales each channel by a learned gate."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = nn.Conv1d(width, width, 1, bias=False)
        self.bn = nn.BatchNorm1d(width, _EPSILON)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        joined = torch.cat([first, second], 1)
        return joined * torch.sigmoid(self.bn(self.attention(joined.T[None])))[0].T


def _encoder(*, visual: bool) -> nn.ModuleDict:
    return nn.ModuleDict(
        {f"block{n}": _Block(*widths, visual=visual) for n, widths in enumerate(_WIDTHS, 1)}
    )


class LrAsdNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.visualEncoder, self.audioEncoder = _encoder(visual=True), _encoder(visual=False)
        self.fusion = _Gate(256)
        recurrent = {name: nn.GRU(256, 64) for name in ("gru_forward", "gru_backward")}
        self.detector = nn.ModuleDict({**recurrent, "attention": _Gate(128)})
        self.FC = nn.Linear(128, 2)

    def forward(self, cepstra: Tensor, crops: Tensor) -> Tensor:
        """MFCCs (4 frames, 13) and grey crops (frames, 112, 112) to scores (frames,)."""
        sound, picture = cepstra.T[None, None], ((crops / 255 - 0.4161) / 0.1688)[:, None]
        for number, name in enumerate(self.audioEncoder):
            if number:
                sound = F.max_pool2d(sound, (1, 3), (1, 2), (0, 1))
                picture = F.max_pool2d(picture, 3, 2, 1)
            sound = self.audioEncoder[name](sound)
            picture = self.visualEncoder[name](picture)
        fused = self.fusion(sound[0].mean(1).T, picture.amax((2, 3)))
        onward = self.detector["gru_forward"](fused)[0]
        backward = self.detector["gru_backward"](fused.flip(0))[0].flip(0)
        scores: Tensor = self.FC(self.detector["attention"](onward, backward))[:, 1]
        return scores


def load_network(path: Path) -> LrAsdNetwork:
    with torch.device("meta"):
        network = LrAsdNetwork()
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
        # lossV is a second head, used only in training.
        weights = {k.partition(".")[2]: v for k, v in stored.items() if not k.startswith("lossV.")}
        own = network.state_dict()
        flat = {k: v.reshape_as(own[k]) for k, v in weights.items() if v.ndim == 5}
        network.load_state_dict(weights | flat, assign=True)
    except Exception as error:  # A damaged pickle can raise almost anything.
        raise ModelError(f"{path} does not hold LR-ASD's weights: {str(error)[:300]}") from error
    for block in list(network.eval().modules()):
        if isinstance(block, _Block):
            block.fold_norms()
    return network
