# @package _global_
# Every model, with its defaults, on the same data and for the same steps.
defaults:
  - override /hydra/launcher: local

experiment:
  cases:
    - model=fno,resfno,bfno,fno_alias_free,bfno_alias_free,cnn,unet,cno,sno,deeponet

eval:
  resolutions: [41, 60, 61, 62, 63, 81, 96, 121, 161]

hydra:
  sweeper:
    params:
      seed: 0,1,2
