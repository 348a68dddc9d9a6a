# Brutti and Cavallaro, 2017. These are the defaults. Nothing is downloaded.
audio:
  features: ivector
video:
  features: histogram
  detector: opencv
  average: false
conversation:
  segmenter: silero
adapt:
  rho: paper
