"""One method through every order of one exam."""

from collections.abc import Iterator
from dataclasses import dataclass

from avreid.adaptation.adapter import Adapter, Step
from avreid.adaptation.loop import run_loop
from avreid.adaptation.protocols import Lesson, Setup
from avreid.evaluation.exam import Exam
from avreid.evaluation.oracle import oracle_adapter
from avreid.evaluation.recorder import Recorder
from avreid.modality import Pair
from avreid.registry import ORACLE

# Each stream may come to hold its own weights, about 50 MB, so only so many run in lockstep.
_STREAMS_AT_ONCE = 20
_ROWS_AT_ONCE = 91


@dataclass(frozen=True)
class Trial:
    stream: Recorder
    # The adapted models' answers to a further exam, from which they did not learn.
    retest: Recorder | None


def lockstep_groups(exam: Exam) -> Iterator[slice]:
    orders = exam.plan.shown.shape[1]
    rows = max(view.rows.shape[1] for view in exam.views)
    size = max(1, min(_STREAMS_AT_ONCE, _ROWS_AT_ONCE // rows))
    return (slice(start, min(start + size, orders)) for start in range(0, orders, size))


def run_trial(method: str, setup: Setup, exam: Exam, retest: Exam | None = None) -> Trial:
    trial = Trial(Recorder(exam), Recorder(retest) if retest else None)
    for orders in lockstep_groups(exam):
        if method == ORACLE:
            adapter = oracle_adapter(setup, exam.truth[:, :, orders])
        else:
            adapter = Adapter.build(method, setup, orders.stop - orders.start)
        trial.stream.begin(orders)
        run_loop(adapter.step, exam.observations(orders), trial.stream, setup.settings.device)
        if retest and trial.retest:
            trial.retest.begin(orders)
            for observation in retest.observations(orders):
                trial.retest(
                    Step(adapter.predict(observation), Pair(*map(Lesson.none, observation)))
                )
    return trial
