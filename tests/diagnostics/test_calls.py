"""The audit takes a model's call as its author wrote it."""

import dataclasses
import math
from functools import partial

import pytest
import torch
from helpers import bandlimited
from torch import nn

from renobench import audit, resample
from renobench.diagnostics.arguments import read_arguments
from renobench.frames import Frame
from renobench.support.errors import UserError

X = bandlimited((12, 12), 5, batch=3, channels=2, dtype=torch.float32)
LAST = X.movedim(1, -1)
LINES = {
    "j/(n − 1)": lambda n: torch.linspace(0, 1, n),
    "-1 + 2 × j/(n − 1)": lambda n: torch.linspace(-1, 1, n),
    "j/n": lambda n: torch.arange(n) / n,
    "6.283 × j/n": lambda n: torch.linspace(0, 2 * math.pi, n + 1)[:-1],
    "(j + ½)/n": lambda n: (torch.arange(n) + 0.5) / n,
    "j": lambda n: torch.arange(n),
}


def mesh(line, rows, columns):
    return torch.stack(torch.meshgrid(line(rows), line(columns), indexing="ij"), -1)


def eps_of(result):
    return [measures.eps_varying for measures in result.measures]


@pytest.mark.parametrize("formula", LINES)
@pytest.mark.parametrize("n", [10, 11, 64])
@pytest.mark.parametrize(
    "arrange",
    [
        lambda points: points.expand(2, -1, -1, -1),
        lambda points: points.flatten(0, 1)[None],
        lambda points: points.movedim(-1, 0).flip(0),
        lambda points: points[0, :, 1],
        lambda points: points[:, :1, 0],
    ],
)
def test_coordinates_are_made_anew_in_their_own_convention(formula, n, arrange):
    frame, other = Frame.of("periodic", (n, n + 3)), Frame.of("periodic", (n + 9, 2 * n))
    call = torch.randn(2, 1, *frame.shape), arrange(mesh(LINES[formula], *frame.shape))
    arguments = read_arguments(call, {}, frame)
    (field, made), _ = arguments.on(resample(arguments.values(), other.shape), other)
    torch.testing.assert_close(made, arrange(mesh(LINES[formula], *other.shape)))
    torch.testing.assert_close(field, resample(call[0], other.shape))
    assert arguments.describe()["1"].endswith(f"made anew as {formula}")


def test_coordinates_are_at_fault_only_where_they_are_another_function():
    def model(u, grid, *, scale):
        return scale * u + torch.sin(2 * math.pi * grid)

    def audited(formula, **options):
        grid = mesh(LINES[formula], 12, 12).expand(3, -1, -1, -1)
        return audit(model, (LAST, grid), kwargs={"scale": 2}, channels_last=True, **options)

    assert audited("j/n").equivalent
    [found] = audited("j/(n − 1)").findings
    assert (found.cause, found.code[:16]) == ("position", "return scale * u")
    assert audited("j/(n − 1)", read={1: "field"}).findings[0].operation == "sin"
    assert audited("j/n", read={1: "nodes"}).arguments == {
        "0": "a field (batch, 12×12 points, 2), resampled",
        "1": "coordinates (batch, 12×12 points, 2), made anew as 0.9167 × j/(n − 1)",
        "scale": "passed on",
    }


def test_coordinates_among_the_channels_of_the_input():
    x = torch.cat([LAST, mesh(LINES["j/n"], 12, 12).expand(3, -1, -1, -1)], -1)
    assert audit(
        lambda x: x[..., :2] + (2 * math.pi * x[..., 2:]).sin(), x, channels_last=True
    ).equivalent
    assert [f.cause for f in audit(nn.Linear(4, 1), x, channels_last=True).findings] == ["position"]


@dataclasses.dataclass
class Result:
    sample: torch.Tensor
    steps: int = 3


@pytest.mark.parametrize(
    ("model", "inputs", "options"),
    [
        (lambda x: Result(x.tanh()), X, {}),
        (lambda x: {"a": [x[:, 0].tanh(), None], "b": x[:, 1:].tanh()}, X, {}),
        (lambda x: x.tanh()[..., None], LAST, {"channels_last": True}),
        (lambda x: x.tanh().movedim(1, -1), X, {}),
        (lambda x: x.tanh(), X[:, :, None], {}),
        (lambda x: x.tanh(), LAST[..., None], {"channels_last": True}),
        (lambda x: x.tanh(), X.view(3, 2, 1, 1, 12, 12), {"grid": (12, 12)}),
        (lambda x: x.tanh(), LAST.flatten(1, 2), {"grid": (12, 12)}),
        (lambda z: torch.complex(z.real.tanh(), z.imag.tanh()), torch.complex(*X.split(1, 1)), {}),
        (lambda a, b: (a.tanh(), b.tanh()), (X[:, :1], X[:, 1].numpy()), {}),
        (lambda batch: batch["u"].tanh(), {"u": X, "name": "train"}, {}),
        (lambda *, u: u.tanh(), (), {"kwargs": {"u": X}}),
    ],
)
def test_every_layout_of_one_model_has_one_eps_and_one_finding(model, inputs, options):
    result, plain = audit(model, inputs, [24], **options), audit(torch.tanh, X, [24])
    assert result.eps == pytest.approx(plain.eps, rel=1e-4)
    assert eps_of(result) == pytest.approx(eps_of(plain), rel=1e-4)
    assert [(f.operation, f.cause) for f in result.findings] == [("tanh", "pointwise")]


