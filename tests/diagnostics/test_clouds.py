"""The audit of point clouds, on operators whose answer is known."""

import copy
import json
from dataclasses import dataclass

import pytest
import torch
from cloud_helpers import FAULTY, SOUND, cloud, gaussian, nearest
from rich.console import Console
from torch import nn

from renobench.diagnostics import waiting
from renobench.diagnostics.clouds import audit_cloud
from renobench.diagnostics.clouds.bias import sign_flip_test
from renobench.diagnostics.clouds.sampling import halvings
from renobench.support.errors import UserError

U, X, W = cloud(300, 0, kind="uneven")
QUERIES = cloud(40, 1)[1]


def audit(model, *args, positions=1, quadrature=2, **options):
    return audit_cloud(
        model, args or (U, X, W), {}, positions=positions, quadrature=quadrature, **options
    )


def integral(u, x, w, queries):
    return torch.exp(-8 * (queries[..., None, :] - x[..., None, :, :]).square().sum(-1)) @ (w * u)


def mean(u, x, w, queries):
    return integral(u, x, 1 / u.shape[-2], queries)


def roles(result):
    return [argument.role for argument in result.arguments]


CLOUDS = [cloud(400, 1, 1, "uneven"), cloud(301, 2, 2, "even"), cloud(343, 3, 3, "grid")]
OPERATORS = [(integral, []), (mean, ["density"])]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_operator_raises_no_alarm(name):
    results = [audit(SOUND[name], *inputs) for inputs in CLOUDS]
    assert [result.depends_on for result in results] == [[], [], []]
    assert [result.equivalent for result in results] == [True, True, True]


@pytest.mark.parametrize("name", FAULTY)
def test_a_dependence_is_found_and_no_other(name):
    operator, needed, allowed = FAULTY[name]
    for inputs in [*CLOUDS[:2], cloud(300, 4, 3)]:
        result = audit(operator, *inputs)
        assert result.equivalent is False
        assert needed <= set(result.depends_on) <= needed | allowed


def test_the_bias_of_a_mean_has_its_closed_form():
    # Three times the density on the left moves the mean of x from 1/2 to 3/8, and x varies by
    # 1/√12. The 128 probes are not thinned.
    x = (torch.arange(20_000) + 0.5)[:, None] / 20_000
    result = audit(lambda x: x - x.mean(), x, positions=0, quadrature=None)
    level = result.dependences[1].levels[-1]
    expected = 12**0.5 / 8 * (1 - 128 / level.points)
    assert level.bias == pytest.approx(expected, rel=0.03)
    assert level.split == pytest.approx(expected, rel=0.03)


def test_a_dependence_on_order_does_not_hide_one_on_density():
    result = audit(lambda u, x, w: u.roll(1, 1) / 4 + u - 3 * u.mean())
    assert result.depends_on == ["density", "order"]


def test_a_bias_far_below_the_noise_is_found():
    result = audit(lambda u, x, w: integral(u, x, 0.999 * w + 0.001 / u.shape[1], x))
    level = result.dependences[1].levels[-1]
    assert result.depends_on == ["density"]
    assert level.split < level.noise / 100


def test_a_function_that_is_alike_on_both_sides_shows_the_dependence():
    _, x, w = cloud(1024, 0, 1, "grid")
    assert audit(FAULTY["mean"][0], torch.cos(2 * torch.pi * x), x, w).depends_on == ["density"]


def test_an_output_that_scales_with_its_own_weight_depends_on_count():
    assert "count" in audit(lambda u, x, w: u * w).depends_on


def test_thinning_is_unbiased_and_splitting_exact():
    generator = torch.Generator().manual_seed(0)
    halves = halvings(X.double(), generator)[0]

    def total(sampling):
        return float(((W * U).flatten()[sampling.index] * sampling.factor).sum())

    draws = torch.tensor([total(halves.drawn(generator).sampling((90, 30))) for _ in range(1000)])
    assert abs(draws.mean() - (W * U).sum()) < 4 * draws.std() / 1000**0.5
    assert total(halves.sampling((50, 50), (3, 1))) == pytest.approx(
        total(halves.sampling((50, 50)))
    )


def test_the_p_value_is_uniform_on_correlated_noise():
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(100, 16, 5, generator=generator).cumsum(2)
    p_values = torch.tensor([sign_flip_test(draws, generator) for draws in noise])
    assert (p_values.sort().values - torch.linspace(0, 1, 100)).abs().max() < 0.16
    assert sign_flip_test(noise[0] + 10, generator) < 1e-3


