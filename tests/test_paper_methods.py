"""The paper's equations, against worked values and plain autograd."""

from copy import deepcopy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from avreid.adaptation import fusion, rho
from avreid.adaptation.adapter import Adapter
from avreid.adaptation.parts import neutral_fill
from avreid.adaptation.protocols import RhoInput
from avreid.features.protocols import absent
from avreid.modality import Pair
from avreid.models.products import project, project_each, project_each_back
from tests.helpers import observe, synthetic_rows, synthetic_setup

RATE, L2 = 0.05, 0.01


def autograd_step(method, models, frozen, segment):
    """Eq. 10 as printed. Returns the posteriors from before the step."""
    rows = [torch.from_numpy(part).double() for part in segment]
    logs = [model(part).log_softmax(1) for model, part in zip(models, rows, strict=True)]
    posteriors = [log.detach().exp().mean(0) for log in logs]
    trusts = posteriors[1].max(), torch.sigmoid(30 * (posteriors[0].max() - 0.3))
    for own, (model, log) in enumerate(zip(models, logs, strict=True)):
        label = posteriors[own if method == "intra" else 1 - own].argmax()
        weight = 1 - trusts[own] if method == "kld" else 0
        supervised = -log[:, label].mean() + L2 * sum(
            layer.weight.square().sum() for layer in model.linears
        )
        loss = (1 - weight) * supervised + weight * F.cross_entropy(
            log, frozen[own](rows[own]).softmax(1)
        )
        loss.backward()
        torch.optim.SGD(model.parameters(), RATE).step()
        model.zero_grad()
    return posteriors


@pytest.mark.parametrize("method", ["kld", "cross", "intra"])
def test_steps_equal_autograd_before_and_after_folding(method):
    setup = synthetic_setup(overrides=[f"adapt.rate={RATE}", f"train.l2={L2}"], dtype=torch.float64)
    rng = np.random.default_rng(0)
    adapter = Adapter.build(method, setup, 2)
    oracles = [[deepcopy(model).requires_grad_() for model in setup.models] for _ in range(2)]
    for _ in range(30):
        segments = [synthetic_rows(rng.integers(4), rng, shift=1.0) for _ in oracles]
        prediction = adapter.step(observe(setup, *segments)).prediction
        for stream, (models, segment) in enumerate(zip(oracles, segments, strict=True)):
            expected = autograd_step(method, models, setup.models, segment)
            for got, wanted in zip(prediction.posteriors, expected, strict=True):
                torch.testing.assert_close(got[stream], wanted, atol=1e-11, rtol=0)
    assert "video.1.own" in adapter.state_dict()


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


@pytest.mark.parametrize(("streams", "count"), [(1, 1), (1, 12), (2, 12)])
def test_the_fast_products_equal_the_plain_ones(streams, count):
    generator = torch.Generator().manual_seed(0)
    matrices, inputs, errors = (
        torch.randn(streams, *shape, generator=generator) / 10
        for shape in ((256, 300), (count, 300), (count, 256))
    )
    torch.testing.assert_close(project_each(inputs, matrices), inputs @ matrices.mT)
    torch.testing.assert_close(project_each_back(errors, matrices), errors @ matrices)
