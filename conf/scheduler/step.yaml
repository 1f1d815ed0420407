_target_: renobench.training.schedules.Step
stages: 5
gamma: 0.5
