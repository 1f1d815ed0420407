import math
from dataclasses import asdict

import numpy as np
import pytest
import torch
from helpers import bandlimited, close
from scipy.integrate import solve_ivp
from scipy.linalg import circulant
from scipy.special import ive

from renobench.data.pde.advection import Advection
from renobench.data.pde.allen_cahn import AllenCahn
from renobench.data.pde.burgers import Burgers
from renobench.data.pde.darcy import pressure
from renobench.data.pde.integrator import phi
from renobench.data.pde.navier_stokes import NavierStokes
from renobench.data.pde.poisson import Poisson
from renobench.data.pde.wave import Wave
from renobench.data.source import identity_of
from renobench.support.errors import UserError

ANY = {"n_train": 1, "n_val": 0, "n_test": 1}
FINE = ANY | {"resolution": 61, "truth_resolution": 127, "amplitude": 1.0}
CPU = torch.device("cpu")
TAU = 2 * math.pi


def grid(n, dim):
    points = torch.arange(n, dtype=torch.float64) / n
    return [x[None, None] for x in torch.meshgrid([points] * dim, indexing="ij")]


def test_the_linear_equations_have_their_closed_forms():
    x, y = grid(9, 2)
    mode = torch.sin(TAU * (3 * x + 4 * y))
    moved = torch.sin(TAU * (3 * (x - 0.06) + 4 * (y - 0.06)))
    close(Advection(**ANY, velocity=0.3, time=0.2).solve(mode), moved)
    close(Poisson(**ANY).solve(mode + 1), mode / (5 * TAU) ** 2)
    close(Wave(**ANY, speed=0.3, time=0.2).solve(mode), mode * math.cos(5 * TAU * 0.06))


def test_burgers_equals_the_solution_of_cole_and_hopf():
    [x], nu, time = grid(255, 1), 0.02, 0.3
    k = np.arange(1, 80)
    terms = 2 * ive(k, 1 / (2 * TAU * nu)) * np.exp(-nu * (TAU * k) ** 2 * time)
    angles = TAU * k * x.numpy()[..., None]
    heat = ive(0, 1 / (2 * TAU * nu)) + (terms * np.cos(angles)).sum(-1)
    exact = 2 * nu * (terms * TAU * k * np.sin(angles)).sum(-1) / heat
    close(Burgers(**FINE, viscosity=nu, time=time).solve(torch.sin(TAU * x)), exact, 1e-6)


def test_allen_cahn_follows_its_ode_and_its_diffusion():
    problem, [x] = AllenCahn(**FINE, dim=1, diffusivity=0.01, time=1.5), grid(33, 1)
    close(problem.solve(0 * x + 0.2), 0 * x + (1 + 24 * math.exp(-3)) ** -0.5, 1e-6)
    small = 1e-7 * torch.cos(2 * TAU * x)
    close(1e7 * problem.solve(small), 1e7 * small * math.exp(1.5 * (1 - 0.04 * TAU**2)), 1e-9)


@pytest.mark.parametrize(("nu", "decay"), [(0.1, 2), (0.01, 0)])
def test_allen_cahn_follows_the_modes_that_decay_within_its_first_step(nu, decay):
    problem = AllenCahn(**FINE | {"amplitude": 0.3}, dim=1, diffusivity=nu, time=4, decay=decay)
    start, end = (u.flatten().numpy() for u in problem.pairs([np.random.default_rng(0)], CPU))
    symbol = 1 - nu * (TAU * np.fft.fftfreq(127, 1 / 127)) ** 2
    linear = circulant(np.fft.ifft(symbol).real)
    exact = solve_ivp(
        lambda _, u: linear @ u - u**3,
        (0, 4),
        start,
        "LSODA",
        jac=lambda _, u: linear - np.diag(3 * u**2),
        rtol=1e-8,
        atol=1e-11,
    ).y[:, -1]
    assert np.linalg.norm(end - exact) < 1e-4 * np.linalg.norm(exact)


@pytest.mark.parametrize("kind", [Burgers, NavierStokes])
def test_a_solution_that_has_nearly_gone_is_not_its_own_round_off(kind):
    sizes = ANY | {"resolution": 9, "bandlimit": 4, "truth_resolution": 31}
    problem = kind(**sizes, viscosity=0.5, time=1, amplitude=1e-3)
    start, end = problem.pairs([np.random.default_rng(i) for i in range(20)], CPU)
    axes, squares = tuple(range(2, start.ndim)), (TAU * torch.fft.fftfreq(31, 1 / 31)) ** 2
    rates = sum(torch.meshgrid([0.5 * squares.double()] * problem.dim, indexing="ij"))
    spectrum = torch.fft.fftn(start, dim=axes) * (-rates).exp() * (rates > 0)
    by_diffusion = torch.fft.ifftn(spectrum, dim=axes).real
    assert (end - by_diffusion).norm() < 1e-3 * by_diffusion.norm()
    with pytest.raises(UserError, match="dies out"):
        kind(**sizes, viscosity=2, time=1).pairs([np.random.default_rng(0)], CPU)


