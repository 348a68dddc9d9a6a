"""Everything that a plugin needs to import."""

from avreid._internal.tensors import State
from avreid.adaptation.methods.autograd import Branch, LossMethod
from avreid.adaptation.methods.base import Base
from avreid.adaptation.protocols import (
    NOBODY,
    Fusion,
    Method,
    Observation,
    Prediction,
    PseudoLabel,
    Rho,
    RhoInput,
    Setup,
    Stateful,
    View,
)
from avreid.adaptation.protocols import PseudoLabel as Lesson
from avreid.conversation.protocols import FaceClip, Linker, Segmenter, Tracker, Turn
from avreid.errors import ModelError, SettingsError
from avreid.features.calibration import Calibration
from avreid.features.protocols import (
    AudioExtractor,
    Box,
    Detection,
    Detector,
    Rows,
    Sighting,
    VideoExtractor,
    absent,
)
from avreid.features.resources import HubFile, Resources
from avreid.media.pictures import Frame, Image
from avreid.media.sound import SAMPLE_RATE, Samples
from avreid.modality import Modality, Pair, each

__all__ = [
    "NOBODY",
    "SAMPLE_RATE",
    "AudioExtractor",
    "Base",
    "Box",
    "Branch",
    "Calibration",
    "Detection",
    "Detector",
    "FaceClip",
    "Frame",
    "Fusion",
    "HubFile",
    "Image",
    "Lesson",
    "Linker",
    "LossMethod",
    "Method",
    "Modality",
    "ModelError",
    "Observation",
    "Pair",
    "Prediction",
    "PseudoLabel",
    "Resources",
    "Rho",
    "RhoInput",
    "Rows",
    "Samples",
    "Segmenter",
    "SettingsError",
    "Setup",
    "Sighting",
    "State",
    "Stateful",
    "Tracker",
    "Turn",
    "VideoExtractor",
    "View",
    "absent",
    "each",
]
