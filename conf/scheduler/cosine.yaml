_target_: renobench.training.schedules.Cosine
warmup: 0.1 # A fraction of all steps.
