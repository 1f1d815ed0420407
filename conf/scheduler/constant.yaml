_target_: renobench.training.schedules.Constant
