format_version: 1
command: run
device: auto
paths:
  data: data
  outputs: outputs
tolerance: null
seed: 0
model:
  name: bfno
  _target_: renobench.models.BFNO
  width: 2
  depth: 1
  max_wavenumber: 12
  activation: softplus
  beta: 4.0
  padding: 0.125
  default_lr: 0.01
data:
  name: bandlimited
  _target_: renobench.data.bandlimited.Bandlimited
  dim: 1
  resolution: 5
  bandlimit: 2
  n_train: 4
  n_test: 2
  seed: 0
cure:
  name: none
  wrap: false
  penalty: 0.0
  scales: []
trainer:
  name: default
  epochs: 2
  batch_size: 2
  checkpoint_seconds: 10
optimizer:
  name: adam
  _target_: renobench.training.optimizers.Adam
  lr: 0.01
  betas:
  - 0.9
  - 0.999
  weight_decay: 0.0
scheduler:
  name: cosine
  _target_: renobench.training.schedules.Cosine
  warmup: 0.1
loss:
  name: l2
  _target_: renobench.training.losses.RelativeLp
  p: 2
eval:
  name: default
  resolutions:
  - 5
  - 8
  frame: null
  test_path: null
