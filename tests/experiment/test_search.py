"""Searches, from the command line and from Python."""

import math
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import SMALL, bandlimited, json_of, rows_of, same_weights, wait_for
from optuna.distributions import FloatDistribution, IntDistribution
from torch import nn

import renobench
from renobench.data import Bandlimited
from renobench.experiment.search.space import Sampler, choice, steps
from renobench.report import sweep
from renobench.runs.folder import RunFolder
from renobench.support.errors import UserError

BASE = f"{SMALL} data.dim=1 data.n_val=4"
SEARCH = f"train {BASE} hydra/sweeper=optuna hydra.sweep.dir=s"
RATE = "'optimizer.lr=tag(log,interval(1e-4,1e-1))'"


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    """They would take most of the time here, and have tests of their own."""
    monkeypatch.setattr(sweep, "_figures", lambda *_: ())
    for name in ("draw_learning_curve", "draw_prediction"):
        monkeypatch.setattr(f"renobench.experiment.train.{name}", lambda *_: None)


def trials(folder="s"):
    return rows_of(f"{folder}/report/trials.csv")


def statuses(folder="s"):
    return {path: path.read_text() for path in Path(folder).glob("*/status.json")}


def best_of(folder="s"):
    errors = {p.parent: json_of(p)["val_error"] for p in Path(folder).glob("*/metrics.json")}
    return min(errors, key=errors.get)


def drawn(space, error_of, count, seed=0):
    history = []
    while len(history) < count and (point := Sampler(seed).draw(space, history)):
        history.append((point, error_of(**point)))
    return history


def test_the_winning_command_trains_the_winning_run(cli):
    space = f"{RATE} 'model.width=int(interval(3,6))' model=fno,bfno 'cure.scales=[],[1,2]'"
    output = cli(f"{SEARCH} {space} hydra.sweeper.n_trials=3")
    command = Path("s/report/best_command.txt").read_text().strip()
    assert output.endswith(f"{command}\n")
    assert f"Best run: {best_of()}" in output
    assert "study" not in output  # Optuna's log
    for row in trials():
        settings = RunFolder(row["run"]).settings.flat()
        assert settings["optimizer.lr"] == float(row["optimizer.lr"])
        assert settings["model.width"] == int(row["model.width"])
        assert float(row["val_error"]) == json_of(f"{row['run']}/metrics.json")["val_error"]
    cli(f"{command.removeprefix('renobench ')} hydra.run.dir=again")
    assert same_weights("again", best_of())
    cli("report runs=s")
    assert shlex.split(command)[-1] in Path("s/report/report.html").read_text()


def test_the_test_error_chooses_nothing_and_the_loss_changes_no_measure(cli):
    line = f"{SEARCH} optimizer.lr=1e-12 loss=l1,h1"
    cli(line)
    first, second = (float(row["val_error"]) for row in trials())  # Both are still untrained.
    assert first == pytest.approx(second)
    line = f"{SEARCH} optimizer.lr=0.0001,0.03 hydra.sweep.dir=rates"
    assert "no new point after 2 trials" in cli(line)
    best = best_of("rates")
    for path in Path("rates").glob("*/metrics.json"):
        run = RunFolder(path.parent)
        error = 9.0 if path.parent == best else 1e-9
        run.write_metrics(type(run.metrics())(**vars(run.metrics()) | {"test_error": error}))
    assert f"Best run: {best}" in cli(line)


def test_an_experiments_search_gives_a_command_that_searches_no_more(cli):
    Path("my conf/experiment").mkdir(parents=True)
    Path("my conf/experiment/mine.yaml").write_text(
        "# @package _global_\n"
        "defaults: [override /hydra/sweeper: optuna]\n"
        "hydra:\n"
        "  sweep: {dir: s}\n"
        "  sweeper:\n"
        "    n_trials: 2\n"
        "    params:\n"
        "      optimizer.lr: range(0.01,0.04,0.01)\n"
        "      model.activation: tanh\n"
    )
    cli(f"run {BASE} experiment=mine eval.resolutions=[9] --config-dir 'my conf'")
    assert {row["optimizer.lr"] for row in trials()} < {"0.01", "0.02", "0.03"}
    assert len(rows_of("s/report/aliasing.csv")) == 2
    command = Path("s/best_command.txt").read_text().removeprefix("renobench ")
    assert "2 runs: 2 finished" in cli(f"{command} -m seed=0,1")
    [again] = Path("outputs").glob("*/seed-0")
    assert same_weights(again, best_of())


