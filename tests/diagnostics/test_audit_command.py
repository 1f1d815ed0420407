import argparse
import shutil
from collections import defaultdict
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from helpers import SMALL, SMALL_DATA, json_of, rows_of
from safetensors.torch import save_file
from torch import nn

from renobench import audit
from renobench.diagnostics.loading import load_weights
from renobench.support.errors import UserError

MODELS = """
from torch import nn
def linear(): return nn.Conv2d(1, 1, 1)
def bent(): return nn.Sequential(nn.Conv2d(1, 2, 1), nn.Tanh())
def last(): return nn.Linear(1, 2)
def broken(): return nn.Conv2d(7, 1, 1)
def quits(): raise SystemExit(0)
class Leaves(nn.Module):
    def forward(self, x): raise SystemExit(0)
class Noisy(nn.Module):
    def forward(self, x): return nn.functional.dropout(x)
"""


def bent():
    return nn.Sequential(nn.Conv2d(1, 2, 1), nn.Tanh())


@pytest.mark.parametrize(
    ("words", "code", "text"),
    [
        ("module=mine.py:linear tolerance=1e-5", 0, "Equivalent"),
        ("module=mine:last audit.channels_last=true tolerance=1e-5", 0, "Equivalent"),
        ("module=mine.py:bent", 0, "Culprit: 1 (Tanh)"),
        ("module=mine.py:bent tolerance=1e-5", 1, "Not equivalent"),
        ("module=mine.py:bent tolerance=0.9", 0, "Equivalent"),
        ("module=mine.py:Noisy tolerance=1e-5", 2, "random"),
        ("module=mine.py:broken tolerance=1e-5", 2, "fails on the inputs"),
        ("module=mine.py:quits tolerance=1e-5", 2, "SystemExit"),
        ("module=mine.py:Leaves tolerance=1e-5", 2, "SystemExit"),
        ("module=mine.py:missing", 2, "Cannot build"),
        ("module=other.py:bent", 2, "no file other.py"),
        ("module=mine.py", 2, "my_model.py:build"),
        ("module=mine.py:bent weights=mine.py", 2, "Cannot read"),
    ],
)
def test_the_exit_code_tells_a_failing_model_from_a_failed_audit(cli, words, code, text):
    Path("mine.py").write_text(MODELS)
    assert text in cli(f"audit {words} {SMALL_DATA}", code)


def test_the_json_equals_the_python_result(cli):
    Path("mine.py").write_text(MODELS)
    model = bent()
    torch.save(model.state_dict(), "w.pt")
    cli(
        f"audit module=mine.py:bent weights=w.pt {SMALL_DATA} audit.worst_case=true hydra.run.dir=a"
    )
    with h5py.File(next(Path("data").glob("*.h5"))) as file:
        result = audit(model, file["test/input"][:], worst_case=True)
    assert json_of("a/audit.json") == result.to_dict()
    assert np.array_equal(np.load("a/worst_case.npy"), result.worst_case.input)
    assert {path.name for path in Path("a").glob("*.png")} == {"audit.png", "spectra.png"}


def test_a_run_has_the_same_eps_in_its_audit_and_its_evaluation(cli):
    cli(f"run {SMALL} eval.resolutions=[12] hydra.run.dir=run")
    cli("audit runs=run eval.resolutions=[12] hydra.run.dir=a")
    found = json_of("a/audit.json")
    assert found["eps"]["12"] == pytest.approx(float(rows_of("run/aliasing.csv")[0]["eps_l2"]))
    assert found["culprit"].endswith("activation")


class Payload:
    def __reduce__(self):
        return shutil.copy, ("w.ckpt", "ran")


@pytest.mark.parametrize("form", ["plain", "lightning", "neuraloperator", "safetensors", "hostile"])
def test_every_form_of_weights_loads_and_no_code_runs(form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state, path = bent().state_dict(), Path("w.safetensors" if form == "safetensors" else "w.ckpt")
    content = {
        "lightning": {
            "state_dict": {"loss.weight": torch.ones(1)}
            | {f"net.{k}": v for k, v in state.items()},
            "hyper_parameters": argparse.Namespace(lr=np.float64(0.1), root=Path("x")),
        },
        "neuraloperator": {**state, "_metadata": {"act": nn.functional.gelu, "conv": nn.Conv2d}},
        "hostile": {"net": state, "extra": Payload(), "log": defaultdict(list, loss=[1])},
    }.get(form, state)
    (save_file if form == "safetensors" else torch.save)(content, path)
    load_weights(model := bent(), path)
    torch.testing.assert_close(model.state_dict(), state)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (bent(), "no state dict"),
        ({"0.weight": torch.ones(2, 1, 1, 1)}, "do not fit"),
        (
            {f"{n}.{k}": v for n in ("ema", "net") for k, v in bent().state_dict().items()},
            "several",
        ),
    ],
)
def test_weights_that_do_not_fit_are_refused(content, message, tmp_path):
    torch.save(content, tmp_path / "w.pt")
    with pytest.raises(UserError, match=message):
        load_weights(bent(), tmp_path / "w.pt")
