# Format 1 stored every setting. Those that equal these were not chosen, and follow today's defaults.
adapt:
  methods: [base, kld, memory]
  rate: 0.001
  rho: paper
  fusion: variance
stream: {kind: shuffled, orders: 20, length: 2000, dominance: 0.5, missing_audio: 0.0, missing_video: 0.0,
  lose: null, wrong_voice: 0.0}
benchmark:
  sources: []
  methods: [base, intra, cross, kld, memory, prototype, tent, eata, t3a, t3a-cross, mm-tta, oracle]
  constant_rhos: [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]
  adaptive_rhos: [paper, slides, agreement]
  strangers: 0.3
  tuned_on: []
identify: {method: memory, false_alarm: 0.03}
extractor: {gaussians: 32, dimensions: 200, epochs: 12, augment: 2, devices: 1, strategy: auto}
models: {dir: null}
cache: {dir: null}
