# −Δu = f. The solution is bandlimited, so it is exact on every grid.
_target_: renobench.data.pde.poisson.Poisson
dim: 2
resolution: 61
bandlimit: 30 # Of the inputs.
decay: 1.0 # Their spectrum falls as (|k|² + 9)^-decay.
amplitude: 1.0
n_train: 256
n_val: 128
n_test: 512
seed: 0
