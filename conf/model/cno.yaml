# The convolutional neural operator; wrapped on other grids.
_target_: renobench.models.CNO
width: 16
depth: 3
activation: gelu
