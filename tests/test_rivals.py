"""Each rival against its rule, written plainly for one modality and one stream."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from avreid.adaptation.adapter import Adapter
from avreid.adaptation.fusion import VarianceFusion
from tests.helpers import observe, synthetic_rows, synthetic_setup


@pytest.fixture(scope="module")
def setup():
    return synthetic_setup(overrides=["train.decay=1", "train.epochs=30"], dtype=torch.float64)


@pytest.fixture(scope="module")
def stream():
    rng = np.random.default_rng(0)
    return [synthetic_rows(rng.integers(4), rng, shift=0.3) for _ in range(25)]


def steps(setup, stream, method, **options):
    """Each segment's rows as tensors, with the method's prediction."""
    adapter = Adapter.build(method, setup, 1, options)
    for segment in stream:
        prediction = adapter.step(observe(setup, segment)).prediction
        yield [torch.from_numpy(rows).double() for rows in segment], prediction


def entropy(posteriors):
    return torch.distributions.Categorical(posteriors).entropy().mean()


class Affine:
    def __init__(self, model, rate=0.02):
        self.model, dim = model, len(model.centre)
        self.weights = torch.tensor(
            [[1.0] * dim, [0.0] * dim], dtype=torch.float64, requires_grad=True
        )
        self.original = self.weights.detach().clone()
        self.optimizer = torch.optim.Adam([self.weights], rate)

    def __call__(self, rows, weights=None):
        scale, shift = self.weights if weights is None else weights
        return self.model.logits(
            self.model.hidden(self.model.standardise(rows) * scale + shift)
        ).softmax(1)

    def step(self, loss):
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()


def test_prototype(setup, stream):
    enrolled = F.normalize(setup.enrolled.video.view.mean)
    means = enrolled.view(4, 3, -1).mean(1)
    for (_, rows), prediction in steps(setup, stream, "prototype", centre=False, temperature=0.5):
        cosines = F.cosine_similarity(rows.mean(0, keepdim=True), means)
        torch.testing.assert_close(prediction.video[0], (cosines / 0.5).softmax(0))


def test_tent(setup, stream):
    affine = Affine(setup.models.video)
    for (_, rows), prediction in steps(setup, stream, "tent", rate=0.02):
        torch.testing.assert_close(prediction.video[0], affine(rows).mean(0))
        affine.step(entropy(affine(rows)))


def test_eata(setup, stream):
    affine, margin, running, taken = Affine(setup.models.audio), 0.4 * math.log(4), None, 0
    squares = [
        torch.autograd.grad(affine(rows).max().log(), affine.weights)[0] ** 2
        for rows in setup.enrolled.audio.view.rows
    ]
    fisher = torch.stack(squares).mean(0)
    for (rows, _), prediction in steps(setup, stream, "eata", rate=0.02, similarity=0.6, pull=50):
        posterior = affine(rows)
        torch.testing.assert_close(prediction.audio, posterior)
        doubt, posterior = entropy(posterior), posterior.detach()
        if doubt < margin and (running is None or F.cosine_similarity(running, posterior) < 0.6):
            running = posterior if running is None else 0.9 * running + 0.1 * posterior
            pull = (fisher * (affine.weights - affine.original) ** 2).sum()
            affine.step(math.exp(margin - doubt.item()) * doubt + 50 * pull)
            taken += 1
    assert 2 < taken < len(stream)


@pytest.mark.parametrize(("method", "teacher"), [("t3a", 0), ("t3a-cross", 1)])
def test_t3a(setup, stream, method, teacher):
    model = setup.models.audio
    supports = [
        [(entropy(model.logits(row).softmax(0)), row / row.norm())]
        for row in model.linears[-1].weight
    ]
    for rows, prediction in steps(setup, stream, method, keep=3):
        hidden = model.hidden(model.standardise(rows[0]))[0]
        belief = setup.models[teacher](rows[teacher]).softmax(1).mean(0)
        supports[belief.argmax()].append((entropy(belief), hidden / hidden.norm()))
        kept = [surest(own, 3) for own in supports]
        prototypes = F.normalize(torch.stack([sum(vector for _, vector in own) for own in kept]))
        torch.testing.assert_close(prediction.audio[0], (prototypes @ hidden).softmax(0))


def surest(items, count):
    return sorted(items, key=lambda item: item[0])[:count]


@pytest.mark.parametrize("cross", [False, True])
def test_tda(setup, cross):
    model, rng = setup.models.audio, np.random.default_rng(0)
    noisy = [synthetic_rows(rng.integers(4), rng, shift=0.3, noise=2) for _ in range(50)]
    positive, negative = ([[] for _ in range(4)] for _ in range(2))
    options = {"cross": cross, "features": "hidden", "keep": 3, "alpha": 2, "beta": 5}
    for rows, prediction in steps(setup, noisy, "tda", **options):
        key = F.normalize(model.hidden(model.standardise(rows[0])))[0]
        belief = setup.models[cross](rows[cross]).softmax(1).mean(0)
        positive[belief.argmax()].append((entropy(belief), key))
        if 0.2 < entropy(belief) / math.log2(4) < 0.5:
            negative[belief.argmax()].append((entropy(belief), key, belief > 0.03))
        logits = model(rows[0])[0]
        for person in range(4):
            for _, cached in surest(positive[person], 3):
                logits[person] += 2 * math.exp(-5 * (1 - key @ cached))
            for _, cached, plausible in surest(negative[person], 2):
                logits[plausible] -= 0.117 * math.exp(key @ cached - 1)
        torch.testing.assert_close(prediction.audio[0], logits.softmax(0))
    assert max(map(len, negative)) > 2


def test_mm_tta(setup, stream):
    affines = [Affine(model) for model in setup.models]
    slow_weights, teachers = [affine.original.clone() for affine in affines], set()
    for rows, prediction in steps(setup, stream, "mm-tta", rate=0.02, momentum=0.8):
        fast = [affine(part).mean(0).detach() for affine, part in zip(affines, rows, strict=True)]
        slow = [a(part, w).mean(0) for a, part, w in zip(affines, rows, slow_weights, strict=True)]
        means = [(f + s) / 2 for f, s in zip(fast, slow, strict=True)]
        torch.testing.assert_close([prediction.audio[0], prediction.video[0]], means)
        gaps = [
            (f * (f / s).log() + s * (s / f).log()).sum() for f, s in zip(fast, slow, strict=True)
        ]
        teacher = min((0, 1), key=lambda index: (gaps[index], -means[index].max()))
        teachers.add(teacher)
        for affine, part, weights in zip(affines, rows, slow_weights, strict=True):
            affine.step(-affine(part)[:, means[teacher].argmax()].log().mean())
            weights.lerp_(affine.weights.detach(), 0.2)
    assert teachers == {0, 1}


@pytest.mark.parametrize(
    "method", ["prototype", "tent", "eata", "t3a", "t3a-cross", "tda", "mm-tta"]
)
def test_a_rival_fuses_with_its_own_weight(setup, stream, method):
    _, summed = next(steps(setup, stream, method, fusion="fixed", audio_weight=0.9))
    torch.testing.assert_close(summed.fused, 0.9 * summed.audio + 0.1 * summed.video)
    _, multiplied = next(steps(setup, stream, method, fusion="product", audio_weight=0.25))
    expected = F.normalize(multiplied.audio**0.5 * multiplied.video**1.5, p=1)
    torch.testing.assert_close(multiplied.fused, expected)
    _, unweighted = next(steps(setup, stream, method, fusion="variance"))
    torch.testing.assert_close(unweighted.fused, VarianceFusion()(*unweighted.posteriors))