def test_what_is_given_for_each_sample_stays_with_it_in_any_batch():
    x, t = torch.randn(20, 1, 65, 65), torch.arange(20)
    x = x - x.mean((2, 3), keepdim=True) + t.view(-1, 1, 1, 1)

    def model(x, t, shared):
        assert t.dtype == torch.long
        assert shared.shape == (5,)
        return x + (x.mean((1, 2, 3)) - t).round().view(-1, 1, 1, 1) * x.relu()

    result = audit(model, (x, t, torch.ones(5)), [66])
    assert result.equivalent
    assert result.arguments["1"] == "passed on, an entry for each sample"
    worst = audit(
        lambda x, t: x.tanh() * t[:, None, None], (X[..., 0], t[1:4]), [13], worst_case=True
    )
    assert worst.worst_case.input.shape == (1, 2, 12)


@pytest.mark.parametrize(
    "model",
    [
        lambda x: resample(x, 2 * x.shape[-1]),
        lambda x: resample(x, 5),
        lambda x: (resample(x, x.shape[-1] // 2 | 1), x, x.mean()),
        lambda x: x.mean((2, 3)),
        lambda x: (x, x.flatten(2).mT @ x.flatten(2)),
    ],
)
def test_outputs_on_another_grid_or_on_none(model):
    x = resample(X, 11)
    assert audit(model, x, [12, 22]).equivalent
    assert audit(lambda x: model(x.relu()), x, [12, 22]).findings[0].operation == "relu"


def test_the_modules_behind_a_function_are_named_evaluated_and_left_as_they_were():
    net = nn.Sequential(nn.BatchNorm2d(2), nn.Dropout(), nn.Tanh())
    assert audit(lambda x: net(x), X, [13]).culprit == "net.2"
    assert audit(net.forward, X, [13]).culprit == "self.2"
    assert audit(partial(net), X, [13]).culprit == "model.2"
    assert (net.training, int(net[0].num_batches_tracked)) == (True, 0)


def test_an_argument_that_only_looks_like_a_field_can_be_passed_on():
    x, weights = torch.randn(2, 9, 9), torch.randn(9, 9)
    assert audit(lambda x, w: w @ x, (x, weights)).findings[0].cause == "fixed_grid"
    assert audit(lambda x, w: w @ x, (x, weights), read={1: "constant"}).equivalent


def test_a_point_cloud_goes_to_its_own_audit():
    call = torch.randn(1, 200, 1), torch.rand(1, 200, 2)
    result = audit(
        lambda u, x: u + x[..., :1].sum(1, keepdim=True), call, frame="points", positions=1
    )
    assert "count" in result.depends_on


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"read": {2: "field"}}, "has only: 0, 1"),
        ({"read": {1: "feild"}}, "Choose from"),
        ({"read": {1: "field"}}, "is not a field"),
        ({"read": {0: "coordinates"}}, "not evenly spaced"),
        ({"grid": (5, 5)}, "No argument is a field"),
        ({"kwargs": [1]}, "kwargs must be"),
        ({"frame": "points"}, "needs positions="),
        ({"positions": 1}, 'Add frame="points"'),
        ({"frame": "points", "positions": 1, "grid": (12, 12)}, "for grids"),
    ],
)
def test_a_call_that_cannot_be_read_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        audit(torch.mul, (X, torch.tensor(2.0)), **options)


class Logging(nn.Sequential):
    def __init__(self):
        super().__init__(nn.BatchNorm1d(1), nn.Dropout())
        self.log = []

    def forward(self, x):
        self.log.append(x.shape)
        return super().forward(x)


@pytest.mark.parametrize("options", [{}, {"frame": "points", "positions": 0}])
def test_a_module_that_a_function_reaches_indirectly_is_evaluated_and_left_as_it_was(options):
    nets = {"first": Logging()}
    assert audit(lambda x: nets["first"](x), torch.rand(2, 1, 101), **options).equivalent
    [net] = nets.values()
    assert (net.log, int(net[0].num_batches_tracked)) == ([], 0)
    assert all(module.training for module in net.modules())


@pytest.mark.parametrize(
    ("model", "number", "cause"),
    [
        (lambda x, dx: x + (x + 1).sum((2, 3), keepdim=True) * dx**2, 1 / 12, "scale"),
        (
            lambda x, w: x + (w * (x + 1)).sum((2, 3), keepdim=True),
            torch.full_like(X, 1 / 144),
            "scale",
        ),
        (lambda x, n: x.flatten(2).unflatten(2, (n, n)), 12, "fixed_grid"),
    ],
)
def test_a_model_is_not_blamed_for_a_size_that_the_audit_passes_on(model, number, cause):
    result = audit(model, (X, number))
    assert (result.equivalent, result.findings) == (None, [])
    assert "argument 1 equals the grid's size" in result.verdict.reason
    role = "field" if isinstance(number, torch.Tensor) else "constant"
    assert audit(model, (X, number), read={1: role}).findings[0].cause == cause


@pytest.mark.parametrize("shape", [(2, 12, 12, 3), (2, 24, 24, 10), (2, 144, 2)])
def test_channels_that_come_last_are_not_taken_for_a_grid(shape):
    model, x = nn.Linear(shape[-1], 1), torch.randn(shape)
    with pytest.raises(UserError, match="Give channels_last"):
        audit(model, x)
    assert audit(model, x, channels_last=True).equivalent
    assert audit(torch.neg, x, grid=shape[2:]).equivalent


def test_a_reshape_that_moves_the_grid_into_the_batch_is_named():
    result = audit(lambda x: x.reshape(-1, 2, 12, 12), X)
    assert result.equivalent is None
    assert "(2, 2, 12, 12) becomes (8, 2, 12, 12)" in result.verdict.reason
