import os
import signal
from pathlib import Path

from helpers import SMALL, json_of, rows_of, same_weights, wait_for

from renobench.limits import cores
from renobench.runs import Run, find_runs


def states(folder):
    return {run.folder.name: run.status()["state"] for run in find_runs(Path(folder))}


def test_a_failure_is_listed_and_stops_no_other_job(cli):
    output = cli(
        f"run -m {SMALL} optimizer.lr=1e12,0.01 eval.resolutions=[10] hydra.sweep.dir=s", 2
    )
    assert list(states("s").values()) == ["finished", "failed"]
    assert "Failed: s/lr-1000000000000.0: The loss became" in output
    assert "Traceback" in Path("s/lr-1000000000000.0/run.log").read_text()
    assert "The loss became" in Path("s/report/report.html").read_text()


def test_a_bad_job_stops_the_sweep_before_any_starts(cli):
    assert "relu has none" in cli(f"train -m {SMALL} model=fno,bfno model.activation=relu", 2)
    assert not Path("outputs").exists()


def test_sent_again_a_sweep_skips_extends_or_refuses(cli):
    line = f"-m {SMALL} eval.resolutions=[10] hydra.sweep.dir=s"
    cli(f"train {line} seed=0,1")
    first = Path("s/seed-0/checkpoint.pt").stat().st_mtime_ns
    assert "Skipping 2 finished runs" in cli(f"train {line} seed=0,1,2 model=fno")
    assert Path("s/seed-0/checkpoint.pt").stat().st_mtime_ns == first
    assert "model.width is 4, not 5" in cli(f"train {line} seed=0,1 model.width=5", 2)
    assert "Continuing from step 6 of 6" in cli(f"run {line} seed=0,1,2")
    assert len(rows_of("s/report/aliasing.csv")) == len(states("s")) == 3


def test_commands_in_the_same_second_get_their_own_folders(cli):
    for _ in range(2):
        cli(f"train {SMALL}")
    assert len(states("outputs")) == 2


def test_local_jobs_share_the_cores_survive_a_crash_and_stop_on_ctrl_c(cli, spawn):
    line = (
        f"train -m {SMALL} trainer.epochs=300 seed=0,1,2,3 hydra/launcher=local hydra.sweep.dir=s"
    )
    sweep, runs = spawn(line), [Run(f"s/seed-{seed}") for seed in range(4)]
    wait_for(runs[0].checkpoint_file.exists)
    os.kill(runs[0].status()["pid"], signal.SIGKILL)
    wait_for(runs[2].checkpoint_file.exists)
    os.killpg(sweep.pid, signal.SIGINT)
    output = sweep.communicate()[0]
    assert (sweep.returncode, "Traceback" in output) == (130, False)
    assert "hydra.sweep.dir=s" in output
    assert runs[0].status()["cause"] == "its process was killed by SIGKILL"
    assert "running" not in states("s").values()
    assert runs[0].status()["threads"] * min(cores(), 4) <= cores()

    assert spawn(line).wait() == 0
    cli(f"train {SMALL} trainer.epochs=300 seed=2 hydra.run.dir=alone")
    assert set(states("s").values()) == {"finished"}
    if json_of("alone/status.json")["threads"] == runs[2].status()["threads"]:
        assert same_weights("alone", runs[2].folder)
    assert spawn("eval-resolution runs=s eval.resolutions=[10] hydra/launcher=local").wait() == 0
    assert [len(run.rows()) for run in runs] == [1] * 4
