import copy
import math

import numpy as np
import pytest
import torch
from helpers import bandlimited, close, periodic
from torch import nn

from renobench.cli.compose import Composer
from renobench.frames import Frame
from renobench.kernels import chunks
from renobench.measures.batch import Batch
from renobench.measures.samples import Split
from renobench.models import FNO
from renobench.runs.settings import Cure
from renobench.training.building import build_optimizer
from renobench.training.losses import H1, Lp
from renobench.training.objective import Objective
from renobench.training.schedules import Cosine, Step


def losses(norm, output, target, frame):
    objective = Objective.on(Split(target, target, frame), norm, Cure())
    return objective.scale.relative(output - target, target, frame, norm, objective.typical)


@pytest.mark.parametrize("unit", [1, 1e5, 1e-25])
def test_relative_losses_measure_a_zero_target_against_the_typical_norm(unit):
    target = torch.tensor([[[3.0, 4.0]], [[0.0, 1e-7]]])
    arguments = unit * (target + 1), unit * target, periodic(2)
    close(losses(Lp(2), *arguments), [2**0.5 / 5, 2 / 5], 1e-6)
    close(losses(Lp(1), *arguments), [2 / 7, 2**1.5 / 7], 1e-6)


@pytest.mark.parametrize(
    ("kind", "function", "squared_norm"),
    [
        ("periodic", lambda x: np.sin(6 * np.pi * x), (1 + 36 * np.pi**2) / 2),
        ("centres", lambda x: np.cos(3 * np.pi * x), (1 + 9 * np.pi**2) / 2),
        ("chebyshev", lambda x: x**3, 1 / 7 + 9 / 5),
    ],
)
def test_the_h1_loss_has_its_closed_form(kind, function, squared_norm):
    frame = Frame.of(["periodic", kind], [4, 9])
    error = torch.tensor(function(frame.axes[1].points())).expand(1, 1, 4, 9)
    assert float(losses(H1(), 1 + error, torch.ones_like(error), frame)) ** 2 == pytest.approx(
        squared_norm
    )


def test_schedules():
    assert [Cosine(0.2)(done) for done in (0.1, 0.2, 0.6, 1)] == pytest.approx([0.5, 1, 0.5, 0])
    assert [Step(2, 0.1)(done) for done in (0.49, 0.51)] == pytest.approx([1, 0.1])


def gradient(model, batch, cure, seed=0):
    model, frame = copy.deepcopy(model), periodic(*batch[0].shape[2:])
    objective = Objective.on(Split(*batch, frame), Lp(2), cure)
    frames = objective.draw_frames(frame, np.random.default_rng(seed))
    objective.backpropagate(model, Batch(batch[0], frame, batch[1]), *frames)
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def test_pieces_give_the_gradient_of_the_whole_batch(monkeypatch):
    model, batch = FNO(width=3).double(), [bandlimited((9, 9), 4, batch=7) for _ in range(2)]
    for cure in (Cure(), Cure(penalty=2)):
        whole = gradient(model, batch, cure)
        with monkeypatch.context() as patch:
            patch.setattr(chunks, "_CPU_POINTS", 100)
            assert len(chunks.pieces(model, 7, (9, 9), "cpu")) > 1
            close(gradient(model, batch, cure), whole)


class Bent(nn.Module):
    """x + a·x², which notes the grids that it is run on."""

    sizes = set()  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self.a = nn.Parameter(torch.tensor(1e-9, dtype=torch.float64))

    def forward(self, x):
        self.sizes.add(x.shape[-1])
        return x + self.a * x**2


def test_the_penalty_adds_the_gradient_of_eps():
    # For cos(4·) on 9 points, ε = a·cos(1·)/2 on 13 to 18. The target is twice the input.
    x = torch.cos(8 * math.pi * torch.arange(9, dtype=torch.float64) / 9)[None, None]
    seed = next(s for s in range(99) if np.random.default_rng(s).integers(10, 19) >= 13)
    plain, cured = (gradient(Bent(), (x, 2 * x), Cure(penalty=p), seed=seed) for p in (0, 3))
    close(cured - plain, [3 / 4], 1e-5)


@pytest.mark.parametrize(
    ("cure", "expected"), [(Cure(penalty=1), set(range(8, 17))), (Cure(scales=(0.5, 2)), {4, 16})]
)
def test_the_grids_that_the_cures_draw(cure, expected):
    Bent.sizes.clear()
    for seed in range(60):
        gradient(Bent(), (bandlimited((8,), 1),) * 2, cure, seed=seed)
    assert Bent.sizes == expected


@pytest.mark.parametrize("view", [lambda w: w[..., 0], lambda w: w[:, :2], lambda w: w.mT])
def test_adam_moves_a_parameter_that_is_a_view_as_it_moves_a_dense_one(view):
    start, recipe = torch.randn(3, 4, 2), Composer().config(["optimizer.lr=0.1"])
    viewed, dense = nn.Parameter(view(start.clone())), nn.Parameter(view(start).contiguous())
    for weight, optimizer in (
        (viewed, build_optimizer(recipe, [viewed])),
        (dense, torch.optim.Adam([dense], 0.1)),
    ):
        weight.pow(3).sum().backward()
        optimizer.step()
    torch.testing.assert_close(viewed, dense)
