"""A researcher's own methods and variants, and results in a notebook."""

import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import avreid
from avreid import testing
from avreid.adaptation.adapter import Adapter
from avreid.config import load_settings
from avreid.errors import AvreidError, PluginError
from avreid.features.protocols import absent
from avreid.plugin import Base, LossMethod, Pair, each
from avreid.reports.results_charts import featured, method_colours
from avreid.runs.run import open_run
from avreid.runtime.variants import checked_variants
from tests.helpers import PRECOMPUTED, observe, synthetic_rows, synthetic_setup
from tools.eq10 import Eq10

LABELS = ["base", "kld", "kld:rho=1", "Eq10:rate=0.05", "kld:rho=paper,rate=0.05", "tent"]


@pytest.fixture(scope="module")
def results(feature_run):
    methods = [*LABELS[:3], partial(Eq10, rate=0.05), "kld: rho=paper, rate=0.05", "tent:"]
    words = ["report.posteriors=true", "report.baseline=kld", "adapt.rate=0.2"]
    return avreid.adapt_test(feature_run, test="away", methods=methods, overrides=words)


def test_variants_run_side_by_side_under_their_labels(results):
    assert results.summary["method"].tolist() == LABELS
    with np.load(results.folder / "posteriors.npz") as saved:
        video = {label: saved[f"home>away/{label}/video"] for label in LABELS}
        people = saved["home>away/people"]
    assert video["kld:rho=1"] == pytest.approx(video["base"], abs=1e-5)
    assert video["Eq10:rate=0.05"] == pytest.approx(video["kld:rho=paper,rate=0.05"], abs=1e-4)
    assert video["kld"] != pytest.approx(video["Eq10:rate=0.05"], abs=0.01)
    predictions = pd.read_csv(results.folder / "predictions.csv", index_col="method")
    assert (
        people[video["kld"].argmax(2)].ravel().tolist() == predictions.loc["kld", "video"].tolist()
    )
    page = (results.folder / "report.html").read_text(encoding="utf-8")
    assert "Eq10:rate=0.05" in page and "of 20 test segments" in page


def test_a_methods_scalars_reach_the_curves(results):
    curves = results.tables["curves"].set_index("method")
    own = curves.loc["Eq10:rate=0.05", "method/audio_rho"].to_numpy()
    assert own == pytest.approx(curves.loc["kld:rho=paper,rate=0.05", "audio_rho"], abs=1e-4)
    assert curves.loc["base", "method/audio_loss"].isna().all()


def test_gains_can_be_against_any_method(results):
    for baseline, compared in (("kld", results), ("tent", results.against("tent"))):
        summary = compared.summary.set_index("method")
        expected = (summary["fused"] - summary.loc[baseline, "fused"]).drop(baseline)
        assert summary["gain"].dropna().tolist() == pytest.approx(expected.tolist())
        assert f"gain over {baseline}" in compared._repr_html_()


def test_the_common_fusion_is_the_method_under_adapt_fusion(feature_run):
    methods = ["base", "base:fusion=fixed,audio_weight=0"]
    table = avreid.adapt_test(feature_run, test="away", methods=methods).summary
    assert table["fused"][0] != table["fused"][1]
    assert table["fused_common"].tolist() == [table["fused"][0]] * 2


def test_results_display_and_can_be_kept(results, tmp_path):
    assert len(repr(results)) < 800 and "kld:rho=1" in repr(results)
    chart = results.plot("accuracy-over-time")
    assert chart._repr_html_().startswith('<img src="data:image/svg')
    lines = [line.get_color() for line in chart.figure.axes[0].lines]
    assert lines == list(method_colours(LABELS).values()) and len(set(lines)) == len(LABELS)
    assert (results.save(tmp_path / "kept") / "report.html").exists()


def test_a_crowded_chart_keeps_the_users_own_methods():
    colours = method_colours([*load_settings().benchmark.methods, "kld:rho=slides", "Mine"])
    assert {"base", "memory", "kld:rho=slides", "Mine"} <= set(featured(colours))
    assert len(set(colours.values())) == len(colours)


