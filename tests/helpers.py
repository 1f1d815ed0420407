import csv
import json
import signal
import time
from pathlib import Path

import torch

from renobench.frames import Frame, Function, Space
from renobench.training import loop

SMALL_DATA = "data.resolution=9 data.bandlimit=4 data.n_train=12 data.n_val=3 data.n_test=4"
SMALL = f"{SMALL_DATA} model.width=4 model.depth=2 trainer.epochs=2 trainer.batch_size=4"


def periodic(*shape):
    return Frame.of("periodic", shape)


def bandlimited(shape, bandlimit, batch=2, channels=1, dtype=torch.float64):
    """Random values of unit variance on a periodic grid, with no wavenumber above `bandlimit`."""
    modes = [2 * bandlimit + 1] * len(shape)
    coefficients = torch.randn(batch, channels, *modes, dtype=dtype)
    function = Function((Space.FOURIER,) * len(shape), coefficients / coefficients[0, 0].norm())
    return periodic(*shape).pseudo_inverse(function)


def close(a, b, tolerance=1e-11):
    torch.testing.assert_close(
        torch.as_tensor(a), torch.as_tensor(b), atol=tolerance, rtol=tolerance, check_dtype=False
    )


def shaken(model):
    """A Bregman layer starts at zero, which would hide most faults."""
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return model


def value_and_gradients(function, x, parameters):
    y = function(x)
    weight = torch.rand(y.shape, generator=torch.Generator().manual_seed(0)).to(y)
    return [y, *torch.autograd.grad((y * weight).sum(), [x, *parameters])]


def rows_of(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def json_of(path):
    return json.loads(Path(path).read_text())


def weights_of(folder):
    return torch.load(Path(folder) / "checkpoint.pt", weights_only=True)["model"]


def same_weights(a, b):
    first, second = weights_of(a), weights_of(b)
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def interrupt_at(monkeypatch, step):
    original = loop.Training._step

    def counted(self):
        original(self)
        if self.progress.step == step:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(loop.Training, "_step", counted)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result
