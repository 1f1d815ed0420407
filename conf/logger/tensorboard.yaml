# Event files in each run's tensorboard/. Needs the extra of that name.
_target_: renobench.training.loggers.TensorBoard
