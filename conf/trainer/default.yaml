epochs: 12
batch_size: 8
patience: null # Stop after so many epochs with no better validation error, and keep the best weights.
checkpoint_seconds: 10 # The least time between two checkpoints.
