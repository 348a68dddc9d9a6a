"""The two models behind an i-vector, and their training by expectation-maximisation."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from avreid._internal.progress import progress
from avreid.errors import DataError

_FRAME_BLOCK = 50_000
_UTTERANCE_BLOCK = 256
_VARIANCE_FLOOR = 0.01


@dataclass
class Mixture:
    """Diagonal Gaussians: weights (gaussians,), means and variances (gaussians, features)."""

    weights: Tensor
    means: Tensor
    variances: Tensor

    def log_joint(self, frames: Tensor) -> Tensor:
        """(frames, features) to log p(frame, gaussian), (frames, gaussians)."""
        precisions = self.variances.reciprocal()
        offsets = (self.means.square() * precisions + (2 * math.pi * self.variances).log()).sum(1)
        distances = frames.square() @ precisions.T - 2 * frames @ (self.means * precisions).T
        return self.weights.log() - (distances + offsets) / 2

    def statistics(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Counts (gaussians,), and centred, whitened sums (gaussians, features)."""
        shares = self.log_joint(frames).softmax(1)
        counts = shares.sum(0)
        return counts, (shares.T @ frames - counts[:, None] * self.means) * self.variances.rsqrt()


class Subspace:
    """The total-variability matrix, (gaussians, features, dimensions), in whitened units."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix
        self._squares = (matrix.mT @ matrix).flatten(1)

    def infer(self, counts: Tensor, sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For a batch of statistics: the i-vectors (batch, dimensions), the Cholesky factors of
        their precisions, and the log-likelihoods (batch,) up to a constant."""
        size = self.matrix.shape[2]
        precision = (counts @ self._squares).view(-1, size, size) + torch.eye(
            size, dtype=counts.dtype
        )
        projected = sums.flatten(1) @ self.matrix.flatten(0, 1)
        factor = torch.linalg.cholesky(precision)
        ivectors = torch.cholesky_solve(projected[..., None], factor)[..., 0]
        likelihood = (projected * ivectors).sum(1) / 2 - factor.diagonal(dim1=1, dim2=2).log().sum(
            1
        )
        return ivectors, factor, likelihood


def train_mixture(
    frames: Tensor, gaussians: int, iterations: int, generator: torch.Generator
) -> tuple[Mixture, list[float]]:
    """A mixture for frames (frames, features), and the mean log-likelihood before each update."""
    if len(frames) < 10 * gaussians:
        raise DataError(f"{len(frames)} frames of speech are too few for {gaussians} Gaussians.")
    overall = frames.var(0)
    seeds = torch.randperm(len(frames), generator=generator)[:gaussians]
    mixture = Mixture(
        frames.new_full((gaussians,), 1 / gaussians), frames[seeds], overall.repeat(gaussians, 1)
    )
    history = []
    with progress("Training the mixture", iterations) as advance:
        for _ in range(iterations):
            counts = frames.new_full((gaussians, 1), 1e-10)
            sums, squares = torch.zeros_like(mixture.means), torch.zeros_like(mixture.means)
            likelihood = 0.0
            for block in frames.split(_FRAME_BLOCK):
                joint = mixture.log_joint(block)
                likelihood += joint.logsumexp(1).sum().item()
                shares = joint.softmax(1).T
                counts += shares.sum(1, keepdim=True)
                sums += shares @ block
                squares += shares @ block.square()
            means = sums / counts
            variances = (squares / counts - means.square()).maximum(_VARIANCE_FLOOR * overall)
            mixture = Mixture(counts[:, 0] / counts.sum(), means, variances)
            history.append(likelihood / len(frames))
            advance(1)
    return mixture, history


def train_subspace(
    counts: Tensor, sums: Tensor, dimensions: int, iterations: int, generator: torch.Generator
) -> tuple[Subspace, list[float]]:
    """A subspace for counts (utterances, gaussians) and sums (utterances, gaussians, features),
    and the mean log-likelihood before each update."""
    shape = (*sums.shape[1:], dimensions)
    subspace = Subspace(0.02 * torch.randn(shape, generator=generator, dtype=sums.dtype))
    identity = torch.eye(dimensions, dtype=sums.dtype)
    history = []
    with progress("Training the subspace", iterations) as advance:
        for _ in range(iterations):
            weighted = 1e-6 * identity.repeat(shape[0], 1, 1)
            crossed, prior = sums.new_zeros(shape), torch.zeros_like(identity)
            likelihood = 0.0
            for count, total in zip(
                counts.split(_UTTERANCE_BLOCK), sums.split(_UTTERANCE_BLOCK), strict=True
            ):
                ivectors, factor, fit = subspace.infer(count, total)
                moments = torch.cholesky_inverse(factor) + ivectors[:, :, None] * ivectors[:, None]
                weighted += (count.T @ moments.flatten(1)).view_as(weighted)
                crossed += (total.flatten(1).T @ ivectors).view(shape)
                prior += moments.sum(0)
                likelihood += fit.sum().item()
            matrix = torch.linalg.solve(weighted, crossed.mT).mT
            # Folding the i-vectors' spread into the matrix (minimum divergence) speeds EM up.
            subspace = Subspace(matrix @ torch.linalg.cholesky(prior / len(counts)))
            history.append(likelihood / len(counts))
            advance(1)
    return subspace, history
