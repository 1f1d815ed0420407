# The ReNO paper's task: unrelated noise to memorise, with no test set.
_target_: renobench.data.random_pairs.RandomPairs
dim: 2
resolution: 61
bandlimit: 30
n_train: 128
n_val: 0
n_test: 0
seed: 0
