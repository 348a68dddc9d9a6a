"""Every setting, with its default. docs/settings.md explains them."""

from dataclasses import dataclass, field
from typing import Any

MAX_PEOPLE = 10_000
PLUGIN_KINDS = ("audio_features", "video_features", "detectors", "rho", "fusion", "methods")
STREAM_KINDS = ("shuffled", "bursty", "recorded", "skewed", "continual", "long")


def between(default: Any, low: float, high: float) -> Any:
    """A number, or a list of numbers, that must lie in [low, high]."""
    return field(
        default_factory=lambda: default.copy() if isinstance(default, list) else default,
        metadata={"between": (low, high)},
    )


def one_of(default: str | None, *others: str) -> Any:
    return field(default=default, metadata={"one_of": (default, *others)})


def names(*default: str) -> Any:
    return field(default_factory=lambda: list(default))


@dataclass
class Data:
    layout: str | None = None
    people: list[str] = names()


@dataclass
class Segments:
    seconds: float = between(5.0, 0.1, 600)
    skip_start: float = between(0.0, 0, 1e6)
    skip_end: float = between(0.0, 0, 1e6)
    enrol: int | str = 3


@dataclass
class Audio:
    features: str = "ivector"


@dataclass
class Video:
    features: str = "histogram"
    detector: str = "opencv"
    fps: float = between(2.5, 0.01, 240)
    carry: float = between(1.0, 0, 600)
    average: bool = False


@dataclass
class Train:
    audio_layers: list[int] = between([2048, 1024], 1, 8192)
    video_layers: list[int] = between([2048, 1024, 1024, 512, 512], 1, 8192)
    epochs: int = between(15, 1, 10_000)
    batch: int = between(32, 1, 65_536)
    rate: float = between(0.1, 1e-9, 10)
    decay: float = between(0.9, 0.01, 1)
    l2: float = between(1e-4, 0, 0.1)
    clip: float = between(2.0, 0, 1e6)


@dataclass
class Adapt:
    methods: list[str] = names("base", "kld", "memory")
    rate: float = between(0.001, 0, 1)
    rho: str = "paper"
    fusion: str = "variance"


@dataclass
class Stream:
    kind: str = one_of(*STREAM_KINDS)
    orders: int = between(20, 1, 10_000)
    length: int = between(2000, 1, 1_000_000)
    dominance: float = between(0.5, 0.01, 0.99)
    missing_audio: float = between(0.0, 0, 1)
    missing_video: float = between(0.0, 0, 1)
    lose: str | None = one_of(None, "audio", "video")
    wrong_voice: float = between(0.0, 0, 1)


@dataclass
class Benchmark:
    sources: list[str] = names()
    methods: list[str] = names(
        *("base", "intra", "cross", "kld", "memory"),
        *("prototype", "tent", "eata", "t3a", "t3a-cross", "mm-tta", "oracle"),
    )
    constant_rhos: list[float] = between([0.0, 0.2, 0.4, 0.6, 0.8, 1.0], 0, 1)
    adaptive_rhos: list[str] = names("paper", "slides", "agreement")
    strangers: float = between(0.3, 0, 0.9)
    tuned_on: list[str] = names()


@dataclass
class Identify:
    method: str = "memory"
    false_alarm: float = between(0.03, 1e-6, 1)


@dataclass
class Extractor:
    gaussians: int = between(32, 1, 4096)
    dimensions: int = between(200, 1, 2048)
    epochs: int = between(12, 1, 10_000)
    augment: int = between(2, 0, 100)
    devices: int = between(1, 1, 1024)
    strategy: str = "auto"


@dataclass
class Wandb:
    mode: str = one_of("disabled", "offline", "online")
    project: str = "avreid"
    entity: str | None = None
    share_names: bool = False


@dataclass
class Folder:
    dir: str | None = None


@dataclass
class Settings:
    data: Data = field(default_factory=Data)
    segments: Segments = field(default_factory=Segments)
    audio: Audio = field(default_factory=Audio)
    video: Video = field(default_factory=Video)
    train: Train = field(default_factory=Train)
    adapt: Adapt = field(default_factory=Adapt)
    stream: Stream = field(default_factory=Stream)
    benchmark: Benchmark = field(default_factory=Benchmark)
    identify: Identify = field(default_factory=Identify)
    extractor: Extractor = field(default_factory=Extractor)
    # options.<kind>.<plugin>.<keyword>; the plugin's signature gives the types.
    options: dict[str, Any] = field(default_factory=dict)
    wandb: Wandb = field(default_factory=Wandb)
    models: Folder = field(default_factory=Folder)
    cache: Folder = field(default_factory=Folder)
    seed: int = between(0, 0, 2**32 - 1)
    device: str = "cpu"
    workers: int = between(0, 0, 4096)
    cluster: str | None = None

    def options_of(self, kind: str, name: str) -> dict[str, Any]:
        return dict(self.options.get(kind, {}).get(name, {}))
