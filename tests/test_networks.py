"""Model files, ONNX networks and the VGG-face loader."""

import hashlib
import os
import pickle

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper
from safetensors.torch import load_file
from torchvision.models import resnet50

import avreid
from avreid import testing
from avreid.config import load_settings
from avreid.errors import ModelError
from avreid.features.onnx_network import OnnxNetwork
from avreid.features.pipelines import AudioPipeline
from avreid.features.protocols import Box, Detection, Sighting
from avreid.features.resources import HubFile, Resources
from avreid.features.video.face_onnx import FaceOnnx
from avreid.features.video.vggface import VggFace
from tests.helpers import EVERYONE, SMALL, pictures

FACE = Detection(Box(130, 50, 60, 60), "face")


def mean_network(path, shape, axes):
    """An ONNX network that averages its input over `axes`."""
    graph = helper.make_graph(
        [helper.make_node("ReduceMean", ["pixels"], ["mean"], axes=axes, keepdims=0)],
        "mean",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("mean", TensorProto.FLOAT, None)],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path
    )
    return path


@pytest.mark.parametrize("batch", [1, 4, "B"])
def test_any_batch_size_gives_the_same_rows(tmp_path, batch):
    network = OnnxNetwork(mean_network(tmp_path / "m.onnx", [batch, 3, 5], [2]), "cpu")
    inputs = np.random.default_rng(0).random((19, 3, 5), np.float32)
    assert network(inputs) == pytest.approx(inputs.mean(2))
    with pytest.raises(ModelError, match="takes input of shape"):
        network(inputs[:, :2])


def test_face_preprocessing_follows_the_settings(tmp_path):
    file = mean_network(tmp_path / "m.onnx", [1, 32, 32, 3], [1, 2])
    extractor = FaceOnnx(
        Resources(), str(file), 32, channels="bgr", layout="nhwc", mean=(0, 10, 20), std=2
    )
    [row] = extractor.extract([Sighting(np.full((240, 320, 3), (50, 60, 200), np.uint8), FACE)])
    assert row == pytest.approx(np.array([200, 50, 30]) / np.linalg.norm([200, 50, 30]))


def test_default_models_are_pinned_by_hash(tmp_path, monkeypatch):
    (tmp_path / "net.onnx").write_bytes(b"weights")
    pinned = HubFile("someone/net", "net.onnx", hashlib.sha256(b"weights").hexdigest())
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *_, **__: str(tmp_path / "net.onnx")
    )
    for folder in (tmp_path, None):
        assert Resources(folder).model_file(None, pinned) == tmp_path / "net.onnx"
        with pytest.raises(ModelError, match=r"is not the expected net\.onnx"):
            Resources(folder).model_file(None, HubFile("someone/net", "net.onnx", "0" * 64))


def test_a_model_that_cannot_be_had_is_explained(monkeypatch):
    def offline(*_, revision):
        raise OSError from ConnectionError(f"no route to {revision}")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    with pytest.raises(
        ModelError, match=r"no route to ([0-9a-f]{40}).*\n.*/\1/.*LM\.onnx\n.*models\.dir="
    ):
        AudioPipeline(load_settings("deep"))


def test_a_run_refuses_another_model_under_the_same_name(media_data, tmp_path):
    mean_network(tmp_path / "voice.onnx", ["B", "T", 80], [1])
    words = ["audio.features=speaker-onnx", "options.audio_features.speaker-onnx.file=voice.onnx"]
    run = avreid.fit(
        media_data,
        tmp_path / "run",
        enrol="studio",
        overrides=[*SMALL, *EVERYONE, *words, f"models.dir={tmp_path}"],
    )
    (tmp_path / "moved").mkdir()
    (tmp_path / "voice.onnx").rename(tmp_path / "moved/voice.onnx")
    assert avreid.load(run, overrides={"models.dir": tmp_path / "moved"}).people == run.people
    mean_network(tmp_path / "voice.onnx", [1, "T", 80], [1])
    with pytest.raises(
        ModelError, match="was fitted with the audio extractor speaker-onnx, models"
    ):
        avreid.load(run)


def test_vggface_reads_both_published_forms_with_caffes_geometry(tmp_path):
    torch.manual_seed(0)
    weights = {
        k: v for k, v in resnet50(num_classes=8631).state_dict().items() if "num_batches" not in k
    }
    with (tmp_path / "caffe.pkl").open("wb") as file:
        pickle.dump({name: weight.numpy() for name, weight in weights.items()}, file, protocol=2)
    layers = {
        "conv1": "1x1_reduce",
        "conv2": "3x3",
        "conv3": "1x1_increase",
        "downsample.0": "1x1_proj",
    }
    layers |= {k.replace("conv", "bn").replace(".0", ".1"): f"{v}_bn" for k, v in layers.items()}
    oxford = {}
    for name, weight in weights.items():
        *place, tensor = name.split(".")
        if place[0].startswith("layer"):
            layer = f"conv{int(place[0][-1]) + 1}_{int(place[1]) + 1}_{layers['.'.join(place[2:])]}"
        else:
            layer = {"conv1": "conv1_7x7_s2", "bn1": "conv1_7x7_s2_bn", "fc": "classifier"}[
                place[0]
            ]
        # Oxford's copy takes RGB, where Caffe's takes BGR.
        oxford[f"{layer}.{tensor}"] = weight.flip(1) if name == "conv1.weight" else weight
    torch.save(oxford, tmp_path / "oxford.pth")
    sightings = [Sighting(pictures()[0], FACE)]
    first, second = (VggFace(Resources(tmp_path), name) for name in ("caffe.pkl", "oxford.pth"))
    assert first.extract(sightings).shape == (1, 2048)
    assert first.extract(sightings) == pytest.approx(second.extract(sightings), abs=1e-5)
    network, _ = first._model
    assert (network.layer3[0].conv1.stride, network.layer3[0].conv2.stride) == ((2, 2), (1, 1))
    assert (network.maxpool.padding, network.maxpool.ceil_mode) == (0, True)


@pytest.mark.parametrize("name", ["w.pkl", "w.pth"])
def test_weights_cannot_run_code(tmp_path, name):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / name).write_bytes(pickle.dumps({"conv1.weight": MakesAFolder()}, protocol=2))
    with pytest.raises(ModelError, match="cannot be loaded safely"):
        VggFace(Resources(tmp_path), name).extract([Sighting(pictures()[0], FACE)])
    assert not (tmp_path / "ran").exists()


def test_vggface_runs_real_resnet_weights(shared):
    import timm
    from huggingface_hub import hf_hub_download

    file = hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")
    testing.check_video_extractor("vggface", file=file)
    reference = timm.create_model("resnet50").eval()
    reference.load_state_dict(load_file(file))
    image = np.ascontiguousarray(pictures()[0][:224, :224])
    box = Box(0, 0, 224, 224).enlarged(1 / 1.3)
    pixels = (torch.from_numpy(image) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    expected = reference.forward_features(pixels.permute(2, 0, 1)[None]).mean((2, 3)).detach()
    rows = VggFace(Resources(), file).extract([Sighting(image, Detection(box, "face"))])
    assert rows == pytest.approx((expected / expected.norm()).numpy(), abs=1e-4)