def test_failed_and_invalid_trials_stop_no_other_and_are_not_repeated(cli):
    line = f"{SEARCH} optimizer.lr=0.01,1e30 'model.depth=range(0,2)'"
    cli(line)
    assert {(row["optimizer.lr"], row["model.depth"]): row["state"] for row in trials()} == {
        ("0.01", "0"): "invalid",
        ("0.01", "1"): "finished",
        ("1e+30", "0"): "invalid",
        ("1e+30", "1"): "failed",
    }
    before, table = statuses(), trials()
    cli(line)
    assert (statuses(), trials()) == (before, table)
    output = cli(f"{SEARCH} optimizer.lr=1e30,1e31 hydra.sweep.dir=none", code=2)
    assert "No trial has finished" in output
    assert not Path("none/best_command.txt").exists()


def test_two_spellings_of_a_value_are_trained_once(cli):
    cli(f"{SEARCH} model.width=4,4.0")
    assert len(trials()) == 2
    assert len(statuses()) == 1


def test_a_killed_search_ends_as_an_undisturbed_one_and_can_be_extended(cli, spawn):
    sweeper = "hydra.sweeper.n_jobs=1 hydra.sweeper.sampler.n_startup_trials=2"
    line = f"{SEARCH} {RATE} trainer.epochs=60 trainer.checkpoint_seconds=0 {sweeper}"
    cli(f"{line} hydra.sweeper.n_trials=4 hydra.sweep.dir=whole")
    process = spawn(f"{line} hydra.sweeper.n_trials=3")
    wait_for(Path("s/trial-001/checkpoint.pt").exists)
    process.send_signal(signal.SIGSTOP)
    assert "holds a live search" in cli(line, code=2)
    process.kill()
    process.wait()
    first = Path("s/trial-000/status.json").read_text()
    assert "Continuing from step" in cli(f"{line} hydra.sweeper.n_trials=3")
    assert Path("s/trial-000/status.json").read_text() == first
    assert "Skipping 3 finished trials" in cli(f"{line} hydra.sweeper.n_trials=4")
    assert [row | {"run": ""} for row in trials()] == [row | {"run": ""} for row in trials("whole")]


def test_a_folder_holds_one_search(cli):
    line = f"{SEARCH} {RATE} hydra.sweeper.n_trials=1"
    cli(line)
    before = statuses(), json_of("s/search.json")
    more = f"{line} hydra.sweeper.n_trials=2"
    assert "another space: optimizer.lr" in cli(f"{more} 'optimizer.lr=interval(1e-4,1e-1)'", 2)
    assert "another space: model.width" in cli(f"{more} model.width=4,5", code=2)
    assert "trainer.epochs is 2, not 3" in cli(f"{more} trainer.epochs=3", code=2)
    assert "holds a search" in cli(f"train -m {BASE} hydra.sweep.dir=s", code=2)
    assert "not a search's" in cli(f"{line} hydra.sweep.dir=s/trial-000", code=2)
    assert (statuses(), json_of("s/search.json")) == before


def test_trials_run_side_by_side(cli):
    cli(f"{SEARCH} {RATE} hydra.sweeper.n_trials=2 hydra/launcher=local -m")
    assert [row["state"] for row in trials()] == ["finished", "finished"]
    assert len({json_of(path)["pid"] for path in statuses()}) == 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("", "nothing to search"),
        (f"{RATE} seed=0,1", "lucky run"),
        ("data.resolution=9,11", "same data"),
        ("model.width=4,5 'data.n_train=${model.width}'", "would not compare"),
        (f"{RATE} data.n_val=0", "no validation samples"),
        ("device=cpu,auto", "no hyperparameter"),
        ("model.widht=4,5", "Did you mean model.width?"),
        ("model=fno,fnoo", "Did you mean fno?"),
        ("'model.width=interval(4,8)'", "integer"),
        ("'optimizer.lr=interval(1,0.1)'", "start < end"),
        ("'optimizer.lr=tag(log,interval(0,1))'", "0 < start"),
        ("'optimizer.lr=tag(lgo,interval(0.1,1))'", "the only tag is log"),
        ("'model.width=tag(log,range(1,9))'", "log is for interval"),
        ("'model.width=range(4,4)'", "empty"),
        ("'model=glob(*)'", "List the values"),
        (f"{RATE} hydra.sweeper.n_trials=0", "hydra.sweeper.n_trials=0 is not valid"),
        (f"{RATE} hydra.sweeper.n_trails=3", "Did you mean hydra.sweeper.n_trials?"),
        (f"{RATE} hydra.sweeper.direction=maximize", "minimize"),
        (f"{RATE} experiment=cures", "has cases"),
        (f"{RATE} resume=s", "takes no resume"),
    ],
)
def test_bad_input_is_refused_before_any_training(cli, monkeypatch, overrides, message):
    monkeypatch.setattr("renobench.experiment.search.plan._MAX_PROBES", 2)
    output = cli(f"{SEARCH} {overrides}", code=2)
    assert message in output
    assert output.count("\n") == 1
    assert not Path("s").exists()


