# Gaussian random fields with a nonlinear, non-local target that is free of aliasing.
_target_: renobench.data.bandlimited.Bandlimited
dim: 2
resolution: 61
bandlimit: 30
n_train: 256
n_val: 128
n_test: 256
seed: 0
