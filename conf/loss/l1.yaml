_target_: renobench.training.losses.Lp
p: 1
