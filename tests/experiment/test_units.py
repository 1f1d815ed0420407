"""No error or loss depends on a channel's unit, and no offset hides one."""

import pytest
import torch
from helpers import bandlimited

import renobench

pytestmark = pytest.mark.usefixtures("cli")


def trained(x, y, **keywords):
    return renobench.train("fno", (x, y), width=4, depth=1, epochs=3, **keywords)


@pytest.fixture
def pairs():
    x = bandlimited((9,), 4, batch=20, dtype=torch.float32)
    y = torch.cat([x**2, x.roll(1, -1)], dim=1)
    y[[2, 5, 17]] = 0
    return x, y


@pytest.mark.parametrize("keywords", [{}, {"loss": "h1", "cure": "penalty", "optimizer": "sgd"}])
def test_the_units_of_the_channels_change_nothing(pairs, keywords):
    x, y = pairs
    units = torch.tensor([[2.0**17], [2.0**-40]])
    plain, scaled = trained(x, y, **keywords), trained(x, y * units, **keywords)
    for name in ("train_error", "test_error", "test_error_varying", "test_error_by_channel"):
        assert scaled.metrics[name] == pytest.approx(plain.metrics[name], rel=1e-4)
    tables = [run.evaluate([6, 9, 14]).fillna(0) for run in (plain, scaled)]
    for name in ("eps_varying", "test_error", "shift_error", "out_of_band", "target_aliasing"):
        assert list(tables[1][name]) == pytest.approx(list(tables[0][name]), rel=1e-3, abs=1e-6)


def test_the_errors_follow_their_definition(pairs):
    x, y = pairs
    run, rms = trained(x, y), y[:14].square().mean((0, 2), keepdim=True).sqrt()
    error, target = ((run.model(x) - y) / rms)[16:].detach(), (y / rms)[16:]
    target[1] = 1  # It is zero, and the scaled set's typical norm is that of ones.
    whole = error.norm(dim=(1, 2)) / target.norm(dim=(1, 2))
    assert run.metrics["test_error"] == pytest.approx(whole.mean().item(), rel=1e-5)
    by_channel = (error.norm(dim=2) / target.norm(dim=2)).mean(0).tolist()
    assert run.metrics["test_error_by_channel"] == pytest.approx(by_channel, rel=1e-5)


def test_an_offset_does_not_hide_the_error(cli, capsys):
    x = bandlimited((9,), 4, batch=20, dtype=torch.float32)
    y = 101325 + x**2
    run = trained(x, y, folder="run")
    target = y[16:].double()
    varying = target - target.mean(2, keepdim=True)
    expected = ((run.model(x[16:]) - target).norm(dim=2) / varying.norm(dim=2)).mean().item()
    assert run.metrics["test_error"] < 1e-4
    assert run.metrics["test_error_varying"] == pytest.approx(expected, rel=1e-4)
    assert f"{expected:.2%} of the target's variation" in capsys.readouterr().out
    assert f"{expected:.2%}" in cli("eval-resolution runs=run eval.resolutions=[9,18]")


def test_an_offset_does_not_hide_one_channels_error(capsys):
    x = bandlimited((9,), 4, batch=20, dtype=torch.float32)
    y = torch.cat([101325 + x**2, x], dim=1)
    run, target = trained(x, y), y[16:].double()
    varying = target - target.mean(2, keepdim=True)
    expected = ((run.model(x[16:]) - target).norm(dim=2) / varying.norm(dim=2)).mean(0).tolist()
    assert run.metrics["test_error_varying_by_channel"] == pytest.approx(expected, rel=1e-4)
    assert f"variation, by channel {expected[0]:.2%} {expected[1]:.2%}" in capsys.readouterr().out


def test_an_offset_does_not_hide_a_trials_error(capsys):
    x = bandlimited((9,), 4, batch=20, dtype=torch.float32)
    best, _ = renobench.search("cnn", (x, 101325 + x), {"width": [2, 3]}, n_trials=1, epochs=1)
    shown = f"({best.metrics['val_error_varying']:.2%} of the variation)"
    assert capsys.readouterr().out.count(shown) == 2
