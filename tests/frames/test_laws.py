"""One set of laws, for every kind of frame."""

import numpy as np
import pytest
import torch
from helpers import bandlimited, close, periodic
from hypothesis import given
from hypothesis import strategies as st

from renobench.frames import KINDS, Frame, Function, Space, change_frame, shift
from renobench.frames.spectrum import shell_spectrum
from renobench.support.errors import UserError

FRAMES = [Frame.of(kind, [n]) for kind in KINDS for n in (6, 7)] + [
    periodic(5).at(14, "jittered"),
    periodic(5).at(20, "scattered"),
    Frame.of("centres", [5]).at(12, "jittered"),
    Frame.of(["cell_average", "nodes"], [4, 5]),
    Frame.of(["chebyshev", "periodic_centres", "open_nodes"], [3, 4, 3]),
]
every_frame = pytest.mark.parametrize("frame", FRAMES, ids=str)


def values_on(frame):
    return torch.randn(2, 2, *frame.shape, dtype=torch.float64)


def function_beyond(frame):
    return Function(frame.spaces, values_on(periodic(*(n + 4 for n in frame.shape))))


def inner(f, g):
    common = tuple(map(slice, map(min, f.coefficients.shape, g.coefficients.shape, strict=True)))
    return (f.coefficients[common] * g.coefficients[common]).sum()


def synthesis_matrix(frame):
    size = int(np.prod(frame.shape))
    identity = torch.eye(size, dtype=torch.float64).view(size, 1, *frame.shape)
    return frame.synthesis(identity).coefficients.flatten(1).T.numpy()


@every_frame
def test_the_pseudo_inverse_is_that_of_the_dense_matrix(frame):
    function = function_beyond(frame)
    coefficients = frame.spectral().pseudo_inverse(function).flatten(2).numpy()
    expected = coefficients @ np.linalg.pinv(synthesis_matrix(frame), rcond=1e-9).T
    close(frame.pseudo_inverse(function).flatten(2), expected, 1e-9)


@every_frame
def test_analysis_is_the_adjoint_of_synthesis(frame):
    values, function = values_on(frame), function_beyond(frame)
    close(inner(frame.synthesis(values), function), (values * frame.analysis(function)).sum())


@every_frame
def test_the_bounds_are_the_extreme_squared_singular_values(frame):
    singular = np.linalg.svd(synthesis_matrix(frame), compute_uv=False)
    singular = singular[singular > 1e-9]
    assert frame.bounds() == pytest.approx((singular[-1] ** 2, singular[0] ** 2))


@every_frame
def test_the_aliasing_error_is_orthogonal_to_the_span(frame):
    function = function_beyond(frame)
    held = frame.synthesis(frame.pseudo_inverse(function))
    close(frame.aliasing_error(function) ** 2 + held.norm() ** 2, function.norm() ** 2)
    close(frame.aliasing_error(held), torch.zeros(2))


@every_frame
def test_values_are_what_the_name_says(frame):
    """A function in the span is evaluated, or averaged by quadrature, with no fast transform."""
    if frame.dim > 1 or not frame.is_grid:
        return
    [axis] = frame.axes
    function = frame.synthesis(values_on(frame))
    nodes, weights = np.polynomial.legendre.leggauss(12 if axis.kind == "cell_average" else 1)
    basis = sum(
        weight / 2 * axis.space.basis(axis.points() + node / 2 / axis.size, axis.modes)
        for node, weight in zip(nodes, weights, strict=True)
    )
    close(frame.pseudo_inverse(function), function.coefficients.numpy() @ basis.T)


@every_frame
def test_survives_plain_data(frame):
    assert Frame.from_plain(frame.to_plain()) == frame


@given(
    st.sampled_from(list(KINDS)),
    st.integers(2, 12),
    st.sampled_from(list(KINDS)),
    st.integers(2, 24),
)
def test_a_change_is_undone_exactly_where_the_frame_spans(kind, size, other_kind, other_size):
    frame = Frame.of(kind, [size])
    other = frame.at(other_size, other_kind)
    values = frame.pseudo_inverse(function_beyond(frame))
    moved = change_frame(values, frame, other)
    close(moved, other.pseudo_inverse(frame.synthesis(values)), 1e-9)
    undone = torch.allclose(change_frame(moved, other, frame), values, atol=1e-10, rtol=0)
    assert undone == other.spans(frame) or frame.spaces != other.spaces


