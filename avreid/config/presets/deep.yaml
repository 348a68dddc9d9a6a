# Brutti's 2018 system, with today's speaker and face networks. Downloads four models.
audio:
  features: speaker-onnx
video:
  features: face-onnx
  detector: yunet
  average: true
conversation:
  segmenter: pyannote
adapt:
  # The slides' rho is `slides`; it gains less under mismatch (docs/results.md).
  rho: paper
