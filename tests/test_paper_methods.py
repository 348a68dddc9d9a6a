"""The paper's equations, against worked values and plain autograd."""

from copy import deepcopy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from avreid.adaptation import fusion
from avreid.adaptation.adapter import Adapter
from avreid.adaptation.methods.paper import rho
from avreid.adaptation.parts import neutral_fill
from avreid.adaptation.protocols import RhoInput
from avreid.features.protocols import absent
from avreid.modality import Pair
from avreid.models.products import add_product, multiply, project
from tests.helpers import observe, synthetic_rows, synthetic_setup
from tools.eq10 import Eq10

RATE, L2 = 0.05, 0.01


class Cross(Eq10):
    def pseudo_label(self, own, other):
        return other.posterior.argmax(), 0.0


class Intra(Eq10):
    def pseudo_label(self, own, other):
        return own.posterior.argmax(), 0.0


@pytest.mark.parametrize(("method", "plain"), [("kld", Eq10), ("cross", Cross), ("intra", Intra)])
def test_steps_equal_autograd_before_and_after_folding(method, plain):
    setup = synthetic_setup(overrides=[f"adapt.rate={RATE}", f"train.l2={L2}"], dtype=torch.float64)
    rng = np.random.default_rng(0)
    adapter, reference = (Adapter.build(m, setup, 2) for m in (method, plain))
    for _ in range(30):
        segments = [synthetic_rows(rng.integers(4), rng, shift=1.0) for _ in range(2)]
        got, wanted = (a.step(observe(setup, *segments)).prediction for a in (adapter, reference))
        torch.testing.assert_close(got.posteriors, wanted.posteriors, atol=1e-11, rtol=0)
    assert "video.1.own" in adapter.state_dict()


def test_the_reference_descends_eq_10_as_printed():
    setup = synthetic_setup(overrides=[f"adapt.rate={RATE}", f"train.l2={L2}"], dtype=torch.float64)
    segment = synthetic_rows(0, np.random.default_rng(0), shift=1.0)
    adapter, model = Adapter.build(Eq10, setup, 1), deepcopy(setup.models.audio).requires_grad_()
    trust, label = adapter.step(observe(setup, segment)).prediction.video.max(1)
    logits = model(torch.from_numpy(segment.audio).double())
    penalty = L2 * sum(layer.weight.square().sum() for layer in model.linears)
    held_back = F.cross_entropy(logits, logits.detach().softmax(1))
    (trust * (F.cross_entropy(logits, label) + penalty) + (1 - trust) * held_back).backward()
    for name, weight in model.named_parameters():
        stepped = adapter.state_dict()[f"0.audio.{name}"]
        torch.testing.assert_close(stepped, weight - RATE * weight.grad, atol=1e-12, rtol=0)


def test_the_fast_product_equals_the_plain_one_with_its_gradient():
    rows, matrix = torch.randn(3, 5, 300, requires_grad=True), torch.randn(400, 300)
    results = [
        (y := f(rows, matrix), *torch.autograd.grad(y.tanh().sum(), rows))
        for f in (project, F.linear)
    ]
    torch.testing.assert_close(*results, atol=2e-3, rtol=1e-3)


def test_eq_7_worked_example():
    audio, video = torch.tensor([[0.6, 0.2, 0.15, 0.05]]), torch.tensor([[0.1, 0.5, 0.3, 0.1]])
    assert 1 / fusion.runner_up_variance(audio).item() == pytest.approx(171.43, abs=0.01)
    assert 1 / fusion.runner_up_variance(video).item() == pytest.approx(75, abs=0.01)
    torch.testing.assert_close(
        fusion.VarianceFusion()(audio, video), 0.69565 * audio + 0.30435 * video
    )


def test_rho_worked_values():
    teacher = torch.tensor([[top] + [(1 - top) / 9] * 9 for top in (0.2, 0.3, 0.5)])

    def values(rule, modality):
        return rule(RhoInput(modality, teacher, teacher, teacher)).tolist()

    assert values(rho.PaperRho(), "video") == pytest.approx([0.9526, 0.5, 0.0025], abs=1e-4)
    assert values(rho.PaperLiteralRho(), "video") == pytest.approx([0.0474, 0.5, 0.9975], abs=1e-4)
    assert (
        values(rho.PaperRho(), "audio")
        == values(rho.SlidesRho(), "video")
        == pytest.approx([0.8, 0.7, 0.5])
    )
    assert values(rho.SlidesLiteralRho(), "video") == pytest.approx([0.2, 0.3, 0.5])


