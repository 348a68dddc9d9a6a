"""Calibrations and open-set scores, on synthetic embeddings."""

import math
from statistics import NormalDist

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from avreid.adaptation.open_set.normalisation import (
    ScoreNormaliser,
    estimate_calibration,
    threshold,
)
from avreid.adaptation.open_set.scorer import Scorer
from avreid.config import load_settings
from avreid.errors import SettingsError
from avreid.features.store import FeatureStore
from avreid.plugin import Calibration

DIM = 128


class People:
    """Everyone shares a direction of length `common`, and each of two groups one of `group`."""

    def __init__(self, common, group=0.0):
        self._generator = torch.Generator().manual_seed(0)
        groups = self._random(2)[torch.arange(400) % 2]
        self._means = self._random(400) + group * groups + common * torch.eye(DIM)[0]

    def embed(self, people):
        return self._means[people] + 0.4 * self._random(len(people))

    def calibration(self):
        return estimate_calibration(self.embed(torch.arange(400)), torch.arange(400))

    def rates(self, size, calibration):
        """The shares of the enrolled and of strangers who are named, over twenty draws."""
        named, false_alarms = [], []
        for _ in range(20):
            order = torch.randperm(400, generator=self._generator)
            labels = torch.arange(size).repeat(3)
            normaliser = ScoreNormaliser(self.embed(order[labels]), labels, size, calibration)
            scores = normaliser(self.embed(order))
            passes = scores > threshold(0.03, size)
            named.append(passes.diagonal().float().mean())
            false_alarms.append(passes[size:].any(1).float().mean())
        return torch.stack(named).mean(), torch.stack(false_alarms).mean()

    def _random(self, count):
        return F.normalize(torch.randn(count, DIM, generator=self._generator))


@pytest.mark.parametrize("size", [1, 2, 3, 10, 30])
@pytest.mark.parametrize("common", [0, 1, 2.5])
def test_the_rate_is_kept_wherever_the_cosines_lie(common, size):
    people = People(common)
    named, false_alarms = people.rates(size, people.calibration())
    assert named > 0.95 and false_alarms < 0.04


@pytest.mark.parametrize("size", [2, 3, 7])
def test_the_cohort_rejects_look_alikes_whom_the_calibration_passes(size):
    calibration, look_alikes = People(1).calibration(), People(2, group=0.5)
    assert calibration.standard_score(look_alikes.calibration().impostor_mean) > 4
    named, false_alarms = look_alikes.rates(size, calibration)
    assert named > 0.9 and false_alarms < 0.08


def in_company(people, size, calibration, shift=0.0):
    """The shares of the enrolled and of strangers who are named: alone, and in fours."""
    labels, rates = torch.arange(size).repeat(3), []
    for first in range(0, 390, 10):
        enrolment = people.embed(first + labels)
        normaliser = ScoreNormaliser(enrolment, labels, size, calibration)
        # The recording's conditions make everyone look more like the last of the enrolled.
        group = people.embed(first + torch.tensor([0, 7, 8, 9])) + shift * enrolment[-1]
        passes = [normaliser(*given) > threshold(0.03, size) for given in ([group], [group] * 2)]
        rates.append([[own[0, 0], own[1:].any(1).float().mean()] for own in passes])
    return torch.tensor(rates).mean(0)


def test_the_company_rejects_look_alikes_of_the_only_one_enrolled():
    alone, together = in_company(People(2), 1, People(1).calibration())
    assert alone[1] > 0.5
    assert together[0] > 0.95 and together[1] < 0.05


def test_the_company_shows_whom_the_conditions_favour():
    alone, together = in_company(People(2), 3, People(1).calibration(), shift=0.6)
    assert together[0] > alone[0] + 0.3 and together[1] < alone[1] / 2


@pytest.mark.parametrize("size", [1, 2, 10])
def test_a_picture_of_somebody_beside_them_does_not_hide_them(size):
    people, labels = People(1), torch.arange(size).repeat(3)
    normaliser = ScoreNormaliser(people.embed(labels), labels, size, people.calibration())
    twice = people.embed(torch.tensor([0, 0]))
    assert (normaliser(twice, twice)[:, 0] > threshold(0.03, size)).all()


def test_more_enrolment_does_not_raise_an_impostors_score():
    people = People(2.5)
    labels = torch.cat([torch.arange(20), torch.arange(10).repeat(19)])
    normaliser = ScoreNormaliser(people.embed(labels), labels, 20, people.calibration())
    much, little = normaliser(people.embed(torch.arange(20, 400))).mean(0).view(2, 10).mean(1)
    assert abs(much - little) < 0.4


@given(
    labels=st.lists(st.integers(0, 4), max_size=9),
    scale=st.floats(1e-3, 1e3),
    deviation=st.floats(1e-4, 0.9),
    identical=st.booleans(),
)
def test_scores_are_finite_for_the_enrolled_whatever_the_scale(labels, scale, deviation, identical):
    people, labels = People(1), torch.tensor(labels, dtype=torch.long)
    enrolment = torch.ones(len(labels), DIM) if identical else people.embed(labels)
    tests = torch.cat([people.embed(torch.arange(3)), enrolment[:1], torch.zeros(1, DIM)])
    normaliser = ScoreNormaliser(enrolment, labels, 5, Calibration(0.4, deviation))
    scores, enrolled = normaliser(tests), torch.isin(torch.arange(5), labels)
    assert scores[:-1, enrolled].isfinite().all()
    assert scores[:, ~enrolled].isneginf().all() and scores[-1].isneginf().all()
    assert torch.equal(normaliser(tests, tests).isfinite(), scores.isfinite())
    assert torch.equal(normaliser(tests, torch.zeros_like(tests)), scores)
    assert torch.allclose(normaliser(scale * tests[:1]), scores[:1], atol=1e-4 / deviation)


def test_the_threshold_allows_for_the_number_of_people():
    assert threshold(0.05, 1) == pytest.approx(1.645, abs=1e-3)
    assert NormalDist().cdf(threshold(0.05, 1000)) ** 1000 == pytest.approx(0.95)


def test_two_modalities_add_up_and_an_absent_one_costs_nothing():
    voice, face = torch.tensor([[2, -math.inf, -3, -math.inf], [2, 2, 6, -math.inf]])
    both, face_only, outvoted, neither = Scorer.combine(voice, face).tolist()
    assert both > 2.5 and face_only == 2 and outvoted > 5 and neither == -math.inf


def test_a_calibration_can_be_set_and_leaves_cached_features_valid():
    plain, calibrated = (
        FeatureStore(load_settings(None, words)) for words in ([], ["video.calibration=[0.5,0.1]"])
    )
    assert plain.calibrations == (None, None)
    assert calibrated.calibrations == (None, Calibration(0.5, 0.1))
    assert calibrated.descriptions == plain.descriptions


@pytest.mark.parametrize("value", ["[0.5,0]", "[2,0.1]", "0.5", "[0.1,0.2,0.3]"])
def test_an_impossible_calibration_is_refused(value):
    with pytest.raises(SettingsError, match=r"audio\.calibration"):
        load_settings(None, [f"audio.calibration={value}"])


def test_known_model_files_are_recognised_by_their_content(shared, tmp_path):
    (tmp_path / "renamed.onnx").write_bytes((shared / "models/speaker-campplus.onnx").read_bytes())
    words = {
        "models.dir": shared / "models",
        "options.audio_features.speaker-onnx.file": tmp_path / "renamed.onnx",
    }
    assert all(FeatureStore(load_settings("configs/local-onnx.yaml", words)).calibrations)
