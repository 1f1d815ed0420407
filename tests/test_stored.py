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
