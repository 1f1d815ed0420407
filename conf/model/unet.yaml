# A U-Net with max pooling; depth counts its scales.
_target_: renobench.models.UNet
width: 16
depth: 3
activation: gelu
