"""avreid runs YuNet itself, and must find what OpenCV finds."""

import cv2
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from avreid.errors import ModelError
from avreid.features.detection.yunet_network import YuNetNetwork
from avreid.media.photos import read_photo

WIDTHS = {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}


def random_yunet(path, widths=WIDTHS):
    """One random convolution for each of YuNet's outputs, declared for 640x640 as its files are."""
    rng, nodes, weights, outputs = np.random.default_rng(0), [], [], []
    for kind, width in widths.items():
        for stride in (8, 16, 32):
            name = f"{kind}_{stride}"
            kernel = rng.normal(size=(width, 3, stride, stride)) / (200 * stride)
            kernel -= kernel.mean((1, 2, 3), keepdims=True)
            weights += [
                numpy_helper.from_array(kernel.astype("f"), f"{name}.kernel"),
                numpy_helper.from_array(np.array([1, -1, width]), f"{name}.shape"),
            ]
            grid, cells = f"{name}.grid", f"{name}.cells"
            nodes += [
                helper.make_node(
                    "Conv",
                    ["input", f"{name}.kernel"],
                    [grid],
                    kernel_shape=[stride] * 2,
                    strides=[stride] * 2,
                ),
                helper.make_node("Transpose", [grid], [cells], perm=[0, 2, 3, 1]),
                helper.make_node("Reshape", [cells, f"{name}.shape"], [name]),
            ]
            shape = [1, (640 // stride) ** 2, width]
            outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
    pixels = helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 3, 640, 640])
    graph = helper.make_graph(nodes, "yunet", [pixels], outputs, weights)
    versions = {"opset_imports": [helper.make_opsetid("", 13)], "ir_version": 8}
    onnx.save(helper.make_model(graph, **versions), path)
    return path


def assert_as_opencv(file, image, threshold):
    reference = cv2.FaceDetectorYN.create(str(file), "", image.shape[1::-1], threshold)
    _, expected = reference.detect(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    assert YuNetNetwork(file, threshold)(image) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("size", [(90, 160), (128, 64), (75, 33)])
def test_boxes_landmarks_and_scores_are_opencvs(tmp_path, size):
    image = np.random.default_rng(1).integers(0, 256, (*size, 3), np.uint8)
    assert_as_opencv(random_yunet(tmp_path / "random.onnx"), image, 0.3)


@pytest.mark.parametrize("name", ["face_detection_yunet_2023mar.onnx", "face-detector-yunet.onnx"])
def test_the_real_networks_agree_on_real_photos(shared, name):
    for photo in sorted(shared.glob("photos/*/1.jpg"))[:10]:
        assert_as_opencv(shared / "models" / name, read_photo(photo)[:230], 0.7)


@pytest.mark.parametrize("size", [(1, 1), (1, 640), (360, 640)])
def test_a_blank_image_of_any_size_has_no_faces(tmp_path, size):
    network = YuNetNetwork(random_yunet(tmp_path / "random.onnx"), 0.3)
    assert network(np.zeros((*size, 3), np.uint8)).shape == (0, 15)


def test_another_file_is_refused(tmp_path):
    (tmp_path / "page.onnx").write_text("<html>Not found</html>")
    (tmp_path / "empty.onnx").touch()
    random_yunet(tmp_path / "other.onnx", {"cls": 1})
    for name in ("page", "empty", "other"):
        with pytest.raises(ModelError, match=f"{name}.onnx is not a YuNet model"):
            YuNetNetwork(tmp_path / f"{name}.onnx", 0.7)(np.zeros((32, 32, 3), np.uint8))
