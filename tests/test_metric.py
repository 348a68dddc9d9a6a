"""`memory`'s whitening, on synthetic segments of several rows."""

import numpy as np
import pytest
import torch

from avreid.adaptation.adapter import Adapter
from avreid.adaptation.methods.memory.metric import WithinClassMetric
from avreid.adaptation.methods.memory.prior import EnrolmentPrior
from avreid.modality import Pair
from tests.helpers import observe
from tests.world import PEOPLE, World, same_state

SHUFFLED = np.random.default_rng(0).permutation(np.repeat(range(PEOPLE), 10))


def flickering(world, person, rng):
    """A scrambled picture under a light that swings, within segments and more between them."""
    audio, video = world.segment(person, video="scrambled")
    light = np.random.default_rng(1).normal(size=(3, video.shape[1]))
    swings = 1.5 * rng.normal(size=(1, 3)) + 0.7 * rng.normal(size=(len(video), 3))
    return Pair(audio, (video + swings @ light).astype("float32"))


def metric_of(world, streams=1):
    prior = EnrolmentPrior(world.setup, "video")
    metric = WithinClassMetric(prior, world.setup.enrolled.video.view)
    metric.reset(streams)
    return prior, metric


@pytest.mark.parametrize("dim", [64, 300])
def test_it_agrees_with_a_plain_mahalanobis_distance(dim):
    # 18 segments of 5 rows vary along fewer axes than are kept, so the wide case is exact too.
    world = World(dims=(8, dim), frames=5, dtype=torch.float64)
    (prior, metric), view = metric_of(world), world.setup.enrolled.video.view
    rows = view.rows / prior.space.scale
    within_segments = torch.stack([torch.cov(segment.T, correction=0) for segment in rows]).mean(0)
    between = sum(2 * torch.cov(person.T) for person in rows.mean(1).split(3))
    inverse = (between + 40 * 4 * within_segments + torch.eye(dim)).inverse()
    points = prior.space.embed(view)
    [whitened] = metric.whitening()(points[None])
    expected = (points @ inverse * points).sum(1)
    torch.testing.assert_close(whitened[0].square().sum(1), expected, rtol=2e-3, atol=0)


def test_it_learns_to_look_past_a_new_kind_of_variation():
    world, rng = World(frames=8), np.random.default_rng(0)
    stream = [observe(world.setup, flickering(world, person, rng)) for person in SHUFFLED]

    def accuracy(whiten):
        adapter = Adapter.build("memory", world.setup, 1, {"whiten": whiten})
        answers = [int(adapter.step(o).prediction.video.argmax()) for o in stream]
        return np.mean(answers == SHUFFLED)

    assert accuracy(True) > max(0.8, accuracy(False) + 0.1)


def test_rows_that_do_not_vary_teach_nothing():
    world = World(frames=4)
    _, metric = metric_of(world, 3)
    before, moving = metric.state_dict(), world.segment(0)
    still = Pair(moving.audio, moving.video[:1].repeat(4, 0))
    metric.observe(observe(world.setup, still, moving, moving).video, torch.tensor([1, 0, 1]) > 0)
    changed = (metric.state_dict()["scatter"] != before["scatter"]).flatten(1).any(1)
    assert changed.tolist() == [False, False, True]


@pytest.mark.parametrize("dim", [120, 300])
def test_a_scatter_that_the_first_release_kept_along_96_axes_is_migrated(dim):
    world = World(dims=(8, dim), frames=5)
    (prior, metric), view = metric_of(world), world.setup.enrolled.video.view
    deviations = prior.space.deviations(view).flatten(0, 1)
    along = deviations @ torch.linalg.svd(deviations, full_matrices=False)[2][:96].T
    old = {
        "metric.video.scatter": (along.T @ along / 18)[None],
        "metric.video.count": torch.ones(1),
    }
    for name in ("written", "groups", "people"):
        old[f"reliability.slots.{name}"] = torch.zeros(1, 128, dtype=torch.long)
    for modality, width in (("audio", 8), ("video", dim)):
        old[f"reliability.{modality}.point"] = torch.zeros(1, 128, width)
        old[f"reliability.{modality}.kept"] = torch.zeros(1, 128)
    new = Adapter.build("memory", world.setup, 1).method.upgrade_state(old, None)
    torch.testing.assert_close(new["metric.video.scatter"], metric.state_dict()["scatter"])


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
