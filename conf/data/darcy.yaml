# −∇·(a∇u) = 1 with u = 0 on the edge, for two materials. Not periodic.
_target_: renobench.data.pde.darcy.Darcy
resolution: 61
truth_resolution: 128
permeabilities: [3.0, 12.0]
n_train: 256
n_val: 64
n_test: 256
seed: 0
