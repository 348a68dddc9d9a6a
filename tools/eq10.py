import torch
from torch import Tensor

from avreid.plugin import Branch, LossMethod


class Eq10(LossMethod):
    """The paper's Eq. 10, with autograd."""

    def loss(self, own: Branch, other: Branch | None) -> Tensor | None:
        if other is None:
            return None
        label, rho = self.pseudo_label(own, other)
        self.log(f"{own.modality}_rho", rho)
        # Weight decay is the quick way to the gradient of the term (1 - rho) l2 |w|^2.
        own.optimizer.param_groups[0]["weight_decay"] = 2 * self.setup.settings.train.l2 * (1 - rho)
        logs = own.logits.log_softmax(1)
        return -((1 - rho) * logs[:, label] + rho * (own.frozen * logs).sum(1)).mean()

    def pseudo_label(self, own: Branch, other: Branch) -> tuple[Tensor, float]:
        confidence, label = other.posterior.max(0)
        trust = confidence if own.modality == "audio" else torch.sigmoid(30 * (confidence - 0.3))
        return label, 1 - trust.item()
