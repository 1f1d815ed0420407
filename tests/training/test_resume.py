import os
import random
import signal
import time
from pathlib import Path

import pytest
import torch
import yaml
from helpers import SMALL, interrupt_at, json_of, rows_of, same_weights, wait_for, weights_of

import renobench
from renobench.runs.folder import RunFolder
from renobench.training import loop

LONG = f"{SMALL} trainer.epochs=250 cure=penalty trainer.checkpoint_seconds=0"

NOISY = """
import random, numpy, torch
class Noisy(torch.nn.Sequential):
    def __init__(self, in_channels: int, width: int = 3):
        nn = torch.nn
        first, last = nn.Conv2d(in_channels, width, 1), nn.Conv2d(width, 1, 1)
        super().__init__(first, nn.BatchNorm2d(width), nn.Dropout(), last)
    def forward(self, x):
        return super().forward(x + self.training * (random.random() + numpy.random.rand()))
"""


def history(folder):
    return Path(folder, "history.csv").read_text()


def test_the_same_seed_gives_the_same_bits_and_another_does_not(cli):
    for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
        cli(f"train {SMALL} seed={seed} hydra.run.dir={folder}")
    assert (same_weights("a", "b"), same_weights("a", "c")) == (True, False)


@pytest.mark.parametrize("step", [2, 3, 6])  # within an epoch, at its end, and the last
@pytest.mark.parametrize("words", ["cure=mixed", "optimizer=sgd model=noisy --config-dir mine"])
def test_a_signal_loses_no_step(cli, monkeypatch, words, step):
    Path("mine/model").mkdir(parents=True)
    Path("mine/noisy_model.py").write_text(NOISY)
    Path("mine/model/noisy.yaml").write_text("_target_: noisy_model.Noisy\nwidth: 3\n")
    line = f"train {SMALL.replace('model.depth=2', '')} {words}"
    cli(f"{line} hydra.run.dir=whole")
    interrupt_at(monkeypatch, step)
    assert "resume=parts" in cli(f"{line} hydra.run.dir=parts", code=143)
    assert json_of("parts/status.json")["cause"] == "interrupted by SIGTERM"
    Path("mine/model/noisy.yaml").write_text("_target_: noisy_model.Noisy\nwidth: 99\n")
    assert f"Continuing from step {step} of 6" in cli("train resume=parts --config-dir mine")
    assert same_weights("whole", "parts")
    assert history("whole") == history("parts")


def test_a_status_that_vanishes_while_it_is_read_is_pending(cli, monkeypatch):
    cli(f"train {SMALL} hydra.run.dir=run")
    read = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: path.unlink() or read(path))
    assert RunFolder("run").status() == {"state": "pending"}


def test_killed_at_random_moments_it_ends_with_the_same_bits(cli, spawn):
    cli(f"train {LONG} hydra.run.dir=whole")
    run, moments = RunFolder("killed"), random.Random(0)
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGKILL):
        process = spawn(f"train {LONG} hydra.run.dir=killed")
        wait_for(lambda process=process: run.status().get("pid") == process.pid)
        if number == signal.SIGINT:
            os.kill(process.pid, signal.SIGSTOP)
            assert "holds a live run" in cli("train resume=killed", code=2)
            os.kill(process.pid, signal.SIGCONT)
        time.sleep(moments.uniform(0.1, 0.5))
        process.send_signal(number)
        assert process.wait() == (130 if number == signal.SIGINT else -9)
        assert run.status()["state"] == "failed"
    assert "died without a word" in run.status()["cause"]
    assert "Continuing from step" in cli("train resume=killed")
    assert same_weights("whole", "killed")
    assert history("whole") == history("killed")
    assert [int(row["epoch"]) for row in rows_of("killed/history.csv")] == list(range(1, 251))
    assert not list(run.folder.glob(".checkpoint*"))


@pytest.mark.parametrize("work", [0, 50])
def test_a_nan_fails_the_run_and_keeps_the_last_good_checkpoint(cli, monkeypatch, work):
    monkeypatch.setattr(loop, "_WORK_PER_CHECKPOINT", work)
    output = cli(f"train {LONG} optimizer.lr=1e12 hydra.run.dir=run", code=2)
    assert "Lower optimizer.lr" in output
    assert json_of("run/status.json")["state"] == "failed"
    assert all(weight.isfinite().all() for weight in weights_of("run").values())
    with pytest.warns(UserWarning, match="only"):
        assert renobench.load_model("run")(torch.randn(1, 1, 9, 9)).isfinite().all()


def test_other_settings_are_refused_by_name(cli):
    cli(f"train {SMALL} hydra.run.dir=run")
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    assert "model.width is 4, not 5" in cli(f"train {SMALL} model.width=5 hydra.run.dir=run", 2)
    assert "model is fno, not cnn" in cli("train resume=run model=cnn", 2)
    assert "Skipping 1 finished run" in cli("train resume=run model.width=4")
    assert before == {path: path.read_bytes() for path in Path("run").iterdir()}

    edited = yaml.safe_load(Path("run/config.yaml").read_text())
    edited["optimizer"]["lr"] = 0.5
    Path("run/config.yaml").write_text(yaml.safe_dump(edited))
    assert "optimizer.lr is 0.01, not 0.5" in cli("run resume=run", 2)


def test_a_silent_job_on_another_host_does_not_run_for_ever(tmp_path):
    run = RunFolder(tmp_path)
    run.status_file.path.write_text(
        '{"format_version": 1, "state": "running", "host": "elsewhere"}'
    )
    assert run.status()["state"] == "running"
    os.utime(run.status_file.path, (0, time.time() - 600))
    assert run.status()["state"] == "failed"
