"""The 2018 slides' face feature: VGGFace2's ResNet-50, from weights that the user brings."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import nn

from avreid.errors import ModelError
from avreid.features.protocols import Rows, Sighting, absent
from avreid.features.resources import Resources
from avreid.features.video.faces import face_box, seen_faces, warp
from avreid.features.video.resnet_weights import Origin, read_resnet_weights

_SIZE = 224
_MARGIN = 0.3
_BATCH = 16
_VGG_MEAN = (131.0912, 103.8827, 91.4953)
_IMAGENET_MEAN, _IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


class VggFace:
    """2048-d features from VGGFace2's ResNet-50. You bring the weights file."""

    version = 1
    feature_space = 1

    def __init__(
        self,
        resources: Resources,
        file: str = "resnet50_ft_weight.pkl",
        origin: Literal["auto", "caffe", "oxford", "torchvision"] = "auto",
    ) -> None:
        self._path = resources.model_file(file)
        self._stated_origin, self._device = origin, resources.device

    @torch.no_grad()
    def extract(self, sightings: Sequence[Sighting]) -> Rows:
        crops = []
        for sighting in seen_faces(sightings):
            box = face_box(sighting.detection)
            (x, y), half = box.centre, (1 + _MARGIN) * max(box.width, box.height) / 2
            corners = np.array([[x - half, y - half], [x + half, y + half]])
            crops.append(warp(sighting.image, corners, np.array([[0.0, 0], [_SIZE, _SIZE]]), _SIZE))
        if not crops:
            return absent()
        network, origin = self._model
        faces = torch.from_numpy(np.stack(crops))
        if origin == "torchvision":
            faces = (faces - torch.tensor(_IMAGENET_MEAN)) / torch.tensor(_IMAGENET_STD)
        else:
            faces = faces - torch.tensor(_VGG_MEAN)
        faces = (faces.flip(3) if origin == "caffe" else faces).permute(0, 3, 1, 2)
        rows = torch.cat([network(batch.to(self._device)).cpu() for batch in faces.split(_BATCH)])
        return nn.functional.normalize(rows).numpy()

    @cached_property
    def _model(self) -> tuple[nn.Module, Origin]:
        from torchvision.models import resnet50  # Slow to import.

        weights, evident = read_resnet_weights(self._path)
        origin = evident if self._stated_origin == "auto" else self._stated_origin
        if origin is None:
            raise ModelError(
                f"{self._path} does not show where its weights come from, which decides the strides"
                " and colour order. Set options.video_features.vggface.origin to caffe or"
                " torchvision."
            )
        network = resnet50()
        network.fc = nn.Identity()
        if origin != "torchvision":
            # Caffe strides in a block's first convolution, and pools without padding.
            network.maxpool = nn.MaxPool2d(3, 2, ceil_mode=True)
            for stage in (network.layer2, network.layer3, network.layer4):
                stage[0].conv1.stride, stage[0].conv2.stride = (2, 2), (1, 1)
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            raise ModelError(
                f"{self._path} does not hold a ResNet-50: {str(error)[:300]}"
            ) from error
        return network.eval().to(self._device), origin
