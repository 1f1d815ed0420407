# @package _global_
# The Bregman paper's depth study, on Burgers, with the same learning rates tried for each model.
defaults:
  - override /data: burgers
  - override /hydra/launcher: local

experiment:
  cases:
    - model=fno model.activation=relu
    - model=resfno model.activation=relu
    - model=bfno model.beta=1000
  figures: [weights]

model:
  width: 32
  max_wavenumber: 16
trainer:
  epochs: 20
  batch_size: 32
eval:
  resolutions: [64, 128, 129, 256]

hydra:
  sweeper:
    params:
      model.depth: 4,8,16,32,64
      optimizer.lr: 0.0003,0.001,0.003
