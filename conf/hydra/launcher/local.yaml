# Jobs side by side on this machine, which share out its cores.
_target_: renobench.experiment.launchers.local.Local
n_jobs: -1 # At most this many at once; -1 is one per core.
