# @package _global_
# Does a finer grid gain anything? Training grids too coarse for the solution, and a finer truth.
defaults:
  - override /hydra/launcher: local

experiment:
  cases:
    - >-
      data=burgers data.resolution=33 data.bandlimit=16 data.truth_resolution=257
      eval.resolutions=[33,49,65,129,257]
    - >-
      data=navier_stokes data.resolution=25 data.bandlimit=12 data.truth_resolution=97
      data.viscosity=0.0003 data.n_test=128 eval.resolutions=[25,37,49,97]

hydra:
  sweeper:
    params:
      model: fno,fno_alias_free,bfno,bfno_alias_free,cnn
      seed: 0,1,2
