"""Conformance checks for plugins. Call them from pytest with a plugin's name and its options.

Each raises AssertionError or PluginError, saying which rule was broken.
"""

from avreid.testing.adaptation import check_fusion, check_method, check_rho
from avreid.testing.conversation import check_linker, check_segmenter, check_tracker
from avreid.testing.features import check_audio_extractor, check_detector, check_video_extractor

__all__ = [
    "check_audio_extractor",
    "check_detector",
    "check_fusion",
    "check_linker",
    "check_method",
    "check_rho",
    "check_segmenter",
    "check_tracker",
    "check_video_extractor",
]
