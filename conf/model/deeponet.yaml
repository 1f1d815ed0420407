# DeepONet; wrapped on other grids.
_target_: renobench.models.DeepONet
width: 128
depth: 2
activation: gelu
