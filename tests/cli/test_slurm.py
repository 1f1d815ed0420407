"""Real job arrays. `make test-slurm` runs these in a network namespace with only loopback."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from helpers import SMALL, json_of, rows_of, same_weights, wait_for

from renobench.runs.folder import RunFolder

pytestmark = pytest.mark.slurm

CONFIG = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.sock,cred_expire=5
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
KillWait=10
SchedulerParameters=sched_interval=1,batch_sched_delay=0
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
NodeName=n1 NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=4 RealMemory=64000
PartitionName=debug Nodes=n1 Default=YES
"""
SLURM = "hydra/launcher=slurm hydra.launcher.cpus_per_task=1 hydra.launcher.partition=debug"
LONG = f"{SMALL} trainer.epochs=800"


def shell(*words):
    return subprocess.run(words, capture_output=True, text=True, check=False, timeout=60).stdout


@pytest.fixture(scope="module", autouse=True)
def cluster():
    """A one-node Slurm of our own."""
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        Path(home).chmod(0o755)
        for folder in ("state", "spool"):
            Path(home, folder).mkdir()
        Path(home, "slurm.conf").write_text(CONFIG.format(home=home))
        patch.setenv("SLURM_CONF", f"{home}/slurm.conf")
        subprocess.run(["mungekey", "--create", f"--keyfile={home}/munge.key"], check=True)
        files = [f"--{name}-file={home}/munge.{name}" for name in ("key", "pid", "seed")]
        daemons = [subprocess.Popen(["munged", "-F", "-f", f"--socket={home}/munge.sock", *files])]
        try:
            wait_for(Path(home, "munge.sock").exists)
            daemons += [
                subprocess.Popen(c) for c in (["slurmctld", "-D"], ["slurmd", "-D", "-N", "n1"])
            ]
            wait_for(lambda: "idle" in shell("sinfo", "--noheader"))
            yield
        finally:
            shell("scancel", "--partition=debug")
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait(60)


def test_an_array_with_a_requeued_a_timed_out_and_a_failed_job(cli, spawn):
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/own.yaml").write_text("defaults: [fno, _self_]\nactivation: tanh\n")
    job = f"{LONG} model=own eval.resolutions=[10] --config-dir mine"
    cli(f"run {job} hydra.run.dir=alone")
    sweep = spawn(f"run -m {job} optimizer.lr=0.01,0.02,1e30 {SLURM} hydra.sweep.dir=s")
    requeued, timed_out = RunFolder("s/lr-0.01"), RunFolder("s/lr-0.02")
    wait_for(requeued.checkpoint_file.exists)
    shell("scontrol", "requeue", requeued.status()["slurm_job"])
    wait_for(timed_out.checkpoint_file.exists)
    os.kill(timed_out.status()["pid"], signal.SIGUSR2)  # Slurm's warning of the time limit
    Path("mine/model/own.yaml").write_text("broken: [")

    output = sweep.communicate(timeout=180)[0]
    assert sweep.returncode == 2, output
    assert "3 runs: 2 finished, 1 failed" in output
    assert "The loss became" in output
    assert output.count("Submitted") == 1
    for run in (requeued, timed_out):
        assert "Continuing from step" in run.log_file.read_text()
        assert [int(row["epoch"]) for row in rows_of(run.history_file)] == list(range(1, 801))
    assert same_weights("alone", requeued.folder)
    assert Path("s/report/aliasing.pdf").exists()


def test_ctrl_c_leaves_the_jobs_and_a_killed_job_is_noticed(cli, spawn):
    endless = f"{SMALL} trainer.epochs=999999"
    line = f"train {endless} {SLURM} hydra.launcher.cpus_per_task=2 hydra.sweep.dir=s"
    sweep, run = spawn(line), RunFolder("s/0")
    wait_for(run.checkpoint_file.exists)
    sweep.send_signal(signal.SIGINT)
    job = run.status()["slurm_job"]
    assert f"scancel {job}" in sweep.communicate(timeout=60)[0]
    assert (run.status()["state"], run.status()["threads"]) == ("running", min(2, os.cpu_count()))
    assert "Slurm still has 1 of its jobs" in cli(line, code=2)
    shell("scancel", job)
    wait_for(lambda: not shell("squeue", "--noheader"))
    assert run.status()["cause"] == "interrupted by SIGTERM"

    sweep = spawn(line)
    wait_for(lambda: run.status()["state"] == "running")
    os.kill(run.status()["pid"], signal.SIGKILL)
    assert "left the queue without a word" in sweep.communicate(timeout=60)[0]
    assert json_of(run.status_file.path)["state"] == "failed"


def test_evaluations_run_as_an_array_and_a_refusal_is_short(cli, spawn):
    cli(f"train -m {SMALL} seed=0,1 hydra.sweep.dir=s")
    assert (
        spawn(f"eval-resolution runs=s eval.resolutions=[10] {SLURM} hydra.sweep.dir=e").wait(90)
        == 0
    )
    assert len(rows_of("e/aliasing.csv")) == 2
    assert "_1" in json_of("e/jobs/1/status.json")["slurm_job"]
    output = spawn(f"train {SMALL} {SLURM} hydra.launcher.partition=none").communicate(timeout=60)[
        0
    ]
    assert "Slurm took no job" in output
    assert "Traceback" not in output


def test_a_search_sends_an_array_for_each_batch_and_outlives_its_command(cli, spawn):
    space = "optimizer.lr=0.003,0.01,1e30 hydra.sweeper.n_jobs=2"
    line = f"train {SMALL} hydra/sweeper=optuna {space} {SLURM} hydra.sweep.dir=s"
    search = spawn(line)
    next(text for text in search.stdout if "Submitted 2 jobs" in text)
    search.kill()
    wait_for(lambda: not shell("squeue", "--noheader"))

    search = spawn(line)
    output = search.communicate(timeout=180)[0]
    assert search.returncode == 0, output
    assert output.count("Submitted") == output.count("Submitted 1 job ") == 1
    states = {row["optimizer.lr"]: row["state"] for row in rows_of("s/report/trials.csv")}
    assert states == {"0.003": "finished", "0.01": "finished", "1e+30": "failed"}
    assert "hydra/launcher=slurm" in Path("s/best_command.txt").read_text()
