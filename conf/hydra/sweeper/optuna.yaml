# A search for the lowest validation error, with Optuna's TPE sampler.
n_trials: 20 # In all: a search that is sent again counts those that it has.
n_jobs: 4 # The trials that are drawn together, and handed to the launcher together.
direction: minimize
sampler:
  seed: 0
  n_startup_trials: 10 # These are drawn at random.
params: null # The space, if it is not on the command line.
