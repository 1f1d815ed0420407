# The residual FNO: v ← v + σ(A v).
defaults: [fno, _self_]
_target_: renobench.models.ResFNO
