"""`renobench.train` and its run, as from a notebook."""

import importlib
import random
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from helpers import SMALL, bandlimited, json_of, rows_of, same_weights
from torch import nn

import renobench
from renobench.data import Bandlimited
from renobench.models import FNO
from renobench.support.code import module_hashes
from renobench.support.errors import UserError

pytestmark = pytest.mark.usefixtures("cli")


def network():
    return nn.Sequential(nn.Conv1d(1, 4, 1), nn.Tanh(), nn.Conv1d(4, 1, 1))


def pairs(count=20):
    x = bandlimited((9,), 4, batch=count, dtype=torch.float32)
    return x, x**2


def test_it_trains_the_same_run_as_the_command(cli):
    cli(f"run {SMALL} optimizer=adamw loss=h1 eval.resolutions=[9,12] hydra.run.dir=command")
    data = Bandlimited(resolution=9, bandlimit=4, n_train=12, n_val=3, n_test=4)
    keywords = {"width": 4, "depth": 2, "epochs": 2, "batch_size": 4}
    run = renobench.train("fno", data, folder="python", optimizer="adamw", loss="h1", **keywords)
    assert same_weights("command", "python")
    assert run.metrics["test_error"] == json_of("command/metrics.json")["test_error"]
    assert list(run.history.epoch) == [1, 2]
    table, stored = run.evaluate(resolutions=[9, 12]), rows_of("command/aliasing.csv")
    assert list(table.columns) == list(stored[0])
    assert list(table.eps_l2) == [float(row["eps_l2"]) for row in stored]
    assert "Skipping" in cli(f"train {SMALL} optimizer=adamw loss=h1 hydra.run.dir=python")


def test_a_module_is_copied_trained_and_found_again(cli):
    model, (x, y) = network(), pairs()
    before = model[0].weight.clone()
    run = renobench.train(model, (x, y), epochs=30, lr=0.03, folder="run")
    assert torch.equal(model[0].weight, before)
    errors = (run.model(x[16:]) - y[16:]).norm(dim=2) / y[16:].norm(dim=2)
    assert run.metrics["test_error"] == pytest.approx(errors.mean().item(), rel=1e-4)
    assert run.history.train_loss.iloc[-1] < 0.8 * run.history.train_loss.iloc[0]
    assert run.evaluate([18]).eps_l2.item() > 1e-3
    assert torch.equal(renobench.Run("run", network()).model(x), run.model(x))
    assert "not equivalent" in cli("report runs=run")
    assert "made in Python" in cli("eval-resolution runs=run", 2)
    with pytest.raises(UserError, match="epochs is 30, not 2"):
        renobench.train(model, (x, y), epochs=2, lr=0.03, folder="run")
    model[1] = nn.ReLU()
    with pytest.raises(UserError, match="other settings"):
        renobench.train(model, (x, y), epochs=30, lr=0.03, folder="run")


def test_our_model_gets_the_datas_grid_and_keeps_weights_that_fit(cli):
    run = renobench.train(FNO(width=3, depth=1), pairs(), epochs=1, folder="capped")
    assert run.metrics["max_wavenumber"] == [4]
    cli("eval-resolution runs=capped eval.resolutions=[12]")
    model = FNO(dim=1, width=3, depth=1, max_wavenumber=2)
    run = renobench.train(model, pairs(), epochs=1, lr=1e-9)
    torch.testing.assert_close(run.model.network.state_dict(), model.state_dict())
    model.projection = nn.Conv1d(3, 1, 1)
    assert isinstance(renobench.train(model, pairs(), epochs=1).model.network.projection, nn.Conv1d)


@pytest.mark.parametrize("optimizer", [torch.optim.RMSprop, torch.optim.LBFGS])
def test_any_optimizer_of_torch_trains(optimizer):
    run = renobench.train(network(), pairs(), optimizer=optimizer, lr=0.01, epochs=4, batch_size=16)
    assert run.history.train_loss.is_monotonic_decreasing


