import os
import shutil
import signal
from pathlib import Path

import pytest
from helpers import SMALL, json_of, rows_of, same_weights, wait_for

from renobench.runs.folder import RunFolder, find_runs
from renobench.support.limits import cores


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
    cli(f"run {line} seed=0,1,2")
    assert Path("s/seed-0/checkpoint.pt").stat().st_mtime_ns == first
    assert len(rows_of("s/report/aliasing.csv")) == len(states("s")) == 3
    cli(f"train {line} seed=7")
    cli(f"train {line} seed=8")
    assert len(states("s")) == 5


def test_commands_in_the_same_second_get_their_own_folders(cli):
    for _ in range(2):
        cli(f"train {SMALL}")
    assert len(states("outputs")) == 2


def test_local_jobs_share_the_cores_survive_a_crash_and_stop_on_ctrl_c(cli, spawn):
    line = (
        f"train -m {SMALL} trainer.epochs=300 seed=0,1,2,3 hydra/launcher=local hydra.sweep.dir=s"
    )
    sweep, runs = spawn(line), [RunFolder(f"s/seed-{seed}") for seed in range(4)]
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


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_lone_local_job_does_not_outlive_its_sweep(cli, spawn, number):
    sweep = spawn(f"train {SMALL} trainer.epochs=999999 hydra/launcher=local hydra.sweep.dir=s")
    wait_for(RunFolder("s/0").checkpoint_file.exists)
    sweep.send_signal(number)
    sweep.wait(60)
    wait_for(lambda: RunFolder("s/0").status().get("cause") == "interrupted by SIGTERM", 30)
    assert "1 run: 1 interrupted" in cli("report runs=s")


def test_one_tolerance_judges_a_whole_report(cli):
    cli(f"run -m {SMALL} model=fno,cnn eval.resolutions=[10] hydra.sweep.dir=s")
    cli("eval-resolution runs=s model=fno eval.resolutions=[11] tolerance=100")
    assert cli("report runs=s").count("not equivalent") == 2
    assert "not equivalent" not in cli("report runs=s tolerance=100")
    cli("report runs=s model=cnn")
    assert [len(rows_of(f"s/{name}/runs.csv")) for name in ("report", "report_cnn")] == [2, 1]
    assert "holds other results" in cli("report runs=s hydra.run.dir=s/fno", 2)
    assert "Did you mean model.width?" in cli("eval-resolution runs=s model.widht=4", 2)
    assert "is a sweep" in cli("train resume=s", 2)
    assert "holds a sweep" in cli(f"train {SMALL} hydra.run.dir=s", 2)


def test_seeds_are_averaged_only_where_all_were_measured(cli):
    cli(f"train -m {SMALL} model=cnn seed=0,1,2 hydra.sweep.dir=s")
    cli("eval-resolution runs=s/seed-0 eval.resolutions=[10,30]")
    cli("eval-resolution runs=s/seed-1 eval.resolutions=[10]")
    assert "ε is from 2 of 3 seeds" in cli("report runs=s")
    [eps] = [r for r in rows_of("s/report/summary.csv") if r["measure"] == "largest_eps"]
    at_10 = [RunFolder(f"s/seed-{seed}").rows()[0].eps_varying for seed in (0, 1)]
    assert float(eps["mean"]) == pytest.approx(sum(at_10) / 2)


def test_an_evaluation_folder_never_answers_for_a_replaced_run(cli):
    for model in ("fno", "cnn"):
        shutil.rmtree("run", ignore_errors=True)
        cli(f"train {SMALL} model={model} hydra.run.dir=run")
        cli("eval-resolution runs=run eval.resolutions=[10] hydra.run.dir=e")
        assert rows_of("e/aliasing.csv")[0]["model"] == model


def test_a_run_makes_its_lost_files_again_and_overwrites_no_others(cli):
    cli(f"train {SMALL} hydra.run.dir=run")
    shutil.copytree("run", "whole")
    for name in ("metrics.json", "checkpoint.pt"):
        Path("run", name).unlink()
        cli("report runs=run")
        cli("train resume=run")
        assert same_weights("run", "whole")
        assert RunFolder("run").is_trained()
    Path("mine").mkdir()
    Path("mine/metrics.json").write_text("mine")
    assert "such as metrics.json" in cli(f"train {SMALL} hydra.run.dir=mine", 2)


def test_a_stored_tolerance_holds_until_another_is_given(cli):
    line = f"-m {SMALL} eval.resolutions=[10] hydra.sweep.dir=s"
    cli(f"train {line} tolerance=100")
    for command in (f"run {line}", "eval-resolution runs=s", "report runs=s", "audit runs=s"):
        assert "not equivalent" not in cli(command).lower()
    assert "not equivalent" not in Path("s/report/summary.tex").read_text()
    assert "not equivalent" in cli("report runs=s tolerance=1e-5")


@pytest.mark.parametrize("damage", ["cut", "flip"])
def test_a_sweep_that_is_sent_again_lists_a_damaged_checkpoint(cli, damage):
    cli(line := f"train -m {SMALL} seed=0,1 hydra.sweep.dir=s")
    path = Path("s/seed-1/checkpoint.pt")
    content = bytearray(path.read_bytes())
    content[200] ^= 1
    path.write_bytes(content[:-200] if damage == "cut" else content)
    assert "1 finished, 1 damaged" in cli(line, 2)
    path.unlink()
    assert "2 finished" in cli(line)


def test_new_seeds_keep_the_sweeps_splits_and_tolerance(cli):
    line = f"run -m {SMALL} eval.resolutions=[10] hydra.sweep.dir=s"
    cli(f"{line} seed=0,1 tolerance=100")
    output = cli(line.replace("data.n_val=3 data.n_test=4", "seed=0,1,2"))
    assert "Skipping 2 finished runs" in output
    assert "not equivalent" not in output
    assert json_of("s/seed-2/metrics.json")["test_samples"] == 4
    assert "data.n_test is 4, not 5" in cli(f"{line} seed=0,1 data.n_test=5", 2)


def test_an_experiments_params_are_swept_without_being_asked(cli):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/rates.yaml").write_text(
        "# @package _global_\nhydra:\n  sweeper:\n    params:\n      optimizer.lr: 0.01,1e30\n"
    )
    output = cli(f"train {SMALL} experiment=rates -cd mine hydra.sweep.dir=s", 2)
    assert sorted(states("s").values()) == ["failed", "finished"]
    assert "| 1e+30 |" in Path("s/report/summary.md").read_text(), output
