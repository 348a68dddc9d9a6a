"""Everything that a plugin needs to import."""

from avreid.adaptation.methods.base import Base
from avreid.adaptation.protocols import (
    NOBODY,
    Fusion,
    Lesson,
    Method,
    Observation,
    Prediction,
    Rho,
    RhoInput,
    Setup,
    Stateful,
    View,
)
from avreid.data.pictures import Frame, Image
from avreid.data.sound import SAMPLE_RATE, Samples
from avreid.errors import ModelError, SettingsError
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
from avreid.modality import Modality, Pair, each
from avreid.models.tensors import State

__all__ = [
    "NOBODY",
    "SAMPLE_RATE",
    "AudioExtractor",
    "Base",
    "Box",
    "Detection",
    "Detector",
    "Frame",
    "Fusion",
    "HubFile",
    "Image",
    "Lesson",
    "Method",
    "Modality",
    "ModelError",
    "Observation",
    "Pair",
    "Prediction",
    "Resources",
    "Rho",
    "RhoInput",
    "Rows",
    "Samples",
    "SettingsError",
    "Setup",
    "Sighting",
    "State",
    "Stateful",
    "VideoExtractor",
    "View",
    "absent",
    "each",
]