@pytest.mark.parametrize("space", Space)
def test_the_bases_are_orthonormal(space):
    nodes, weights = np.polynomial.legendre.leggauss(40)
    basis = space.basis((nodes + 1) / 2, 9)
    close(basis.T * weights / 2 @ basis, np.eye(9))


@pytest.mark.parametrize(
    ("kind", "points"),
    [
        ("periodic", [0, 1 / 3, 2 / 3]),
        ("periodic_centres", [1 / 6, 1 / 2, 5 / 6]),
        ("centres", [1 / 6, 1 / 2, 5 / 6]),
        ("nodes", [0, 1 / 2, 1]),
        ("open_nodes", [0, 1 / 3, 2 / 3]),
        ("chebyshev", [0.5 - 3**0.5 / 4, 0.5, 0.5 + 3**0.5 / 4]),
    ],
)
def test_points(kind, points):
    assert Frame.of(kind, [3]).axes[0].points() == pytest.approx(points)


def test_open_nodes_copy_their_missing_end():
    values = torch.tensor([[[1.0, 4, 2]]], dtype=torch.float64)
    close(
        change_frame(values, Frame.of("open_nodes", [3]), Frame.of("nodes", [4])),
        [[[1.0, 4, 2, 2]]],
    )


def test_a_change_of_space_is_the_projection():
    chebyshev = Frame.of("chebyshev", [4])
    line = torch.tensor(chebyshev.axes[0].points())[None, None]
    cosines = Frame.of("centres", [4]).spectral()
    expected = [0.5, -(8**0.5) / np.pi**2, 0, -(8**0.5) / (9 * np.pi**2)]
    close(change_frame(line, chebyshev, cosines)[0, 0], np.array(expected))


@pytest.mark.parametrize(
    ("kind", "size", "training", "expected"),
    [
        ("periodic", 60, periodic(61), False),
        ("periodic", 62, periodic(61), True),
        ("periodic_centres", 61, periodic(61), True),
        ("periodic_centres", 62, periodic(62), False),
        ("cell_average", 62, Frame.of("periodic_centres", [62]), True),
        ("fourier", 61, periodic(61), True),
        ("jittered", 61, periodic(61), True),
        ("scattered", 61, periodic(61), False),
        ("scattered", 400, periodic(61), True),
        ("centres", 200, periodic(61), False),
        ("chebyshev", 200, Frame.of("nodes", [9]), False),
        ("centres", 9, Frame.of("nodes", [9]), True),
        ("open_nodes", 32, Frame.of("open_nodes", [16]), False),
        ("nodes", 17, Frame.of("open_nodes", [16]), True),
    ],
)
def test_spans(kind, size, training, expected):
    assert training.at(size, kind).spans(training) is expected


def test_as_many_random_points_as_modes_are_hopelessly_conditioned():
    assert periodic(61).at(61, "scattered").axes[0].condition > 1e6


@pytest.mark.parametrize("kind", ["periodic", "cell_average", "centres", "nodes", "open_nodes"])
def test_uniform_frames_take_long_axes(kind):
    frame = Frame.of(kind, [65536])
    values = values_on(frame)
    close(frame.pseudo_inverse(frame.synthesis(values)), values, 1e-9)


def test_bounds_of_a_long_axis():
    assert periodic(4096).bounds() == pytest.approx((1 / 8192, 1 / 4096))


def test_a_dense_frame_refuses_a_long_axis():
    with pytest.raises(UserError, match="dense matrix"):
        Frame.of("chebyshev", [65536])


@pytest.mark.parametrize("shape", [(7,), (8, 9), (5, 6, 5)])
def test_two_half_shifts_are_a_roll(shape):
    x, frame = bandlimited(shape, 2), periodic(*shape)
    rolled = x.roll([1] * len(shape), tuple(range(2, x.ndim)))
    close(shift(shift(x, frame, 0.5), frame, 0.5), rolled)


def test_a_shift_drops_the_nyquist_mode():
    close(shift(torch.tensor([[[3.0, 1, 3, 1]]]), periodic(4), 0), torch.full((1, 1, 4), 2), 1e-6)


def test_the_spectrum_of_a_pure_mode():
    x = torch.arange(9, dtype=torch.float64) / 9
    mode = torch.sin(2 * torch.pi * (3 * x[:, None] + x))[None, None]
    close(shell_spectrum(mode, periodic(9, 9)), np.array([0, 0, 0, 0.5**0.5, 0]))
