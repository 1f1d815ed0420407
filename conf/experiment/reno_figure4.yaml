# @package _global_
# Figure 4 of the ReNO paper, with its task and its training settings.
defaults:
  - override /data: random_pairs
  - override /hydra/launcher: local

experiment:
  cases:
    - model=unet model.width=16 model.depth=5 trainer.batch_size=8
    - model=fno model.width=32 model.max_wavenumber=15
    - model=sno model.width=256 model.max_wavenumber=30
  figures: [figure4]

trainer:
  epochs: 500
  batch_size: 32
optimizer:
  lr: 0.002
eval:
  samples: null
  resolutions: [21, 31, 41, 51, 57, 59, 61, 63, 65, 71, 81, 101, 121, 151, 181, 205, 229]
