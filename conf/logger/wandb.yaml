# Weights & Biases, with its files in each run's wandb/. Needs the extra of that name.
_target_: renobench.training.loggers.WandB
project: renobench
entity: null
mode: null # online or offline; unless set, W&B's own setting.
