"""The matrix products that evaluation spends its time in.

On the CPU they go through NumPy. torch's library, MKL, takes up to twice as long on AMD
processors, above all for a few rows against a large matrix.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# A block of this many values stays in the processor's cache between being made and being added.
_BLOCK = 2**19


def multiply(left: Tensor, right: Tensor) -> Tensor:
    """`left` (streams, rows, n) times `right`, which is (streams, n, m) or one (n, m) for all.

    No gradient flows through it.
    """
    if not _suits_numpy(left, right):
        return left.detach() @ right.detach()
    # NumPy would read a shared matrix once for each stream.
    rows = left.flatten(end_dim=-2) if right.ndim == 2 else left
    product = torch.from_numpy(rows.detach().numpy() @ right.detach().numpy())
    return product.view(*left.shape[:-1], right.shape[-1])


def add_product(matrices: Tensor, left: Tensor, right: Tensor) -> None:
    """Add `left` (streams, m, n) times `right` (streams, n, k) to `matrices` (streams, m, k)."""
    if not _suits_numpy(left, right) or matrices.numel() <= _BLOCK:
        matrices.baddbmm_(left, right)
        return
    size = max(1, _BLOCK // matrices.shape[2])
    for matrix, rows, columns in zip(matrices, left, right, strict=True):
        for block, part in zip(matrix.split(size), rows.split(size), strict=True):
            block.add_(multiply(part, columns))


def project(rows: Tensor, matrix: Tensor) -> Tensor:
    """`rows` (..., inputs) through `matrix` (outputs, inputs), with gradients."""
    if matrix.requires_grad or rows.ndim < 2 or not _suits_numpy(rows, matrix):
        return F.linear(rows, matrix)
    product: Tensor = _ThroughFixed.apply(rows, matrix)
    return product


class _ThroughFixed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, matrix: Tensor) -> Tensor:
        context.matrix = matrix
        return multiply(rows, matrix.T)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return project(gradient, context.matrix.T), None


def _suits_numpy(left: Tensor, right: Tensor) -> bool:
    return left.is_cpu and left.dtype == right.dtype == torch.float32
