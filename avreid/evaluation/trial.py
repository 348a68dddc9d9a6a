"""One method through every order of one test stream."""

from collections.abc import Iterator
from dataclasses import dataclass

from avreid.adaptation.adapter import Adapter, Step
from avreid.adaptation.loop import run_loop
from avreid.adaptation.protocols import PseudoLabel, Setup
from avreid.evaluation.labelled_stream import LabelledStream
from avreid.evaluation.oracle import Oracle
from avreid.evaluation.recorder import Recorder
from avreid.modality import Pair

# Each stream may come to hold its own weights, about 50 MB, so only so many run in lockstep.
_STREAMS_AT_ONCE = 20
_ROWS_AT_ONCE = 91


@dataclass(frozen=True)
class Trial:
    stream: Recorder
    # The adapted models' answers to a further test stream, from which they did not learn.
    retest: Recorder | None


def lockstep_groups(test_stream: LabelledStream) -> Iterator[slice]:
    orders = test_stream.plan.shown.shape[1]
    rows = max(view.rows.shape[1] for view in test_stream.views)
    size = max(1, min(_STREAMS_AT_ONCE, _ROWS_AT_ONCE // rows))
    return (slice(start, min(start + size, orders)) for start in range(0, orders, size))


def run_trial(
    method: str, setup: Setup, test_stream: LabelledStream, retest: LabelledStream | None = None
) -> Trial:
    trial = Trial(Recorder(test_stream), Recorder(retest) if retest else None)
    for orders in lockstep_groups(test_stream):
        adapter = Adapter.build(method, setup, orders.stop - orders.start)
        if isinstance(adapter.method, Oracle):
            adapter.method.reveal(test_stream.truth[:, :, orders])
        trial.stream.begin(orders)
        run_loop(
            adapter.step, test_stream.observations(orders), trial.stream, setup.settings.device
        )
        if retest and trial.retest:
            trial.retest.begin(orders)
            for observation in retest.observations(orders):
                trial.retest(
                    Step(adapter.predict(observation), Pair(*map(PseudoLabel.none, observation)))
                )
    return trial