def test_the_callers_random_numbers_are_left_alone():
    def draws():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    model, data = network(), pairs()
    before = draws()
    renobench.train(model, data, epochs=1).evaluate([10])
    assert draws() == before


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"epoch": 3}, "Did you mean epochs?"),
        ({"epochs": 0}, "greater than 0"),
        ({"optimizer": "adm"}, "Did you mean adam?"),
        ({"optimizer": {"name": "sgd", "betas": (0.9, 0.9)}}, "Unknown key optimizer.betas"),
        ({"loss": nn.MSELoss()}, "option's name"),
        ({"width": 3}, "Unknown keyword width"),
        ({"device": "tpu"}, "Unknown device"),
    ],
)
def test_bad_keywords_start_no_run(keywords, message):
    with pytest.raises(UserError, match=message):
        renobench.train(network(), pairs(), **keywords)
    assert not Path("outputs").exists()


def test_it_imports_no_hydra_and_switches_tf32_off_only_while_it_trains():
    script = """
import sys, torch, renobench
class Watch(torch.nn.Conv1d):
    def forward(self, x):
        assert torch.backends.cuda.matmul.fp32_precision == "ieee"
        return super().forward(x)
renobench.train(Watch(1, 1, 1), torch.randn(2, 10, 1, 9).unbind(), epochs=1, cure="penalty")
assert torch.backends.cuda.matmul.allow_tf32 and "hydra" not in sys.modules
"""
    subprocess.run(
        ["env", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE=1", sys.executable, "-c", script], check=True
    )


def test_a_module_that_differs_in_a_setting_never_gets_anothers_results():
    def train(mode):
        model = nn.Conv1d(1, 1, 3, padding=1, padding_mode=mode)
        return renobench.train(model, data, epochs=1, folder="run")

    data = pairs()
    assert train("zeros").metrics == train("zeros").metrics
    with pytest.raises(UserError, match="other settings"):
        train("circular")


def test_the_seed_draws_the_weights_that_do_not_fit_the_grid():
    model, data = FNO(dim=1, width=3), pairs()
    runs = [renobench.train(model, data, epochs=1, lr=1e-9, seed=seed) for seed in (1, 2)]
    assert not torch.allclose(*(run.model.network.lifting.weight for run in runs))


def test_a_script_may_grow_around_its_model_but_not_change_it():
    script = Path("script.py")
    script.write_text("import torch\nGAIN = 2\ndef f(x):\n    return GAIN * torch.tanh(x)\n")
    hashes = []
    for added in ("", "import json\nx = f(1)\nprint(x)\n", "GAIN = 3\n"):
        script.write_text(script.read_text() + added)
        with patch.object(sys.modules["__main__"], "__file__", str(script), create=True):
            hashes.append(module_hashes(["__main__.f"]))
    assert hashes[0] == hashes[1] != hashes[2]


def test_an_edited_generator_of_ones_own_is_not_served_from_the_cache(monkeypatch):
    monkeypatch.syspath_prepend(".")
    found = []
    for factor in (1, 100):
        Path("own_data.py").write_text(
            "import dataclasses, renobench\n"
            "@dataclasses.dataclass(frozen=True, kw_only=True)\n"
            "class Mine(renobench.data.Bandlimited):\n"
            "    def pairs(self, *arguments):\n"
            "        x, y = super().pairs(*arguments)\n"
            f"        return x, {factor} * y\n"
        )
        data = importlib.import_module("own_data").Mine(dim=1, n_train=2, n_val=0, n_test=1)
        found += renobench.train("cnn", data, epochs=1).metrics["channel_rms"]
        del sys.modules["own_data"]
    assert found[1] == pytest.approx(100 * found[0])


def test_a_failure_does_not_undo_a_measurement(monkeypatch):
    run = renobench.train(network(), pairs(), epochs=1, folder="run")
    measured = run.evaluate([18]).eps_l2.item()
    monkeypatch.setattr(nn.Tanh, "forward", lambda self, x: x.tanh().view(len(x), 4, 9))
    assert "shape" in run.evaluate([18]).reason.item()
    assert float(rows_of("run/aliasing.csv")[0]["eps_l2"]) == measured


def test_a_library_on_the_python_path_is_no_part_of_ones_own_code(monkeypatch):
    Path("site/library-1.dist-info").mkdir(parents=True)
    Path("site/library.py").touch(), Path("nearby.py").touch()
    Path("own_code.py").write_text("import json, library, nearby, numpy")
    for folder in (".", "site"):
        monkeypatch.syspath_prepend(Path(folder).absolute())
    assert list(module_hashes(["own_code.Net"])) == ["own_code", "nearby"]
