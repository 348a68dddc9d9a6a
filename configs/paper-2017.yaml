# The 2017 paper to the letter: its cutting, every frame, and the fixed 180x420 crop.
extends: qm-gopro.yaml
video:
  fps: 25
options:
  video_features:
    histogram:
      crop: fixed
benchmark:
  sources: [C1]
