# ∂ₜu + u ∂ₓu = ν ∂ₓ²u in one dimension.
_target_: renobench.data.pde.burgers.Burgers
resolution: 128
truth_resolution: 511
bandlimit: 30 # Of the inputs.
decay: 2.0 # Their spectrum falls as (|k|² + 9)^-decay.
amplitude: 0.5
viscosity: 0.005
time: 0.5
n_train: 1024
n_val: 128
n_test: 512
seed: 0
