"""What a release has stored must open, whole, in every later one."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import json_of, rows_of

import renobench

STORED = Path(__file__).parent / "stored"


@pytest.fixture(params=sorted(path.name for path in STORED.iterdir()))
def stored(request, cli):
    shutil.copytree(STORED / request.param, ".", dirs_exist_ok=True)


@pytest.mark.usefixtures("stored")
def test_a_stored_run_reports_and_evaluates_as_it_did(cli):
    assert "1 finished, 1 interrupted" in cli("report runs=runs")
    before = rows_of("runs/finished/aliasing.csv")
    assert [row["eps_l2"] for row in rows_of("runs/report/aliasing.csv")] == [
        r["eps_l2"] for r in before
    ]
    assert "Generating" not in cli("eval-resolution runs=runs/finished eval.resolutions=[5,8]")
    for old, new in zip(before, rows_of("runs/finished/aliasing.csv"), strict=True):
        for name in ("eps_l2", "test_error", "shift_error"):
            assert float(new[name]) == pytest.approx(float(old[name]), rel=1e-3, abs=1e-6)
    assert renobench.load_model("runs/finished")(torch.zeros(1, 1, 9)).shape == (1, 1, 9)


@pytest.mark.usefixtures("stored")
def test_a_stored_checkpoint_continues_to_the_same_result(cli):
    assert "Continuing from step 1 " in cli("train resume=runs/interrupted")
    errors = [
        json_of(f"runs/{name}/metrics.json")["test_error"] for name in ("interrupted", "finished")
    ]
    assert errors[0] == pytest.approx(errors[1], rel=1e-4)


@pytest.mark.usefixtures("stored")
def test_a_later_format_is_refused(cli):
    path = Path("runs/finished/config.yaml")
    path.write_text(path.read_text().replace("format_version: ", "format_version: 9"))
    assert "Upgrade renobench" in cli("eval-resolution runs=runs/finished", code=2)


def test_a_users_class_with_errors_in_raw_units_is_checked_by_that_measure(cli, monkeypatch):
    shutil.copytree(STORED / "v1", ".", dirs_exist_ok=True)
    before = rows_of("own/aliasing.csv")
    assert "ε ≤ 0.5" in cli("eval-resolution runs=own eval.resolutions=[5,8]")
    [aside] = Path("own").glob("aliasing_until_*.csv")
    assert rows_of(aside) == before
    old, new = before, rows_of("own/aliasing.csv")
    assert float(new[1]["eps_l2"]) == pytest.approx(float(old[1]["eps_l2"]), rel=1e-3)
    assert float(new[0]["test_error"]) != pytest.approx(float(old[0]["test_error"]), rel=1e-3)
    monkeypatch.setattr(torch.nn.Tanh, "forward", lambda self, x: 5 * x)
    assert "code has changed" in cli("eval-resolution runs=own eval.resolutions=[8]", 2)


def test_a_run_of_version_1_is_sent_again_with_its_own_command(cli):
    shutil.copytree(STORED / "v1", ".", dirs_exist_ok=True)
    data = "data.dim=1 data.resolution=5 data.bandlimit=2 data.n_train=4 data.n_test=2"
    rest = "model=bfno model.width=2 model.depth=1 trainer.epochs=2 trainer.batch_size=2"
    assert "Continuing from step 1 " in cli(f"train {data} {rest} hydra.run.dir=runs/interrupted")
    assert json_of("runs/interrupted/metrics.json")["val_error"] is None
