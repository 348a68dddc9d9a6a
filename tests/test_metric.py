"""`memory`'s whitening, on synthetic segments of several rows."""

import numpy as np
import pytest
import torch

from avreid.adaptation.adapter import Adapter
from avreid.adaptation.methods.memory.metric import WithinClassMetric
from avreid.adaptation.reliability.space import NormalisedSpace
from avreid.modality import Pair
from tests.helpers import observe
from tests.world import PEOPLE, World, same_state

SHUFFLED = np.random.default_rng(0).permutation(np.repeat(range(PEOPLE), 10))
ALL = slice(None)


def flickering(world, person, rng):
    """A scrambled picture under a light that swings, within segments and more between them."""
    audio, video = world.segment(person, video="scrambled")
    light = np.random.default_rng(1).normal(size=(3, video.shape[1]))
    swings = 1.5 * rng.normal(size=(1, 3)) + 0.7 * rng.normal(size=(len(video), 3))
    return Pair(audio, (video + swings @ light).astype("float32"))


def metric_of(world):
    return WithinClassMetric.of(
        NormalisedSpace(world.setup, "video"), world.setup.enrolled.video.view
    )


@pytest.mark.parametrize("dim", [64, 300])
def test_it_agrees_with_a_plain_mahalanobis_distance(dim):
    # 18 segments of 5 rows vary along fewer axes than are kept, so the wide case is exact too.
    world = World(dims=(8, dim), frames=5, dtype=torch.float64)
    space, view = NormalisedSpace(world.setup, "video"), world.setup.enrolled.video.view
    scatter = sum(torch.cov(rows.T / space.scale, correction=0) for rows in view.rows)
    ridge = 0.03 * scatter.trace() / min(dim, 18 * 5)
    inverse = (scatter + ridge * torch.eye(dim).double()).inverse()
    points = space.embed(view)
    gaps = points[:, None] - points
    spread = (space.means @ inverse * space.means).sum(1).mean()
    metric = metric_of(world)
    metric.reset(1)
    torch.testing.assert_close(
        metric.similarity(points[None], ALL)[0],
        (-(gaps @ inverse * gaps).sum(2) / (4 * spread)).exp(),
    )


def test_it_learns_to_look_past_a_new_kind_of_variation():
    world, rng = World(frames=8), np.random.default_rng(0)
    stream = [observe(world.setup, flickering(world, person, rng)) for person in SHUFFLED]

    def accuracy(whiten):
        adapter = Adapter.build("memory", world.setup, 1, {"whiten": whiten})
        answers = [int(adapter.step(o).prediction.video.argmax()) for o in stream]
        return np.mean(answers == SHUFFLED)

    assert accuracy(True) > max(0.8, accuracy(False) + 0.1)


def test_rows_that_do_not_vary_give_no_metric_and_teach_none():
    assert metric_of(World()) is None
    world = World(frames=4)
    metric = metric_of(world)
    metric.reset(3)
    before, moving = metric.state_dict(), world.segment(0)
    still = Pair(moving.audio, moving.video[:1].repeat(4, 0))
    metric.observe(observe(world.setup, still, moving, moving).video, torch.tensor([1, 0, 1]) > 0)
    changed = (metric.state_dict()["scatter"] != before["scatter"]).flatten(1).any(1)
    assert changed.tolist() == [False, False, True]


def test_resuming_keeps_what_it_has_learned():
    world, rng = World(frames=4), np.random.default_rng(0)
    stream = [observe(world.setup, flickering(world, person, rng)) for person in SHUFFLED[:20]]
    first, second = (Adapter.build("memory", world.setup, 1, {"capacity": 8}) for _ in range(2))
    for observation in stream[:12]:
        first.step(observation)
    second.load_state_dict(first.state_dict())
    for observation in stream[12:]:
        expected = first.step(observation).prediction.video
        assert torch.equal(expected, second.step(observation).prediction.video)
    assert same_state(first.state_dict(), second.state_dict())
