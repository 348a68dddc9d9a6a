"""Every setting, with its default and its limits. docs/settings.md explains them."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, PositiveInt
from pydantic.dataclasses import dataclass

from avreid.errors import SettingsError

MAX_PEOPLE = 10_000
MAX_STEPS = 20_000_000
PLUGIN_KINDS = (
    *("audio_features", "video_features", "detectors", "rho", "fusion", "methods"),
    *("segmenters", "trackers", "linkers"),
)

# Built on first use, so that `--help` does not wait for the validators.
_SECTION = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)


def _as_list(value: Any) -> Any:
    """Take `a,b` for a list, and null for an empty one."""
    if isinstance(value, str | int | float):
        return [item.strip() for item in str(value).split(",")]
    return [] if value is None else value


Commas = BeforeValidator(_as_list)
Names = Annotated[list[str], Commas]
Share = Annotated[float, Field(ge=0, le=1)]
MeanAndDeviation = Annotated[
    tuple[Annotated[float, Field(gt=-1, lt=1)], Annotated[float, Field(gt=0, lt=1)]], Commas
]
Layers = Annotated[
    list[Annotated[int, Field(ge=1, le=8192)]], Field(min_length=1, max_length=16), Commas
]


@dataclass(config=_SECTION)
class Data:
    layout: str | None = None
    people: Names = Field(default=[])


@dataclass(config=_SECTION)
class Segments:
    seconds: float = Field(default=5.0, ge=0.1, le=600)
    skip_start: float = Field(default=0.0, ge=0, le=1e6)
    skip_end: float = Field(default=0.0, ge=0, le=1e6)
    enrol: PositiveInt | Literal["all"] = 3


class _Features:
    features: str

    @property
    def precomputed(self) -> bool:
        """The manifest names files of features, so no extractor runs."""
        return self.features == "precomputed"


@dataclass(config=_SECTION)
class Audio(_Features):
    features: str = "ivector"
    counts: bool | None = None
    calibration: MeanAndDeviation | None = None


@dataclass(config=_SECTION)
class Video(_Features):
    features: str = "histogram"
    counts: bool | None = None
    calibration: MeanAndDeviation | None = None
    detector: str = "opencv"
    fps: float = Field(default=2.5, ge=0.01, le=240)
    carry: float = Field(default=1.0, ge=0, le=600)
    average: bool = False
    rotate: Annotated[Literal["auto", "0", "90", "180", "270"], BeforeValidator(str)] = "auto"


@dataclass(config=_SECTION)
class Train:
    audio_layers: Layers = Field(default=[2048, 1024])
    video_layers: Layers = Field(default=[2048, 1024, 1024, 512, 512])
    epochs: int = Field(default=15, ge=1, le=10_000)
    batch: int = Field(default=32, ge=1, le=65_536)
    rate: float = Field(default=0.1, ge=1e-9, le=10)
    decay: float = Field(default=0.9, ge=0.01, le=1)
    l2: float = Field(default=1e-4, ge=0, le=0.1)
    clip: float = Field(default=2.0, ge=0, le=1e6)


@dataclass(config=_SECTION)
class Adapt:
    methods: Names = Field(default=["base", "kld", "memory"])
    rate: Share = 0.001
    rho: str = "paper"
    fusion: str = "variance"


@dataclass(config=_SECTION)
class Stream:
    kind: Literal["shuffled", "bursty", "recorded", "skewed", "continual", "long"] = "shuffled"
    orders: int = Field(default=20, ge=1, le=10_000)
    length: int = Field(default=2000, ge=1, le=1_000_000)
    dominance: float = Field(default=0.5, ge=0.01, le=0.99)
    missing_audio: Share = 0.0
    missing_video: Share = 0.0
    lose: Literal["audio", "video"] | None = None
    wrong_voice: Share = 0.0

    def __post_init__(self) -> None:
        if self.kind == "long" and self.length * self.orders > MAX_STEPS:
            raise SettingsError(
                f"stream.length times stream.orders is over the limit of {MAX_STEPS:,}."
            )


@dataclass(config=_SECTION)
class Benchmark:
    sources: Names = Field(default=[])
    methods: Names = Field(
        default=[
            *("base", "intra", "cross", "kld", "memory", "memory:adapt=false", "prototype"),
            *("tent", "eata", "t3a", "t3a-cross", "tda", "tda-cross", "mm-tta", "oracle"),
        ]
    )
    constant_rhos: Annotated[list[Share], Commas] = Field(default=[0.0, 0.2, 0.4, 0.6, 0.8, 1.0])
    adaptive_rhos: Names = Field(default=["paper", "slides", "agreement"])
    strangers: float = Field(default=0.3, ge=0, le=0.9)
    tuned_on: Names = Field(default=[])


@dataclass(config=_SECTION)
class Report:
    baseline: str = "base"
    posteriors: bool = False


@dataclass(config=_SECTION)
class Identify:
    method: str = "memory"
    false_alarm: float = Field(default=0.03, ge=1e-6, le=1)


@dataclass(config=_SECTION)
class Conversation:
    segmenter: str = "silero"
    tracker: str = "flow"
    linker: str = "mouth"
    look_ahead: float = Field(default=60.0, ge=0, le=600)
    check_enrolment: bool = True


@dataclass(config=_SECTION)
class Extractor:
    gaussians: int = Field(default=32, ge=1, le=4096)
    dimensions: int = Field(default=200, ge=1, le=2048)
    epochs: int = Field(default=12, ge=1, le=10_000)
    augment: int = Field(default=2, ge=0, le=100)
    devices: int = Field(default=1, ge=1, le=1024)
    strategy: str = "auto"


@dataclass(config=_SECTION)
class Wandb:
    mode: Literal["disabled", "offline", "online"] = "disabled"
    project: str = "avreid"
    entity: str | None = None
    name: str | None = None
    group: str | None = None
    tags: Names = Field(default=[])
    share_names: bool = False


@dataclass(config=_SECTION)
class Folder:
    dir: str | None = None


@dataclass(config=_SECTION)
class Settings:
    data: Data = Field(default_factory=Data)
    segments: Segments = Field(default_factory=Segments)
    audio: Audio = Field(default_factory=Audio)
    video: Video = Field(default_factory=Video)
    train: Train = Field(default_factory=Train)
    adapt: Adapt = Field(default_factory=Adapt)
    stream: Stream = Field(default_factory=Stream)
    benchmark: Benchmark = Field(default_factory=Benchmark)
    report: Report = Field(default_factory=Report)
    identify: Identify = Field(default_factory=Identify)
    conversation: Conversation = Field(default_factory=Conversation)
    extractor: Extractor = Field(default_factory=Extractor)
    # options.<kind>.<plugin>.<keyword>; the plugin's signature gives the types.
    options: dict[str, dict[str, dict[str, Any]]] = Field(default={})
    logger: Literal["csv", "tensorboard"] | None = None
    wandb: Wandb = Field(default_factory=Wandb)
    models: Folder = Field(default_factory=Folder)
    cache: Folder = Field(default_factory=Folder)
    seed: int = Field(default=0, ge=0, le=2**32 - 1)
    device: str = Field(default="cpu", pattern=r"^(cpu|mps|cuda(:\d+)?)$")
    workers: int = Field(default=0, ge=0, le=4096)
    cluster: str | None = None

    def options_of(self, kind: str, name: str) -> dict[str, Any]:
        return dict(self.options.get(kind, {}).get(name, {}))
