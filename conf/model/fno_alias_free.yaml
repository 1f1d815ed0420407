# The FNO with every activation projected on the band.
_target_: renobench.models.AliasFreeFNO
width: 24
depth: 4
max_wavenumber: 12
activation: gelu
beta: 4.0 # The sharpness of softplus.
bandlimit: null # The training frame's, unless set.
default_lr: 0.01
