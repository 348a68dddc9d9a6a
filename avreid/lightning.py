"""avreid's Lightning modules, data modules and recorder, for use in a Trainer of your own."""

from avreid.adaptation.adapter import Step
from avreid.adaptation.loop import AdaptationModule
from avreid.commands.adapt_test import load_stream
from avreid.evaluation.recorder import Recorder, StreamData
from avreid.models.training import AudioModule, EnrolmentData, VideoModule

__all__ = [
    "AdaptationModule",
    "AudioModule",
    "EnrolmentData",
    "Recorder",
    "Step",
    "StreamData",
    "VideoModule",
    "load_stream",
]
