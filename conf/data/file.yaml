# Arrays in an HDF5, NetCDF, zarr, .npy, .npz, .pt or .mat file.
_target_: renobench.data.files.generic.File
path: ???
test_path: null # A file or a list. Without one, the last fifth of the samples is the test set.
target_path: null
test_target_path: null
input: null
target: null
axes: null # Such as [sample,x,y,channel].
target_axes: null
frame: null # Required: periodic, centres, nodes, open_nodes, …
coordinates: null
input_time: 0
target_time: -1
resolution: null # The file's own, unless set. A coarser one projects.
n_train: null
n_val: null # A tenth of the training samples, unless set. 0 for none.
n_test: null
split: ordered # Or random, for a file whose samples are sorted.
seed: 0 # Of the random split.