def test_an_interval_or_a_sweepers_key_points_to_the_search(cli):
    assert "hydra/sweeper=optuna" in cli(f"train -m {RATE}", code=2)
    assert "hydra/sweeper=optuna" in cli("train hydra.sweeper.n_trials=3", code=2)
    assert "report takes no hydra/sweeper" in cli("report hydra/sweeper=optuna", code=2)


def test_the_sampler_learns_to_avoid_failures_and_nears_the_optimum():
    def error_of(x):
        return math.inf if x > 1e-3 else abs(math.log10(x) + 4)

    history = drawn({"x": FloatDistribution(1e-6, 1e3, log=True)}, error_of, 40)
    late = [error for _, error in history[20:]]
    assert late.count(math.inf) <= 6  # At random, two in three would fail.
    assert min(late) < 0.1


def test_no_point_is_drawn_twice_and_a_range_ends_before_its_stop():
    space = {"a": choice("a", "xy"), "b": steps("b", 0.1, 0.4, 0.1), "c": steps("c", 8, 2, -3)}
    points = [tuple(point.values()) for point, _ in drawn(space, lambda a, b, c: b * c, 99)]
    assert sorted(points) == [(a, b, c) for a in "xy" for b in (0.1, 0.2, 0.3) for c in (5, 8)]


def test_rounding_keeps_a_narrow_interval_and_the_seed_decides_the_points():
    space = {"x": FloatDistribution(0.99991, 0.99999, log=True)}
    first, again, other = (drawn(space, lambda x: x, 9, seed) for seed in (0, 0, 1))
    assert first == again != other
    assert len(first) == 9
    assert all(0.99991 <= x <= 0.99999 and round(x, 8) == x for _, x in first)


def test_python_searches_a_module_and_its_call_trains_the_winner(cli):
    model = nn.Sequential(nn.Conv1d(1, 4, 1), nn.GELU(), nn.Conv1d(4, 1, 1))
    x = bandlimited((9,), 4, batch=30, dtype=torch.float32)
    data, before = (x, x**2), model[0].weight.clone()
    space = {"lr": [0.001, 0.03, 1e30], "optimizer": [torch.optim.RMSprop]}
    best, table = renobench.search(model, data, space, folder="s", epochs=3)
    assert torch.equal(model[0].weight, before)
    assert dict(zip(table.lr, table.state, strict=True))[1e30] == "failed"
    assert best.metrics["val_error"] == table.val_error.min()
    assert best.model(x).shape == x.shape
    names = {"renobench": renobench, "torch": torch, "model": model, "data": data}
    assert same_weights(eval(Path("s/best_command.txt").read_text(), names).folder, best.folder)


def test_python_searches_a_models_keys_and_refuses_bad_input(cli):
    data = Bandlimited(dim=1, resolution=9, bandlimit=4, n_train=12, n_val=4, n_test=4)
    space = {"width": IntDistribution(3, 9), "model.depth": range(1, 3)}
    found = renobench.search("fno", data, space, n_trials=2, epochs=1, sampler={"seed": 3})
    winner = found.trials.loc[found.trials.val_error.idxmin()]
    assert RunFolder(found.best.folder).settings.flat()["model.width"] == winner.width
    for space, message in [
        ({}, "something to search"),
        ({"lr": (0.1, 0.2)}, "FloatDistribution"),
        ({"lr": []}, "no values"),
        ({"epochs": [1, 2]}, "both in the space and a keyword"),
        ({"seed": [0, 1]}, "lucky run"),
        ({"widht": [4]}, "Did you mean width"),
    ]:
        with pytest.raises(UserError, match=message):
            renobench.search("fno", data, space, epochs=1, folder="bad")
    assert not Path("bad").exists()


def test_other_commands_do_not_import_optuna():
    code = "import sys, renobench.cli.commands, renobench.experiment.sweep as s; "
    subprocess.run([sys.executable, "-c", f"{code}assert 'optuna' not in sys.modules"], check=True)
