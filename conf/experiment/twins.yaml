# @package _global_
# Each alias-free model beside its baseline, on three data sets.
defaults:
  - override /hydra/launcher: local

experiment:
  cases:
    - data=bandlimited,navier_stokes eval.resolutions=[61,62,63,92,121]
    - data=burgers eval.resolutions=[128,129,130,191,256,511]

hydra:
  sweeper:
    params:
      model: fno,fno_alias_free,bfno,bfno_alias_free
      seed: 0,1,2
