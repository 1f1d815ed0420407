import pytest
import torch
from helpers import periodic
from torch import nn

from renobench.kernels.chunks import pieces
from renobench.measures.wrapper import Wrapped, wrap
from renobench.models import FNO, SNO
from renobench.models.layers import Dealiased
from renobench.support.options import Option, option_names


def count(model, samples=20_000):
    parts = pieces(model, samples, (61, 61), "cpu")
    assert [i for part in parts for i in range(samples)[part]] == list(range(samples))
    return len(parts)


@pytest.mark.parametrize("name", option_names("model"))
def test_our_models_take_a_batch_in_pieces_also_when_wrapped(name):
    model = Option.of("model", name, width=4, depth=2).build(nn.Module)
    assert count(model) == count(wrap(model, (61, 61))) > 1


def test_a_model_without_hidden_grids_takes_larger_pieces():
    assert count(SNO(width=4), 100) == 1 < count(FNO(width=4), 100)


def centred(x):
    return x - x.mean(0)


class Subclass(FNO):
    pass


class Adapter(nn.Module):
    __module__ = "renobench.diagnostics.adapter"


def with_layer(layer):
    model = FNO(width=4)
    model.layers[1] = layer
    return model


def patched():
    model = FNO(width=4)
    model.layers[1].forward = centred
    return model


@pytest.mark.parametrize(
    "make",
    [
        lambda: Subclass(width=4),
        lambda: with_layer(nn.BatchNorm2d(4)),
        lambda: with_layer(Adapter()),
        lambda: with_layer(Dealiased(centred, (4, 4))),
        lambda: with_layer(Wrapped(torch.Tensor.flip, periodic(9, 9))),
        patched,
        lambda: nn.Sequential(nn.Linear(61, 61)),
    ],
)
def test_any_other_model_takes_a_batch_whole(make):
    assert count(make()) == 1
