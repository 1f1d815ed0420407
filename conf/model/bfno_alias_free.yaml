# The Bregman FNO with every activation projected on the band.
defaults: [fno_alias_free, _self_]
_target_: renobench.models.AliasFreeBFNO
activation: softplus
