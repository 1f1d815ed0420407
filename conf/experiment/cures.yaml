# @package _global_
# One FNO, plain and with each cure: on held-out inputs, and on memorised pairs.
defaults:
  - override /hydra/launcher: local

experiment:
  cases:
    - model=fno data=random_pairs trainer.epochs=100 cure=penalty cure.penalty=0.3,1.0
    - model=fno data=random_pairs trainer.epochs=100 cure=none
    - model=fno cure=none,wrapper,penalty,mixed seed=0,1,2
    - model=fno_alias_free seed=0,1,2

eval:
  resolutions: [41, 60, 61, 62, 63, 81, 96, 121, 161]