@given(st.lists(st.sampled_from(["base", "kld:rho=0.5", "tda:keep=2,cross=true"]), min_size=1))
def test_labels_survive_a_list_in_the_settings(labels):
    for text in (",".join(labels), f"[{', '.join(labels)}]"):
        settings = load_settings(None, [f"adapt.methods={text}"])
        variants = checked_variants(settings.adapt.methods, settings)
        assert [variant.label for variant in variants] == list(dict.fromkeys(labels))


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ("kld:rh=slides", "no setting rh. Did you mean rho"),
        ("kld:slides", "Expected key=value"),
        ("kld:rate=-1", "rate=-1"),
        ("kld:rate=0.1,rate=0.2", "twice"),
        ("kld:fusion=sum", "Unknown fusion plugin sum"),
        ("kld:rho=slide", "Did you mean slides"),
        (object(), "not an instance"),
        (["kld", type("kld", (Base,), {})], "Two different methods"),
    ],
)
def test_a_bad_method_is_refused_before_any_work(methods, message):
    with pytest.raises(AvreidError, match=message):
        checked_variants(methods, load_settings())


class Averaged(LossMethod):
    """Keeps state of every kind: Adam's moments and a tensor of its own."""

    def __init__(self, setup):
        super().__init__(setup)
        self.prior = setup.zeros(setup.people)

    def optimizer(self, model):
        return torch.optim.Adam(model.linears[-1].parameters(), 0.01)

    def loss(self, own, other):
        self.prior = self.prior.lerp(own.posterior, 0.5)
        return -(own.logits.softmax(1) * (own.posterior - self.prior)).sum()


@pytest.mark.parametrize("method", [Eq10, Averaged])
def test_a_loss_method_conforms(method):
    testing.check_method(method)


def test_a_saved_state_belongs_to_its_variant(feature_run, tmp_path):
    run = shutil.copytree(feature_run, tmp_path / "run")
    for method in (Eq10, "kld:rho=slides"):
        recogniser = avreid.load(run, method=method, overrides=["identify.false_alarm=1"])
        recogniser.step_features(synthetic_rows(0, np.random.default_rng(0)))
        recogniser.save()
        assert avreid.load(run, method=method, overrides=["identify.false_alarm=1"]).steps == 1
    assert avreid.load(run, method="kld", overrides=["identify.false_alarm=1"]).steps == 0


def test_mistakes_are_put_down_to_the_method_and_backward_works():
    class Unmasked(Base):
        def predict(self, observation):
            rows = each(lambda m: self.setup.models.of(m)(observation.of(m).mean).softmax(1))
            return self.fusion(observation, rows)

        def update(self, observation, prediction, may_learn):
            (weight.square()).backward()
            return super().update(observation, prediction, may_learn)

    class Logits(Base):
        def predict(self, observation):
            return self.fusion(observation, each(lambda m: 3 * observation.of(m).frozen))

    setup, weight = synthetic_setup(), torch.tensor(1.0, requires_grad=True)
    whole = synthetic_rows(0, np.random.default_rng(0))
    with torch.no_grad():
        step = Adapter.build(Unmasked, setup, 1).step(observe(setup, Pair(absent(), whole.video)))
    assert not step.prediction.audio.any() and weight.grad == 2
    with pytest.raises(PluginError, match=r"plugin Logits .* audio posteriors must"):
        Adapter.build(Logits, setup, 1).step(observe(setup, whole))


def test_python_gets_short_reprs_and_errors_that_name_its_arguments(feature_data, feature_run):
    with pytest.raises(AvreidError, match="Choose one with `enrol=`") as caught:
        avreid.fit(feature_data, overrides=PRECOMPUTED)
    assert caught.value.for_command_line.endswith("Choose one with --enrol.")
    with pytest.raises(AvreidError, match="another `output=`, or add `overwrite=True`"):
        avreid.fit(feature_data, feature_run)
    assert str(AvreidError("a/--test -o.mp4")) == "a/--test -o.mp4"
    assert repr(open_run(feature_run)) == f"<Run of 4 people in {feature_run}>"
