"""Whatever chooses, chooses by validation, and the test set is measured once."""

from pathlib import Path

import h5py
import pytest
import scipy.stats
import torch
from helpers import SMALL, interrupt_at, json_of, rows_of, same_weights

import renobench
from renobench.training import loop

# At this rate the validation error soon stops falling.
PATIENT = f"train {SMALL} trainer.epochs=99 trainer.patience=2 optimizer.lr=0.1 scheduler=constant"


def errors(run, split):
    with h5py.File(next(Path("data").glob("*.h5"))) as file:
        x, y, trained = (
            torch.tensor(file[n][:]) for n in (f"{split}/input", f"{split}/target", "train/target")
        )
    outputs = renobench.load_model(run)(x).detach(), trained.mean()
    return [((output - y).flatten(1).norm(dim=1) / y.flatten(1).norm(dim=1)) for output in outputs]


def test_the_test_set_is_measured_once_with_its_standard_error_and_a_baseline(cli, monkeypatch):
    tested, measure = [], loop.errors
    monkeypatch.setattr(loop, "errors", lambda *a: tested.append(len(a[1]) == 5) or measure(*a))
    cli(f"train {SMALL} data.n_test=5 trainer.epochs=3 hydra.run.dir=run")
    assert sum(tested) == 1
    history, metrics = rows_of("run/history.csv"), json_of("run/metrics.json")
    assert [row["test_error"] for row in history] == ["", "", str(metrics["test_error"])]
    assert float(history[-1]["val_error"]) == metrics["val_error"]
    own, constant = errors("run", "test")
    assert metrics["test_error_se"] == pytest.approx(scipy.stats.sem(own), rel=1e-3)
    assert metrics["constant_error"] == pytest.approx(constant.mean().item(), rel=1e-4)


def test_early_stopping_keeps_the_best_weights_and_resumes_to_the_same_bits(cli, monkeypatch):
    cli(f"{PATIENT} hydra.run.dir=whole")
    curve = [float(row["val_error"]) for row in rows_of("whole/history.csv")]
    metrics = json_of("whole/metrics.json")
    assert metrics["val_error"] == min(curve) == curve[-3]
    assert metrics["best_epoch"] == len(curve) - 2 < 97
    assert errors("whole", "val")[0].mean().item() == pytest.approx(min(curve), rel=1e-4)
    interrupt_at(monkeypatch, 3 * len(curve) - 2)
    cli(f"{PATIENT} hydra.run.dir=parts", 143)
    cli("train resume=parts")
    assert same_weights("whole", "parts")
    assert rows_of("whole/history.csv") == rows_of("parts/history.csv")


@pytest.mark.parametrize("data", ["data.n_val=0", "data=random_pairs"])
def test_patience_needs_validation_samples(cli, data):
    assert "needs validation samples" in cli(f"train {data} trainer.patience=2", 2)
    assert not Path("outputs").exists()
