import sys

import pytest

import avreid
from avreid import testing
from avreid.errors import PluginError
from avreid.runtime import registry
from tests.helpers import SMALL, built_in


@pytest.mark.parametrize(
    ("check", "name"),
    [
        *((testing.check_method, name) for name in built_in("methods") if name != "oracle"),
        *((testing.check_rho, name) for name in built_in("rho")),
        *((testing.check_fusion, name) for name in built_in("fusion")),
        (testing.check_audio_extractor, "ivector"),
        (testing.check_audio_extractor, "speaker-dnn"),
        (testing.check_video_extractor, "histogram"),
        (testing.check_detector, "opencv"),
        (testing.check_detector, "frame"),
        (testing.check_segmenter, "silero"),
        (testing.check_tracker, "flow"),
        (testing.check_linker, "mouth"),
    ],
)
def test_built_ins_conform(check, name):
    check(name)


def test_built_ins_that_need_a_model_conform(shared):
    models = shared / "models"
    testing.check_audio_extractor(
        "speaker-onnx", file=models / "speaker-campplus.onnx", window="povey"
    )
    testing.check_video_extractor("face-onnx", file=models / "face-dlib-resnet29.onnx", size=150)
    testing.check_detector("yunet", file=models / "face-detector-yunet.onnx")
    testing.check_segmenter("pyannote", file=models / "pyannote-segmentation-3.0.onnx")
    testing.check_linker("lr-asd", file=models / "finetuning_TalkSet.model")


FAULTY = """
import numpy as np, torch
from avreid.plugin import *

class Flat:
    def extract(self, waveform): return np.zeros(8)
class NotFinite:
    def extract(self, waveform): return np.full((1, 8), np.nan)
class Crashes:
    def extract(self, waveform): raise KeyError("oops")
class Remembers:
    calls = 0
    def extract(self, waveform):
        self.calls += 1
        return np.full((1, 8), self.calls)
class Tuples:
    def detect(self, frames): return [[(0, 0, 5, 5)] for _ in frames]
class TooLarge:
    def __call__(self, given): return given.teacher.sum(1) * 2
class Unnormalised:
    def __call__(self, audio, video): return audio + video
class LearnsInPredict(Base):
    def reset(self, streams): self.calls = 0
    def predict(self, observation):
        self.calls += 1
        rolled = each(lambda m: observation.of(m).frozen.roll(self.calls // 16, 1))
        return self.fusion(observation, rolled)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make a package with one entry point visible, as pip would."""
    (tmp_path / "faulty.py").write_text(FAULTY)

    def forget_plugins():
        registry._all_entry_points.cache_clear()
        registry._load.cache_clear()
        sys.modules.pop("faulty", None)

    def install(kind, name, target):
        info = tmp_path / "faulty_pack-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: faulty-pack\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[avreid.{kind}]\n{name} = {target}\n")
        monkeypatch.syspath_prepend(tmp_path)
        forget_plugins()

    yield install
    forget_plugins()


@pytest.mark.parametrize(
    ("kind", "target", "check", "message"),
    [
        (
            "audio_features",
            "Flat",
            testing.check_audio_extractor,
            r"faulty-pack\) returned shape \(8,\)",
        ),
        ("audio_features", "NotFinite", testing.check_audio_extractor, "returned NaN"),
        ("audio_features", "Crashes", testing.check_audio_extractor, "failed: KeyError"),
        (
            "audio_features",
            "Remembers",
            testing.check_audio_extractor,
            "the same segment gave other rows",
        ),
        ("detectors", "Tuples", testing.check_detector, "other than a Detection"),
        ("rho", "TooLarge", testing.check_rho, "not from 0 to 1"),
        ("fusion", "Unnormalised", testing.check_fusion, "does not sum to 1"),
        (
            "methods",
            "LearnsInPredict",
            testing.check_method,
            "state_dict does not hold|predict changed",
        ),
    ],
)
def test_a_faulty_plugin_is_named(install, kind, target, check, message):
    install(kind, "mine", f"faulty:{target}")
    with pytest.raises((PluginError, AssertionError), match=f"mine.*({message})"):
        check("mine")


def test_a_broken_plugin_affects_only_itself(install):
    install("rho", "broken", "no_such_module:Rho")
    testing.check_rho("paper")
    listed = {plugin.name: plugin for plugin in avreid.plugins() if plugin.kind == "rho"}
    assert "cannot be imported" in listed["broken"].summary
    assert listed["constant"].summary.startswith("The same")


def test_a_duplicate_name_names_both_packages(install):
    install("rho", "paper", "faulty:TooLarge")
    with pytest.raises(PluginError, match="Both avreid and faulty-pack"):
        registry.find("rho", "paper")


def test_options_are_typed_and_checked():
    plugin = registry.find("video_features", "histogram")
    assert plugin.checked_options({"bins": "8"}) == {"bins": 8, "crop": "scaled"}
    with pytest.raises(PluginError, match=r"no setting bin\. Did you mean bins"):
        plugin.checked_options({"bin": "8"})
    with pytest.raises(PluginError, match=r"options\.video_features\.histogram\.crop=tight"):
        plugin.checked_options({"crop": "tight"})


def test_annotations_may_name_types_that_only_a_type_checker_imports():
    def factory(setup: Unimported, bins: int = 4, width: Unimported = 1.5): ...  # noqa: F821

    plugin = registry.Plugin("rho", "mine", "pack", "1", factory)
    assert plugin.checked_options({"bins": "8", "width": "2"}) == {"bins": 8, "width": 2.0}


def test_the_example_package_runs_end_to_end(media_data, tmp_path):
    words = ["audio.features=spectrum", "video.features=stripes", "adapt.rho=margin", *SMALL]
    run = avreid.fit(media_data, tmp_path / "run", enrol="studio", overrides=words)
    assert [len(model.centre) for model in run.models] == [65, 18]
    assert (
        avreid.adapt_test(run, None, tmp_path / "out", methods=["kld"]).table["fused"].mean() > 70
    )
