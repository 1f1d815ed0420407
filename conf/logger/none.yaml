# history.csv alone.
_target_: renobench.training.loggers.Logger
