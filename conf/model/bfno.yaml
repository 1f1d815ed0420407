# The Bregman FNO: v ← σ(σ⁻¹(v) + A v).
defaults: [fno, _self_]
_target_: renobench.models.BFNO
activation: softplus
