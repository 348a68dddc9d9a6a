"""Identification against false alarms, with some people left out of enrolment."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from sklearn.metrics import roc_curve
from torch import Tensor

from avreid.adaptation.adapter import Adapter
from avreid.adaptation.open_set.gate import GatedAdapter
from avreid.adaptation.open_set.scorer import Scorer
from avreid.adaptation.protocols import NOBODY, Observation, Setup
from avreid.evaluation.labelled_stream import STRANGER, LabelledStream
from avreid.evaluation.metrics import Record
from avreid.evaluation.trial import lockstep_groups
from avreid.features.calibration import Calibration
from avreid.modality import Pair
from avreid.runtime.parallel import stop_if_cancelled

FALSE_ALARMS = (1, 2, 5, 10, 20, 50)
COSINE = "frozen cosine"
_MOST_DRAWS = 3

# The best guess, its score and whom it names, each (streams,).
Answer = tuple[Tensor, Tensor, Tensor]


def stranger_draws(people: Sequence[str], share: float, seed: int) -> list[set[str]]:
    """Up to three sets of people to leave out, none in two sets. At least three stay enrolled."""
    size = min(round(share * len(people)), len(people) - 3)
    if size < 1:
        return []
    order = np.random.default_rng(seed).permutation(len(people)).tolist()
    draws = range(min(_MOST_DRAWS, len(people) // size))
    return [{people[i] for i in order[draw * size : (draw + 1) * size]} for draw in draws]


def open_set_records(
    setup: Setup,
    calibrations: Pair[Calibration | None],
    test_stream: LabelledStream,
    tests: Sequence[str],
) -> Iterator[Record]:
    """For `identify`'s method and for frozen cosine scoring, in each test condition.

    `named` and `rejected` are at the default threshold. `named_at_N` is at the threshold that
    hindsight shows to give N% of false alarms.
    """
    method = setup.settings.identify.method
    truth = test_stream.truth[2]
    conditions = np.array([segment.condition for segment in test_stream.segments])[
        test_stream.plan.shown
    ]
    gated = partial(_gated, Scorer(setup, calibrations))
    for name, build in ((method, gated), (COSINE, _frozen_cosine)):
        candidate, score, person = _answers(build, setup, test_stream)
        for test in tests:
            known, strangers = (
                (conditions == test) & kind for kind in (truth != STRANGER, truth == STRANGER)
            )
            if not known.any() or not strangers.any():
                continue
            record: Record = {"test": test, "method": name, "named": np.nan, "rejected": np.nan}
            if name != COSINE:
                record["named"] = 100 * np.mean(person[known] == truth[known])
                record["rejected"] = 100 * np.mean(person[strangers] == NOBODY)
            right = known & (candidate == truth)
            rates = _hit_rates(score[right], score[strangers]) * right.sum() / known.sum()
            yield record | {
                f"named_at_{level}": rate for level, rate in zip(FALSE_ALARMS, rates, strict=True)
            }


def _hit_rates(right: NDArray[np.float64], strangers: NDArray[np.float64]) -> NDArray[np.float64]:
    if not len(right):
        return np.zeros(len(FALSE_ALARMS))
    kinds = np.repeat([1, 0], [len(right), len(strangers)])
    alarms, hits, _ = roc_curve(kinds, np.concatenate([right, strangers]), drop_intermediate=False)
    return np.array([100 * hits[alarms <= level / 100].max() for level in FALSE_ALARMS])


def _answers(
    build: Callable[[Setup, int], Callable[[Observation], Answer]],
    setup: Setup,
    test_stream: LabelledStream,
) -> NDArray[np.float64]:
    """(3, steps, orders)"""
    groups = []
    for orders in lockstep_groups(test_stream):
        answer, steps = build(setup, orders.stop - orders.start), []
        for observation in test_stream.observations(orders):
            stop_if_cancelled()
            steps.append(answer(observation))
        groups.append([torch.stack(column).cpu().numpy() for column in zip(*steps, strict=True)])
    return np.nan_to_num(
        np.concatenate(groups, axis=2, dtype=np.float64), neginf=-1e30, posinf=1e30
    )


def _gated(scorer: Scorer, setup: Setup, streams: int) -> Callable[[Observation], Answer]:
    gated = GatedAdapter(Adapter.build(setup.settings.identify.method, setup, streams), scorer)

    def answer(observation: Observation) -> Answer:
        _, decision = gated.step(observation)
        return decision.candidate, decision.score, decision.person

    return answer


def _frozen_cosine(setup: Setup, streams: int) -> Callable[[Observation], Answer]:
    """The two modalities' cosines to each person's mean enrolment vector, added up."""
    means = [
        F.normalize(
            setup.zeros(setup.people, e.view.mean.shape[1]).index_add_(
                0, e.labels, F.normalize(e.view.mean)
            )
        )
        for e in setup.enrolled
    ]

    def answer(observation: Observation) -> Answer:
        audio, video = (
            F.normalize(view.mean) @ mean.T for view, mean in zip(observation, means, strict=True)
        )
        score, candidate = (audio + video).max(1)
        return candidate, score, candidate

    return answer
