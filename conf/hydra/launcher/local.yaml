# Jobs side by side on this machine, which share out its cores.
defaults: [joblib, _self_]
n_jobs: -1 # At most this many at once; -1 is one per core.
batch_size: 1
