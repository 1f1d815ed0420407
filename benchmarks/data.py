"""Generators, solvers and readers."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import torch

from benchmarks.harness import DEVICE, Cost, Line, costs, if_elsewhere, peak_of
from renobench import resample
from renobench.data.pde.spectral import SpectralGrid
from renobench.data.source import Source
from renobench.support.options import Option, option_names, packaged


def source(name: str, **changes: Any) -> Any:
    return Option.of("data", name, **changes).build(Source)


def generators(folder: Path) -> Iterator[Line]:
    for name in (name for name in option_names("data") if "path" not in packaged("data", name)):
        yield Line(f"generate {name}", Cost(*peak_of(partial(source(name).open, folder, DEVICE))))
    small, large = (
        Cost(
            *peak_of(
                partial(
                    source("bandlimited", n_train=n, n_val=0, n_test=n // 8, seed=1).open,
                    folder,
                    DEVICE,
                )
            )
        )
        for n in (512, 5120)
    )
    yield Line(
        "generate, 10× the samples", large, note=f"{large.seconds / small.seconds:.1f}× the time"
    )


def solvers(_: Path) -> Iterator[Line]:
    """The same scheme, grid and step on both sides, with the error of each against float64."""
    import exponax
    import jax

    for name, changes, count, steps in (
        ("burgers", {}, 256, 512),
        ("burgers", {"truth_resolution": 2047, "time": 0.1}, 64, 512),
        ("navier_stokes", {}, 16, 64),
        ("navier_stokes", {"resolution": 61, "truth_resolution": 63, "viscosity": 1e-3}, 64, 32),
    ):
        problem = source(name, **changes)
        streams = [np.random.default_rng(i) for i in range(count)]
        values = replace(problem, time=1e-3).pairs(streams, DEVICE)[0]
        exact = problem.solve(values[:2], 4 * steps).cpu()
        shape = SpectralGrid(problem.truth_frame(), 2, values).shape
        # exponax counts vorticity clockwise.
        kind, options = exponax.stepper.NavierStokesVorticity, {"vorticity_convection_scale": -1}
        if name == "burgers":
            kind, options = exponax.stepper.Burgers, {"conservative": True}
        step = kind(
            len(shape),
            1.0,
            shape[0],
            problem.time / steps,
            diffusivity=problem.viscosity,
            order=4,
            **options,
        )
        solve = jax.jit(jax.vmap(exponax.RepeatedStepper(step, steps)))
        theirs = partial(_finished, solve, resample(values.float(), shape).cpu().numpy())
        ours = partial(problem.solve, values.float(), steps)
        errors = [
            (resample(torch.as_tensor(work()[:2]).cpu(), exact.shape[2:]) - exact).norm()
            / exact.norm()
            for work in (ours, theirs)
        ]
        note = f"error {errors[0]:.0e}, peer {errors[1]:.0e}{if_elsewhere(jax.default_backend())}"
        yield Line(
            f"solve {name} on {shape[0]}, batch {count}", *costs(ours, theirs, least=3), note
        )


def _finished(solve: Any, values: np.ndarray) -> np.ndarray:
    return np.array(solve(values))


def write_files(folder: Path) -> dict[str, tuple[str, dict[str, Any]]]:
    """One set of 1,000 pairs on 64² in every layout. Gives each one's option and settings."""
    u = np.random.default_rng(0).standard_normal((1000, 2, 64, 64), "f4")
    pairs, points = {"x": u[:, 0], "y": u[:, 1]}, (np.arange(64) + 0.5) / 64
    np.savez(folder / "d.npz", **pairs)
    np.save(folder / "d.npy", u)
    torch.save({key: torch.tensor(array) for key, array in pairs.items()}, folder / "d.pt")
    scipy.io.savemat(folder / "d.mat", {"coeff": u[:, 0], "sol": u[:, 1]})
    for name, arrays in {
        "d.h5": pairs,
        "p.h5": {"nu": u[:, 0], "tensor": u[:, 1:], "x-coordinate": points, "y-coordinate": points},
        "c.h5": {
            f"Sample_{i}/{k}": u[i, t]
            for i in range(1000)
            for t, k in enumerate(["input", "output"])
        },
        "w.h5": {"t0_fields/u": u, "dimensions/x": points, "dimensions/y": points},
    }.items():
        with h5py.File(folder / name, "w") as file:
            file.update(arrays)
            file.require_group("dimensions").attrs["spatial_dims"] = ["x", "y"]
    periodic = {"frame": "periodic"}
    return {
        **dict.fromkeys(("d.h5", "d.npz", "d.pt"), ("file", periodic)),
        "d.npy": ("file", periodic | {"axes": ["sample", "time", "x", "y"]}),
        **{"d.mat": ("fno_mat", {}), "p.h5": ("pdebench", {})},
        **{"c.h5": ("cno", {}), "w.h5": ("well", {})},
    }


def readers(folder: Path) -> Iterator[Line]:
    def read(option: str, settings: dict[str, Any]) -> None:
        with tempfile.TemporaryDirectory() as cache:
            split = source(option, **settings).open(Path(cache), DEVICE).train
            _ = split.input[:], split.target[:]

    for name, (option, settings) in write_files(folder).items():
        cost = Cost(*peak_of(partial(read, option, settings | {"path": str(folder / name)})))
        yield Line(f"check and read 33 MB, {option} {Path(name).suffix}", cost)
