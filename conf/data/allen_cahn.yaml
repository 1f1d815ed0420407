# ∂ₜu = ν Δu + u − u³.
_target_: renobench.data.pde.allen_cahn.AllenCahn
dim: 2
resolution: 61
truth_resolution: 127
bandlimit: 30 # Of the inputs.
decay: 2.0 # Their spectrum falls as (|k|² + 9)^-decay.
amplitude: 0.3
diffusivity: 0.0001
time: 4.0
n_train: 256
n_val: 64
n_test: 256
seed: 0
