# The spectral neural operator: a network on Fourier coefficients.
_target_: renobench.models.SNO
width: 256
depth: 2
max_wavenumber: 8 # Of the dense network. The linear term has the whole band.
activation: gelu
default_lr: 0.01
