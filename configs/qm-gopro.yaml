# How the 2017 paper cuts and tests QM-GoPro. Put it after a preset: -c deep -c configs/qm-gopro.yaml
segments:
  seconds: 5
  skip_start: 8
  skip_end: 5
  enrol: 3
stream:
  orders: 20
benchmark:
  sources: [C1, C3]
