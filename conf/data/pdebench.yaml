# A file of PDEBench.
_target_: renobench.data.files.pdebench.PDEBench
path: ???
test_path: null # A file or a list. Without one, the last fifth of the samples is the test set.
frame: null # Overrules what the file says.
input_time: 0
target_time: -1
resolution: null # The file's own, unless set. A coarser one projects.
n_train: null
n_val: null # A tenth of the training samples, unless set. 0 for none.
n_test: null
split: ordered # Or random, for a file whose samples are sorted.
seed: 0 # Of the random split.
