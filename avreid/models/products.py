"""The matrix products that evaluation spends its time in.

torch's default, MKL, runs at half of oneDNN's speed on AMD processors.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

# For a smaller matrix, changing the rows' layout costs more than it saves.
_FEWEST_WEIGHTS = 2**16
# With fewer rows, or several matrices, reading them is the work, which a batched call does best.
_FEWEST_ROWS = 4


def project(rows: Tensor, matrix: Tensor) -> Tensor:
    """`rows` (..., inputs) through a fixed, contiguous `matrix` (outputs, inputs)."""
    if not _suits_onednn(rows, matrix):
        return F.linear(rows, matrix)
    product = F.linear(rows.reshape(-1, matrix.shape[1]).to_mkldnn(), matrix).to_dense()
    return product.view(*rows.shape[:-1], -1)


def project_each(rows: Tensor, matrices: Tensor) -> Tensor:
    """Each stream's `rows` (streams, n, inputs) through its matrix (streams, outputs, inputs)."""
    return project(rows, matrices[0]) if _is_one_block(rows, matrices) else rows @ matrices.mT


def project_each_back(rows: Tensor, matrices: Tensor) -> Tensor:
    """As `project_each`, from (streams, n, outputs) to (streams, n, inputs)."""
    if not _is_one_block(rows, matrices):
        return rows @ matrices
    product: Tensor = torch.ops.aten.mkldnn_linear_backward_input(
        (rows.shape[1], matrices.shape[2]), rows[0].to_mkldnn(), matrices[0]
    )
    return product.to_dense()[None]


def _is_one_block(rows: Tensor, matrices: Tensor) -> bool:
    return len(rows) == 1 and rows.shape[1] >= _FEWEST_ROWS and _suits_onednn(rows, matrices[0])


def _suits_onednn(rows: Tensor, matrix: Tensor) -> bool:
    worthwhile = rows.numel() > 0 and matrix.numel() >= _FEWEST_WEIGHTS
    supported = rows.is_cpu and rows.dtype == torch.float32 and not matrix.requires_grad
    return worthwhile and supported and torch.backends.mkldnn.is_available()
