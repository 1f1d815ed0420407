_target_: renobench.training.losses.H1
