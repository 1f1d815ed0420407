# One Slurm job array, on CPUs. The keys are those of submitit.
_target_: renobench.experiment.launchers.slurm.Slurm

name: renobench
partition: null
account: null
qos: null
constraint: null
exclude: null
comment: null

timeout_min: 60
nodes: 1
tasks_per_node: 1
cpus_per_task: 4
mem_gb: 8
mem_per_cpu: null
gpus_per_node: null
gpus_per_task: null
cpus_per_gpu: null
mem_per_gpu: null
gres: null
array_parallelism: 64

# At the time limit a job saves itself and is requeued, up to this many times.
max_num_timeout: 100
signal_delay_s: 30
stderr_to_stdout: true
additional_parameters:
  requeue: true
# Since Slurm 22.05, srun does not inherit the cores that sbatch asked for.
setup: ["export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK"]
