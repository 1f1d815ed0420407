# The Fourier neural operator: v ← σ(A v).
_target_: renobench.models.FNO
width: 24
depth: 4
max_wavenumber: 12
activation: gelu
beta: 4.0 # The sharpness of softplus: smooth enough to dealias, and bent enough to learn quickly.
padding: 0.125 # The fraction of the domain that is added to non-periodic axes.
default_lr: 0.01