@st.composite
def posterior_pairs(draw):
    logits = st.lists(
        st.sampled_from([0.0, 1.0, -200.0]) | st.floats(-50, 50),
        min_size=(n := draw(st.integers(2, 6))),
        max_size=n,
    )
    return [torch.tensor([draw(logits)]).softmax(1) for _ in range(2)]


@given(
    posterior_pairs(),
    st.sampled_from([fusion.VarianceFusion, fusion.FixedFusion, fusion.ProductFusion]),
)
def test_fusion_is_a_symmetric_posterior_even_where_eq_7_is_undefined(pair, rule):
    fused = rule()(*pair)
    assert fused.sum().item() == pytest.approx(1, abs=1e-5)
    assert fused.min() >= 0
    torch.testing.assert_close(fused, rule()(*reversed(pair)))


@given(
    posterior_pairs(),
    st.sampled_from([rho.PaperRho, rho.SlidesRho]),
    st.sampled_from(["audio", "video"]),
)
def test_a_surer_teacher_never_raises_rho(pair, rule, modality):
    teachers = torch.cat(sorted(pair, key=torch.max))
    unsure, sure = rule()(RhoInput(modality, teachers, teachers, teachers))
    assert 0 <= sure <= unsure <= 1


def test_an_absent_modality_neither_votes_nor_teaches_nor_learns():
    setup = synthetic_setup()
    adapter = Adapter.build("kld", setup, 2)
    whole = synthetic_rows(1, np.random.default_rng(0))
    before = adapter.predict(observe(setup, whole, whole))
    step = adapter.step(observe(setup, Pair(absent(), whole.video), Pair(absent(), absent())))
    assert not step.prediction.audio.any()
    assert torch.equal(step.prediction.fused, step.prediction.video)
    assert all((pseudo_label.label == -1).all() for pseudo_label in step.pseudo_labels)
    assert torch.equal(adapter.predict(observe(setup, whole, whole)).fused, before.fused)


def test_a_modality_says_nothing_about_people_it_never_met():
    filled = neutral_fill(
        torch.tensor([[0.9, 0.1, 0.0, 0.0]]), torch.tensor([True, True, False, False])
    )
    assert filled[0].tolist() == pytest.approx([0.45, 0.05, 0.25, 0.25])


@pytest.mark.parametrize(("streams", "count"), [(1, 1), (2, 12), (2, 0)])
def test_the_fast_products_equal_the_plain_ones(streams, count):
    generator = torch.Generator().manual_seed(0)
    matrices, inputs, errors = (
        torch.randn(streams, *shape, generator=generator) / 10
        for shape in ((600, 1000), (count, 1000), (count, 600))
    )
    torch.testing.assert_close(multiply(inputs, matrices.mT), inputs @ matrices.mT)
    torch.testing.assert_close(multiply(errors, matrices[0]), errors @ matrices[0])
    expected = matrices + errors.mT @ inputs
    add_product(matrices, errors.mT, inputs)
    torch.testing.assert_close(matrices, expected)


def test_single_precision_follows_autograd_whatever_the_segments_lengths():
    setup, rng = synthetic_setup(overrides=[f"adapt.rate={RATE}"]), np.random.default_rng(0)
    adapter, reference = (Adapter.build(m, setup, 1) for m in ("kld", Eq10))
    # Single rows first, so that the list is already past the limit for longer segments.
    for rows in [1] * 8 + [4, 1] * 10:
        audio, video = synthetic_rows(rng.integers(4), rng, shift=1.0)
        observation = observe(setup, Pair(audio, video[:rows]))
        got, wanted = (a.step(observation).prediction for a in (adapter, reference))
        torch.testing.assert_close(got.posteriors, wanted.posteriors, atol=1e-5, rtol=0)


def test_segments_scored_together_get_the_answers_they_get_alone():
    setup, rng = synthetic_setup(overrides=[f"adapt.rate={RATE}"]), np.random.default_rng(0)
    adapter = Adapter.build("kld", setup, 2)
    segments = [synthetic_rows(person % 4, rng, shift=1.0) for person in range(12)]
    segments[3] = Pair(absent(), segments[3].video)
    observations = [observe(setup, *segments[n : n + 2]) for n in range(0, 12, 2)]
    for observation in observations:
        adapter.step(observation)
    for observation, got in zip(observations, adapter.predict_all(observations), strict=True):
        wanted = adapter.predict(observation)
        torch.testing.assert_close((*got.posteriors, got.fused), (*wanted.posteriors, wanted.fused))
