"""LR-ASD's picture encoder runs in two dimensions, and its weights file is for three."""

import pytest
import torch
import torch.nn.functional as F

from avreid.conversation.linkers.lr_asd_network import LrAsdNetwork, load_network
from avreid.errors import ModelError

STATISTICS = ("running_mean", "running_var", "weight", "bias")


def published_weights():
    """Random ones, with the shapes of the authors' file."""
    torch.manual_seed(0)
    weights = {}
    for name, weight in LrAsdNetwork().state_dict().items():
        if name.endswith(STATISTICS) and "_norm_" in name:
            weight = torch.rand_like(weight) + (0.5 if name.endswith(("var", "weight")) else -0.5)
        elif name.startswith("visual") and weight.ndim == 4:
            weight = weight.unsqueeze(2 if ".s_" in name else 4)
        weights[f"model.{name}"] = weight
    return weights


@pytest.mark.parametrize("frames", [1, 7])
def test_a_block_gives_what_3d_convolutions_give(tmp_path, frames):
    torch.save(weights := published_weights(), tmp_path / "lips.model")
    pictures = torch.randn(frames, 32, 6, 9)
    expected, block = pictures.transpose(0, 1)[None], "model.visualEncoder.block2"
    for axis, number in ("s1", "s2", "t1", "t2"):
        expected = F.conv3d(expected, weights[f"{block}.{axis}_{number}.weight"], padding="same")
        norm = (weights[f"{block}.{axis}_norm_{number}.{name}"] for name in STATISTICS)
        expected = F.batch_norm(expected, *norm, eps=1e-3).relu()
    got = load_network(tmp_path / "lips.model").visualEncoder["block2"](pictures)
    assert expected.any()
    torch.testing.assert_close(got, expected[0].transpose(0, 1))


def test_another_networks_weights_are_refused(tmp_path):
    other = {"model.visualEncoder.block1.t_1.weight": torch.ones(32, 32, 3, 1, 1)}
    torch.save(published_weights() | other, tmp_path / "lips.model")
    with pytest.raises(ModelError, match="does not hold LR-ASD's weights"):
        load_network(tmp_path / "lips.model")
