_target_: renobench.training.optimizers.Adam
lr: 0.01
betas: [0.9, 0.999]
weight_decay: 0.01
decoupled: true
