# One Slurm job array, on CPUs.
defaults: [submitit_slurm, _self_]

partition: null
account: null
timeout_min: 60
cpus_per_task: 4
mem_gb: 8
array_parallelism: 64

# At the time limit a job saves itself and is requeued, up to this many times.
max_num_timeout: 100
signal_delay_s: 30
stderr_to_stdout: true
additional_parameters:
  requeue: true
# Since Slurm 22.05, srun does not inherit the cores that sbatch asked for.
setup: ["export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK"]
