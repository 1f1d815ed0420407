# ∂ₜu + c ∂ₓu = 0. The solution is bandlimited, so it is exact on every grid.
_target_: renobench.data.pde.advection.Advection
dim: 1
resolution: 61
bandlimit: 30 # Of the inputs.
decay: 2.0 # Their spectrum falls as (|k|² + 9)^-decay.
amplitude: 1.0
velocity: 1.0
time: 0.25
n_train: 256
n_val: 128
n_test: 512
seed: 0
