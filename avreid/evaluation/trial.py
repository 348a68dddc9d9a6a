"""One method through every order of one test stream."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from itertools import islice

from avreid.adaptation.adapter import Adapter, Step
from avreid.adaptation.loop import AdaptationModule
from avreid.adaptation.protocols import PseudoLabel, Setup
from avreid.errors import SettingsError
from avreid.evaluation.labelled_stream import LabelledStream
from avreid.evaluation.oracle import Oracle
from avreid.evaluation.recorder import Recorder, StreamData
from avreid.modality import Pair
from avreid.runtime.handles import NO_HANDLES, Handles
from avreid.runtime.parallel import Pool, stop_if_cancelled
from avreid.runtime.trainers import make_trainer, quiet_lightning
from avreid.runtime.variants import MethodSpec, variant_of

# Each stream may come to hold its own weights, about 50 MB, so only so many run in lockstep.
_STREAMS_AT_ONCE = 20
_ROWS_AT_ONCE = 130


@dataclass(frozen=True)
class Trial:
    stream: Recorder
    # The adapted models' answers to a further test stream, from which they did not learn.
    retest: Recorder | None


def lockstep_groups(test_stream: LabelledStream) -> Iterator[slice]:
    orders = test_stream.plan.shown.shape[1]
    size = _segments_at_once(test_stream)
    return (slice(start, min(start + size, orders)) for start in range(0, orders, size))


def _segments_at_once(stream: LabelledStream) -> int:
    rows = max(view.rows.shape[1] for view in stream.views)
    return max(1, min(_STREAMS_AT_ONCE, _ROWS_AT_ONCE // rows))


@quiet_lightning()
def run_trial(
    method: MethodSpec,
    setup: Setup,
    test_stream: LabelledStream,
    retest: LabelledStream | None = None,
    handles: Handles = NO_HANDLES,
    name: str = "step",
    pool: Pool | None = None,
) -> Trial:
    """`name` starts the keys that are logged at each step. The orders may be shared out among
    the threads of a local `pool`."""
    trial = Trial(
        Recorder(test_stream, setup.settings.report.posteriors),
        Recorder(retest) if retest else None,
    )

    def run(orders: slice) -> None:
        data, recorder = StreamData(test_stream, orders), copy(trial.stream)
        prefix = f"{name}/from_order_{orders.start}/" if orders.start else f"{name}/"
        module = AdaptationModule(setup, method, data.streams, prefix)
        if isinstance(module.adapter.method, Oracle):
            module.adapter.method.reveal(test_stream.truth[:, :, orders])
        trainer = make_trainer(
            setup.settings.device, handles.adding(recorder), inference_mode=False
        )
        trainer.test(module, datamodule=data, verbose=False)
        if not recorder.complete:
            raise SettingsError(
                "The Trainer stopped before the end of the stream, so there is nothing to score."
                " For a shorter one, set stream.kind=long and stream.length."
            )
        if retest and trial.retest:
            _answer_without_learning(module.adapter, retest, orders, copy(trial.retest))
        # A Trainer and its module refer to each other, so they linger until a full garbage
        # collection. The adapted weights must not linger with them.
        del module.adapter

    groups = lockstep_groups(test_stream)
    # Matrix products release the GIL. Other methods would gain little from threads, and a user's
    # own may not be written for them.
    if pool and getattr(variant_of(method).plugin.factory, "bound_by_products", False):
        list(pool.map(run, groups))
    else:
        for orders in groups:
            run(orders)
    return trial


def _answer_without_learning(
    adapter: Adapter, stream: LabelledStream, orders: slice, recorder: Recorder
) -> None:
    recorder.begin(orders)
    waiting = stream.observations(orders)
    while batch := list(islice(waiting, _segments_at_once(stream))):
        stop_if_cancelled()
        for observation, prediction in zip(batch, adapter.predict_all(batch), strict=True):
            recorder.add(Step(prediction, Pair(*map(PseudoLabel.none, observation))))
