"""One method through every order of one test stream."""

from collections.abc import Iterator
from dataclasses import dataclass

from avreid.adaptation.adapter import Step
from avreid.adaptation.loop import AdaptationModule
from avreid.adaptation.protocols import PseudoLabel, Setup
from avreid.errors import SettingsError
from avreid.evaluation.labelled_stream import LabelledStream
from avreid.evaluation.oracle import Oracle
from avreid.evaluation.recorder import Recorder, StreamData
from avreid.modality import Pair
from avreid.runtime.handles import NO_HANDLES, Handles
from avreid.runtime.trainers import make_trainer, quiet_lightning
from avreid.runtime.variants import MethodSpec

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


@quiet_lightning()
def run_trial(
    method: MethodSpec,
    setup: Setup,
    test_stream: LabelledStream,
    retest: LabelledStream | None = None,
    handles: Handles = NO_HANDLES,
    name: str = "step",
) -> Trial:
    """`name` starts the keys that are logged at each step."""
    recorder = Recorder(test_stream, setup.settings.report.posteriors)
    trial = Trial(recorder, Recorder(retest) if retest else None)
    for orders in lockstep_groups(test_stream):
        data = StreamData(test_stream, orders)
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
            trial.retest.begin(orders)
            for observation in retest.observations(orders):
                nothing = Pair(*map(PseudoLabel.none, observation))
                trial.retest.add(Step(module.adapter.predict(observation), nothing))
        # A Trainer and its module refer to each other, so they linger until a full garbage
        # collection. The adapted weights must not linger with them.
        del module.adapter
    return trial
