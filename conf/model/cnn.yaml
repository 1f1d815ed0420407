# A stack of circular convolutions.
_target_: renobench.models.CNN
width: 16
depth: 4
kernel_size: 5
activation: gelu
default_lr: 0.01
