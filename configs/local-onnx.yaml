# `deep` with CAM++, dlib's face ResNet and YuNet-n as local ONNX files.
# Add models.dir=FOLDER, the folder that holds the three.
extends: deep
options:
  audio_features:
    speaker-onnx:
      file: speaker-campplus.onnx
      window: povey
  video_features:
    face-onnx:
      file: face-dlib-resnet29.onnx
      size: 150
      template: [[47.6, 46.6], [100.5, 46.6], [74, 76.6], [50.4, 103], [97.6, 103]]
  detectors:
    yunet:
      file: face-detector-yunet.onnx
