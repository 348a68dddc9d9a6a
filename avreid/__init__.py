"""Audio-visual person re-identification with online cross-modal adaptation.

The verbs are imported on first use, so that `avreid --help` does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from avreid.errors import AvreidError

if TYPE_CHECKING:
    from avreid.evaluation.adapt_test import adapt_test
    from avreid.evaluation.benchmark import benchmark
    from avreid.evaluation.demo import demo
    from avreid.evaluation.fit import fit
    from avreid.features.extract import extract
    from avreid.features.train_extractor import train_extractor
    from avreid.identification.identify import identify
    from avreid.identification.people import enrol, forget
    from avreid.identification.recogniser import load
    from avreid.identification.states import reset
    from avreid.registry import plugins

__all__ = [
    "AvreidError",
    "adapt_test",
    "benchmark",
    "demo",
    "enrol",
    "extract",
    "fit",
    "forget",
    "identify",
    "load",
    "plugins",
    "reset",
    "train_extractor",
]

_HOMES = {
    "adapt_test": "evaluation.adapt_test",
    "benchmark": "evaluation.benchmark",
    "demo": "evaluation.demo",
    "enrol": "identification.people",
    "extract": "features.extract",
    "fit": "evaluation.fit",
    "forget": "identification.people",
    "identify": "identification.identify",
    "load": "identification.recogniser",
    "plugins": "registry",
    "reset": "identification.states",
    "train_extractor": "features.train_extractor",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'avreid' has no attribute {name!r}")
    return getattr(import_module(f"avreid.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
