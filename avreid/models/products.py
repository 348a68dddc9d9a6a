"""The matrix product that evaluation spends its time in."""

import torch
import torch.nn.functional as F
from torch import Tensor

# For a smaller matrix, changing the rows' layout costs more than it saves.
_FEWEST_WEIGHTS = 2**16


def project(rows: Tensor, matrix: Tensor) -> Tensor:
    """`rows` (..., inputs) through a fixed, contiguous `matrix` (outputs, inputs)."""
    worthwhile = rows.numel() and matrix.numel() >= _FEWEST_WEIGHTS
    supported = rows.is_cpu and rows.dtype == torch.float32 and not matrix.requires_grad
    if not (worthwhile and supported and torch.backends.mkldnn.is_available()):
        return F.linear(rows, matrix)
    # torch's default, MKL, runs at half of oneDNN's speed on AMD processors.
    product = F.linear(rows.reshape(-1, matrix.shape[1]).to_mkldnn(), matrix).to_dense()
    return product.view(*rows.shape[:-1], -1)
