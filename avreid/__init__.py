"""Audio-visual person re-identification with online cross-modal adaptation.

The verbs are imported on first use, so that `avreid --help` does not wait for torch.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from avreid.errors import AvreidError

# These libraries report to their makers unless told not to before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from avreid.commands.adapt_test import adapt_test
    from avreid.commands.benchmark import benchmark
    from avreid.commands.demo import demo
    from avreid.commands.diarize import diarize
    from avreid.commands.enrol import enrol
    from avreid.commands.extract import extract
    from avreid.commands.fit import fit
    from avreid.commands.forget import forget
    from avreid.commands.identify import identify
    from avreid.commands.live import live
    from avreid.commands.live_session import live_session
    from avreid.commands.load import load
    from avreid.commands.plugins import plugins
    from avreid.commands.refit import refit
    from avreid.commands.reset import reset
    from avreid.commands.score import score
    from avreid.commands.train_extractor import train_extractor

__all__ = [
    "AvreidError",
    "adapt_test",
    "benchmark",
    "demo",
    "diarize",
    "enrol",
    "extract",
    "fit",
    "forget",
    "identify",
    "live",
    "live_session",
    "load",
    "plugins",
    "refit",
    "reset",
    "score",
    "train_extractor",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'avreid' has no attribute {name!r}")
    return getattr(import_module(f"avreid.commands.{name}"), name)


def __dir__() -> list[str]:
    return __all__
