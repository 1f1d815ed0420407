# The Bregman FNO: v ← σ(σ⁻¹(v) + A v).
_target_: renobench.models.BFNO
width: 24
depth: 4
max_wavenumber: 12
activation: softplus
beta: 4.0 # The sharpness of softplus.
padding: 0.125 # The fraction of the domain that is added to non-periodic axes.
default_lr: 0.01
