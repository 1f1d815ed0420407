# One Slurm job array, with a GPU for each job.
defaults: [slurm, _self_]
gpus_per_node: 1
mem_gb: 16
