epochs: 12
batch_size: 8
checkpoint_seconds: 10 # The least time between two checkpoints.
