data:
  layout: null
  people: []
segments:
  seconds: 5.0
  skip_start: 0.0
  skip_end: 0.0
  enrol: 3
audio:
  features: precomputed
video:
  features: precomputed
  detector: opencv
  fps: 2.5
  carry: 1.0
  average: false
train:
  audio_layers:
  - 24
  - 12
  video_layers:
  - 24
  - 16
  - 12
  epochs: 15
  batch: 32
  rate: 0.1
  decay: 0.9
  l2: 0.0001
  clip: 2.0
adapt:
  methods:
  - base
  - kld
  - memory
  rate: 0.001
  rho: paper
  fusion: variance
stream:
  kind: shuffled
  orders: 3
  length: 2000
  dominance: 0.5
  missing_audio: 0.0
  missing_video: 0.0
  lose: null
  wrong_voice: 0.0
benchmark:
  sources: []
  methods:
  - base
  - intra
  - cross
  - kld
  - memory
  - prototype
  - tent
  - eata
  - t3a
  - t3a-cross
  - mm-tta
  - oracle
  constant_rhos:
  - 0.0
  - 0.2
  - 0.4
  - 0.6
  - 0.8
  - 1.0
  adaptive_rhos:
  - paper
  - slides
  - agreement
  strangers: 0.3
  tuned_on: []
identify:
  method: memory
  false_alarm: 0.03
extractor:
  gaussians: 32
  dimensions: 200
  epochs: 12
  augment: 2
  devices: 1
  strategy: auto
options: {}
wandb:
  mode: disabled
  project: avreid
  entity: null
  share_names: false
models:
  dir: null
cache:
  dir: null
seed: 0
device: cpu
workers: 0
cluster: null
