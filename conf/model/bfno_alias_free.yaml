# The Bregman FNO with every activation projected on the band.
_target_: renobench.models.AliasFreeBFNO
width: 24
depth: 4
max_wavenumber: 12
activation: softplus
beta: 4.0 # The sharpness of softplus.
bandlimit: null # The training frame's, unless set.
default_lr: 0.01