BATCH = [torch.cat(parts) for parts in zip(*(cloud(300, seed) for seed in range(3)), strict=True)]
LAYOUTS = {
    "no batch": (lambda u, x, w: (u, x, w), (U[0], X[0], W[0])),
    "channels first": (lambda u, x, w: (u.mT, x.mT, w.mT), (U.mT, X.mT, W.mT)),
    "own positions": (lambda u, x, w: (u, x, w[..., None]), (*BATCH[:2], BATCH[2][..., 0])),
    "shared positions": (lambda u, x, w: (u, x, w[:, None]), (BATCH[0], X[0], W.flatten())),
    "shared weights": (lambda u, x, w: (u, x, w[:, None]), (*BATCH[:2], torch.ones(300))),
    "other units": (lambda u, x, w: (u, (x - 5e3) / 1e3, w), (U, 1e3 * X + 5e3, 1e9 * W)),
    "NumPy": (lambda u, x, w: (u, x, w), (U.numpy(), X.numpy(), W.numpy())),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("operator", "expected"), OPERATORS)
def test_every_layout_is_read(layout, operator, expected):
    standard, args = LAYOUTS[layout]

    def model(*args):
        u, x, w = standard(*args)
        output = operator(u, x, w, x)
        return output.mT if layout == "channels first" else output

    result = audit(model, *args)
    assert (result.depends_on, result.equivalent) == (expected, not expected)


@pytest.mark.parametrize("queries", [QUERIES, cloud(300, 1)[1], X], ids=["few", "as many", "same"])
@pytest.mark.parametrize(("operator", "expected"), OPERATORS)
def test_queries_stay_as_they_are(queries, operator, expected):
    def model(u, x, w, queries):
        output = operator(u, x, w, queries)
        return output - output.mean() / 2  # Thinned queries would make this depend on density.

    result = audit(model, U, X, W, queries)
    assert (result.depends_on, result.equivalent) == (expected, not expected)
    assert roles(result) == ["values", "positions", "quadrature", "fixed"]


@pytest.mark.parametrize(
    ("model", "others"),
    [
        (lambda u, x, w: u.mean(1) * w.sum(), []),
        (lambda u, x, w, _: u.mean(1), [U]),
        (lambda u, x, w, _: nearest(u, x, 8), [U]),
    ],
)
def test_values_that_look_like_positions_are_not_taken_for_queries(model, others):
    result = audit(model, X.flip(2).square(), X, W, *others)
    assert roles(result)[0] == "values"
    assert "density" in result.depends_on
    assert "order" not in result.depends_on


def test_the_reading_can_be_corrected():
    def model(u, x, w, table):
        return (w * u).sum(1) * table.mean()

    assert roles(audit(model, U, X, W, 9 + U))[3] == "values"
    assert audit(model, U, X, W, 9 + U, fixed=3).equivalent is True
    assert roles(audit(integral, U, X, W, X, fixed=[]))[3] == "values"


def test_keywords_nested_arguments_and_the_count_are_passed_on():
    def model(*, points, fields, n, scale):
        return scale * fields["u"].sum(1) / n

    kwargs = {"points": X, "fields": {"u": U}, "n": 300, "scale": 2}
    result = audit_cloud(model, (), kwargs, positions="points")
    assert result.depends_on == ["density"]
    assert roles(result) == ["positions", "values", "count", "fixed"]


@dataclass
class Fields:
    first: torch.Tensor
    second: torch.Tensor


@pytest.mark.parametrize(
    "pack",
    [
        lambda u, y: {"cloud": u, "queries": y, "label": "text"},
        lambda u, y: (u, [y.sum(1)]),
        lambda u, y: Fields(u, torch.complex(0 * y, y)),
        lambda u, y: y + 1e5,
        lambda u, y: y.sum(1) + 1e5,
        lambda u, y: torch.cat([1e6 * QUERIES.to(y), 1e-6 * y, 0 * y], 2),
    ],
    ids=["dict", "tuple", "dataclass", "offset", "global offset", "scales"],
)
@pytest.mark.parametrize(("operator", "expected"), OPERATORS)
def test_no_output_hides_a_fault(pack, operator, expected):
    result = audit(lambda u, x, w, q: pack(u, operator(u, x, w, q)), U, X, W, QUERIES)
    assert (result.depends_on, result.equivalent) == (expected, not expected)