@pytest.mark.parametrize("diffusivity", [0.001, 0.1])
def test_no_file_of_an_earlier_solver_serves_a_new_run(diffusivity, tmp_path):
    problem = AllenCahn(dim=1, diffusivity=diffusivity)
    earlier = [identity_of("allen_cahn", asdict(problem) | tag) for tag in ({}, {"solver": 2})]
    assert problem.identity_now(tmp_path) not in earlier


@pytest.mark.parametrize(
    "problem",
    [
        # One wave keeps a mean of zero, and round-off in the mean outgrows it or tips it over.
        AllenCahn(**ANY, dim=1, bandlimit=1, diffusivity=0.2),
        AllenCahn(**ANY, dim=1, bandlimit=1, diffusivity=0.13),
        AllenCahn(**ANY, dim=1, bandlimit=1, diffusivity=0.02, time=60),
        AllenCahn(**ANY, dim=1, decay=200, diffusivity=0.2),
    ],
)
def test_round_off_that_the_equation_amplifies_is_never_stored(problem, tmp_path):
    with pytest.raises(UserError, match="Round-off grows"):
        problem.open(tmp_path, CPU)


@pytest.mark.parametrize(("bandlimit", "diffusivity"), [(1, 0.02), (2, 0.2)])
def test_the_neighbours_of_those_settings_agree_with_float64(bandlimit, diffusivity, tmp_path):
    problem = AllenCahn(
        n_train=8, n_val=0, n_test=8, dim=1, bandlimit=bandlimit, diffusivity=diffusivity
    )
    [truth] = problem.open(tmp_path, CPU).truths
    exact = problem.solve(truth.input[:].double())
    assert ((truth.target[:] - exact).norm(dim=2) < 1e-3 * exact.norm(dim=2)).all()


def test_navier_stokes_damps_a_taylor_green_vortex():
    x, y = grid(17, 2)
    vortex = torch.sin(TAU * x) * torch.sin(TAU * y)
    close(
        NavierStokes(**FINE, viscosity=0.01, time=1).solve(vortex),
        vortex * math.exp(-0.02 * TAU**2),
    )


def test_navier_stokes_advects_with_the_right_sign():
    x, y = grid(17, 2)
    omega = torch.cos(TAU * x) + torch.cos(2 * TAU * y)  # u = −sin(2τy)/2τ, v = sin(τx)/τ
    rate = (NavierStokes(**FINE, viscosity=1e-12, time=1e-6).solve(omega) - omega) / 1e-6
    close(rate, 1.5 * torch.sin(TAU * x) * torch.sin(2 * TAU * y), 1e-5)


def test_an_inviscid_flow_keeps_its_enstrophy():
    omega = bandlimited((65, 65), 3)
    later = NavierStokes(**FINE, viscosity=1e-12, time=0.5).solve(omega)
    assert (later - omega).norm() > 0.05 * omega.norm()
    close(later.flatten(1).norm(dim=1), omega.flatten(1).norm(dim=1), 1e-7)


@pytest.mark.parametrize(
    ("problem", "shape"),
    [
        (Burgers(**FINE, viscosity=0.02, time=0.05), (63,)),
        (AllenCahn(**FINE, diffusivity=0.002, time=0.5), (33, 33)),
        (NavierStokes(**FINE, viscosity=0.002, time=1), (33, 33)),
    ],
)
def test_time_steps_converge_at_fourth_order_and_the_automatic_one_is_accurate(problem, shape):
    u = bandlimited(shape, 2, batch=1) / 2
    exact = problem.solve(u, steps=512)
    coarse, fine = ((problem.solve(u, steps) - exact).norm() for steps in (16, 32))
    assert math.log2(coarse / fine) == pytest.approx(4, abs=0.35)
    assert (problem.solve(u) - exact).norm() < 1e-5 * exact.norm()


def test_darcy_converges_at_second_order():
    def error(n):
        x, y = np.meshgrid(*[(np.arange(n) + 0.5) / n] * 2, indexing="ij")
        u, a = np.sin(np.pi * x) * np.sin(2 * np.pi * y), 1 + x
        source = 5 * np.pi**2 * a * u - np.pi * np.cos(np.pi * x) * np.sin(2 * np.pi * y)
        return np.abs(pressure(a, source) - u).max()

    assert error(32) < 5e-3
    assert math.log2(error(16) / error(32)) == pytest.approx(2, abs=0.15)


def test_phi_is_continuous_where_its_two_forms_meet():
    z = torch.tensor([0.5 - 1e-13, 0.5 + 1e-13, 0], dtype=torch.float64)
    below, above, at_zero = phi(3, z).tolist()
    assert (below, at_zero) == pytest.approx((above, 1 / 6), rel=1e-11)


def test_a_blow_up_and_an_unresolved_shock_are_errors_that_leave_no_file(tmp_path):
    [x] = grid(127, 1)
    with pytest.raises(UserError, match="blew up"):
        Burgers(**FINE, viscosity=1e-3, time=1).solve(50 * torch.sin(TAU * x), steps=20)
    with pytest.raises(UserError, match="outgrew its grid"):
        Burgers(**FINE, viscosity=1e-5, time=1).open(tmp_path, CPU)
    assert [path for path in tmp_path.iterdir() if path.suffix != ".lock"] == []
