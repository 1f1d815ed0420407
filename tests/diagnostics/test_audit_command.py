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
import torch
from torch import nn
def three(): return nn.Conv2d(3, 1, 1)
class Sized(nn.Sequential):
    def __init__(self, in_channels, width, dim=64):
        super().__init__(nn.Conv2d(in_channels, width, 1), nn.Tanh(), nn.Conv2d(width, dim, 1))
class Defaults(nn.Conv2d):
    def __init__(self, in_channels=3, out_channels=2):
        assert out_channels == 2
        super().__init__(in_channels, out_channels, 1)
class Placed(nn.Linear):
    def forward(self, x):
        return super().forward(torch.cat([x, 0 * x[..., :2]], -1))
def with_grid():
    line = torch.arange(8) / 8
    model = lambda u, grid, gain: gain * u + torch.sin(2 * torch.pi * grid)
    return model, [torch.randn(2, 64, 2), torch.cartesian_prod(line, line)], {"gain": 2}
def cloud():
    return lambda u, x: u + x.sum(1)[:, None], (torch.randn(1, 200, 2), torch.rand(1, 200, 2))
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


@pytest.mark.parametrize(
    ("words", "code", "text"),
    [
        ("three data.resolution=8", 0, "a field (batch, 3, 8×8 points)"),
        (
            "Placed data.resolution=9 data.dim=1 audit.channels_last=true "
            "audit.args={in_features:6,out_features:1}",
            0,
            "(batch, 9 points, 4)",
        ),
        (
            "Sized data.resolution=8 audit.channels=5 +audit.args.width=2 +audit.args.dim=7",
            0,
            "(batch, 5, 8×8 points)",
        ),
        ("Defaults data.resolution=8", 0, "(batch, 3, 8×8 points)"),
        ("Defaults data.resolution=8 audit.channels=4", 0, "(batch, 4, 8×8 points)"),
        (f"with_grid audit.grid=[8,8] {SMALL_DATA}", 2, "brings its own inputs"),
        ("Sized data.resolution=8 +audit.args.dim=7", 2, "+audit.args.NAME=VALUE"),
        ("with_grid audit.grid=[8,8] tolerance=1e-5", 0, "made anew as j/n"),
        ("with_grid audit.grid=[8,8] tolerance=1e-5 audit.read={1:nodes}", 1, "position"),
        ("with_grid audit.grid=[8,8] +audit.read.1=nodes", 0, "position"),
        ("cloud audit.frame=points audit.positions=1 tolerance=1e-5", 1, "points' count"),
        (f"three {SMALL_DATA} audit.channels=3", 2, "for random inputs"),
    ],
)
def test_the_command_takes_any_call(cli, words, code, text):
    Path("mine.py").write_text(MODELS)
    assert text in cli(f"audit module=mine.py:{words}", code)


def test_a_file_of_inputs_needs_no_targets(cli):
    Path("mine.py").write_text(MODELS)
    np.save("x.npy", x := np.random.default_rng(0).normal(size=(3, 1, 8, 8)).astype("float32"))
    torch.save((model := bent()).state_dict(), "w.pt")
    cli(
        "audit module=mine.py:bent weights=w.pt data=file data.path=x.npy "
        "data.frame=periodic hydra.run.dir=a"
    )
    assert json_of("a/audit.json")["eps"] == audit(model, x).to_dict()["eps"]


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
