# The vorticity of a decaying flow in two dimensions.
_target_: renobench.data.pde.navier_stokes.NavierStokes
resolution: 61
truth_resolution: 127
bandlimit: 30 # Of the inputs.
decay: 2.0 # Their spectrum falls as (|k|² + 9)^-decay.
amplitude: 1.0
viscosity: 0.0001
time: 0.75
n_train: 384
n_val: 64
n_test: 256
seed: 0
