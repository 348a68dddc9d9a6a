"""Ways to fuse two posteriors that need no state."""

import torch
from torch import Tensor

from avreid.errors import SettingsError


def runner_up_variance(posterior: Tensor) -> Tensor:
    """1 / xi of Eq. 7: the sample variance of all scores but the top one, (streams,)."""
    people = posterior.shape[1]
    # Masking, not subtracting the top from the total, which would round small scores away.
    rest = torch.ones_like(posterior).scatter_(1, posterior.argmax(1, keepdim=True), 0)
    mean = (rest * posterior).sum(1, keepdim=True) / max(1, people - 1)
    return (rest * (posterior - mean)).square().sum(1) / max(1, people - 2)


class VarianceFusion:
    """The paper's Eqs. 5 to 7: more weight where the runner-up scores vary less."""

    def __call__(self, audio: Tensor, video: Tensor) -> Tensor:
        return torch.lerp(video, audio, self.gamma(audio, video)[:, None])

    @staticmethod
    def gamma(audio: Tensor, video: Tensor) -> Tensor:
        """The weight on audio, (streams,). It is 0.5 where Eq. 7 is undefined for both."""
        # Eq. 6 with the reciprocals multiplied out, so that a variance of zero is harmless.
        for_audio, for_video = runner_up_variance(video), runner_up_variance(audio)
        total = for_audio + for_video
        return torch.where(total > 0, for_audio / total, 0.5)


class FixedFusion:
    """The sum rule with a fixed weight on audio."""

    def __init__(self, audio_weight: float = 0.5) -> None:
        self._weight = _checked(audio_weight)

    def __call__(self, audio: Tensor, video: Tensor) -> Tensor:
        return torch.lerp(video, audio, self._weight)


class ProductFusion:
    """The product rule: at an even weight, the two modalities as independent evidence."""

    def __init__(self, audio_weight: float = 0.5) -> None:
        self._weight = _checked(audio_weight)

    def __call__(self, audio: Tensor, video: Tensor) -> Tensor:
        audio, video = (posterior.clamp(min=1e-30).log() for posterior in (audio, video))
        return (2 * torch.lerp(video, audio, self._weight)).softmax(1)


def _checked(audio_weight: float) -> float:
    if not 0 <= audio_weight <= 1:
        raise SettingsError(f"audio_weight must be from 0 to 1; got {audio_weight}.")
    return audio_weight