def test_a_long_sum_in_float32_is_no_dependence_on_order():
    sizes = []

    def model(u, x, w):
        sizes.append(u.shape[1])
        cells = (2 * x[0, :, 0]).long().clamp(max=1)
        return torch.zeros(2, 1).index_add(0, cells, (w * (u + 30))[0].float())

    assert audit(model, *cloud(100_000, 0)).equivalent is True
    assert max(sizes) < 101_000
    assert len(sizes) < 200


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda u, x, w: u + torch.rand_like(u), "random"),
        (lambda u, x, w: torch.ones_like(u), "constant"),
        (lambda u, x, w: QUERIES, "constant"),
        (lambda u, x, w: (u + 1e9).float(), "constant"),
        (lambda u, x, w: (u + 3e5).float(), "round-off"),
        (lambda u, x, w: u + U, "tied to its 300 points"),
        (lambda u, x, w: u / 0, "NaN or infinite"),
        (lambda u, x, w: gaussian(x, 1), "neither a fixed size"),
    ],
)
def test_a_model_that_cannot_be_judged_gets_no_verdict(model, reason, tmp_path):
    result = audit(model)
    assert (result.equivalent, result.depends_on) == (None, [])
    assert reason in result.verdict.reason
    result.draw(tmp_path / "cloud.png")


EDGES = torch.arange(1200).reshape(2, 600) % 300


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((U, X, W, EDGES), {}, "link points"),
        ((U, X, W, EDGES.reshape(300, 4)), {}, "link points"),
        ((U, X, W, torch.eye(300)), {}, "link points"),
        ((U, X, W), {"positions": 3}, "names no argument"),
        ((U, X, W), {"positions": "x"}, "names no argument"),
        ((U, X, W), {"quadrature": 1}, "different arguments"),
        ((U, X, 0.1), {}, "must name a tensor"),
        ((U, X, W[:, :9]), {}, "weight for each"),
        ((U, X / 0, W), {}, "NaN"),
        (cloud(50, 0), {}, "at least 100 points"),
        ((U, X, W), {"tolerance": 0}, "tolerance"),
        ((U[:, :9], X, W), {}, "as it was given"),
    ],
)
def test_bad_input_is_refused(args, options, message):
    with pytest.raises(UserError, match=message):
        audit(lambda u, x, w, *_: u * w, *args, **options)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(1, 4), nn.BatchNorm1d(4), nn.Dropout())
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, u, x, w, gain):
        self.calls += 1
        self.last = torch.rand(1)
        return self.layers(u.mul_(gain.add_(1))[0])


@pytest.mark.parametrize("given", [lambda m: m, lambda m: m.forward, lambda m: lambda *a: m(*a)])
def test_the_model_its_inputs_and_the_seed_are_left_as_they_were(given):
    model, args = Stateful(), (U, X, W, torch.ones(1))
    before = copy.deepcopy((model.state_dict(), args, torch.get_rng_state()))
    assert audit(given(model), *args).equivalent is True
    torch.testing.assert_close(
        (model.state_dict(), args, torch.get_rng_state()), before, rtol=0, atol=0
    )
    assert all(module.training for module in model.modules())
    assert not hasattr(model, "last")


def test_a_long_audit_shows_progress_and_its_table_fits_80_columns(monkeypatch, capsys):
    monkeypatch.setattr(waiting, "_PATIENCE", -1)
    result = audit(lambda u, x, w: u + u.mean(1, keepdim=True))
    assert "Audit: 100/100" in capsys.readouterr().out
    Console(width=200).print(*result.tables()[0].rendered())
    assert 0 < max(line.count("─") for line in capsys.readouterr().out.splitlines()) <= 80


def test_the_result_is_printed_stored_and_drawn(tmp_path):
    result = audit_cloud(lambda x, **named: named["<b>"].mean(1), (X,), {"<b>": U}, positions=0)
    content = result.to_dict()
    assert json.loads(json.dumps(content, allow_nan=False)) == content
    assert (content["equivalent"], content["depends_on"], content["findings"]) == (
        False,
        ["density"],
        [],
    )
    assert content["arguments"][1] == {
        "name": "<b>",
        "shape": [1, 300, 1],
        "role": "values",
        "point_axis": 1,
    }
    assert repr(result).startswith("Not equivalent: the output depends on the points' density.")
    assert "Remedy for density" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    result.draw(tmp_path / "cloud.png")
    assert (tmp_path / "cloud.png").read_bytes().startswith(b"\x89PNG")
