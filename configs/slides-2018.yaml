# The 2018 slides' own system: their speaker DNN, VGG-face features and their rho.
# Bring the VGGFace2 ResNet-50 weights and add models.dir=FOLDER (docs/models.md).
extends: deep
audio:
  features: speaker-dnn
video:
  features: vggface
adapt:
  rho: slides
