import json
from pathlib import Path

import pytest
from helpers import SMALL, interrupt_at, rows_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from renobench.training import loggers


def stopped_and_resumed(cli, monkeypatch, logger):
    with monkeypatch.context() as patch:
        interrupt_at(patch, 7)
        cli(f"train {SMALL} trainer.epochs=4 {logger} hydra.run.dir=run", 143)
    cli("train resume=run")
    return rows_of("run/history.csv")


def test_tensorboard_gets_each_epoch_once_across_a_resume(cli, monkeypatch):
    history = stopped_and_resumed(cli, monkeypatch, "logger=tensorboard")
    events = EventAccumulator("run/tensorboard").Reload()
    for name in ("train_loss", "val_error", "test_error", "lr"):
        expected = [(int(r["epoch"]), pytest.approx(float(r[name]))) for r in history if r[name]]
        assert [(event.step, event.value) for event in events.Scalars(name)] == expected


def test_wandb_continues_one_run(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for kind in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path))
    import wandb
    from wandb.proto.wandb_internal_pb2 import Record

    history = stopped_and_resumed(cli, monkeypatch, "logger=wandb logger.mode=offline")
    wandb.teardown()
    files = sorted(Path("run/wandb").glob("offline-*/*.wandb"))
    assert len({path.name for path in files}) == 1
    logged = {}
    for content in (path.read_bytes()[7:] for path in files):
        while content:  # LevelDB's log: a checksum, a length, a type, and a record.
            end = 7 + int.from_bytes(content[4:6], "little")
            row, content = Record.FromString(content[7:end]).history, content[end:]
            for item in (item for item in row.item if "train_loss" in (item.key, *item.nested_key)):
                logged[row.step.num] = json.loads(item.value_json)
    assert logged == {int(row["epoch"]): float(row["train_loss"]) for row in history}


@pytest.mark.parametrize("failing", ["__init__", "add_scalar", "close"])
def test_a_loggers_failure_loses_no_run(cli, monkeypatch, failing):
    monkeypatch.setattr(f"torch.utils.tensorboard.SummaryWriter.{failing}", lambda *_, **__: 1 / 0)
    output = cli(f"train {SMALL} logger=tensorboard hydra.run.dir=run")
    assert output.count("The logger failed") == 1
    assert len(rows_of("run/history.csv")) == 2


def test_a_missing_package_is_named_before_training(cli, monkeypatch):
    monkeypatch.setattr(loggers.WandB, "package", "absent_package")
    assert "pip install absent_package" in cli(f"train {SMALL} logger=wandb", 2)
    assert not Path("outputs").exists()
