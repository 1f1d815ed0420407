_target_: renobench.training.losses.RelativeH1
