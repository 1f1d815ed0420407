_target_: renobench.training.losses.RelativeLp
p: 1
