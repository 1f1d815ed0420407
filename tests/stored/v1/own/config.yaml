format_version: 1
command: run
device: auto
paths:
  data: data
  outputs: outputs
tolerance: 0.5
seed: 0
model:
  name: net
  _target_: stored_model.Net
data:
  name: file
  _target_: renobench.data.files.generic.File
  path: pairs.npz
  test_path: null
  target_path: null
  test_target_path: null
  input: null
  target: null
  axes:
  - sample
  - channel
  - x
  target_axes: null
  frame: periodic
  coordinates: null
  input_time: 0
  target_time: -1
  resolution: null
  n_train: null
  n_test: null
cure:
  name: none
  wrap: false
  penalty: 0.0
  scales: []
trainer:
  name: default
  epochs: 1
  batch_size: 8
  checkpoint_seconds: 10
optimizer:
  name: adamw
  _target_: renobench.training.optimizers.Adam
  lr: 0.003
  betas:
  - 0.9
  - 0.999
  weight_decay: 0.01
  decoupled: true
scheduler:
  name: cosine
  _target_: renobench.training.schedules.Cosine
  warmup: 0.1
loss:
  name: h1
  _target_: renobench.training.losses.RelativeH1
eval:
  name: default
  resolutions:
  - 5
  - 8
  frame: null
  test_path: null
  test_target_path: null
