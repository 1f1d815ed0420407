import resource
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import xarray
from helpers import SMALL, bandlimited, close

import renobench
from renobench.support.conf import option_names
from renobench.support.errors import UserError


def prediction(path):
    with h5py.File(path) as file:
        return file["prediction"][:]


def test_it_predicts_on_the_files_own_grid_and_overwrites_nothing(cli):
    cli(f"train {SMALL} hydra.run.dir=run")
    x = bandlimited((12, 15), 4, batch=300, dtype=torch.float32)
    np.save("x.npy", x[:, 0])
    cli(line := "predict runs=run input=x.npy output=out/y.h5")
    close(prediction("out/y.h5"), renobench.load_model("run")(x), 1e-5)
    close(prediction("out/y.h5"), renobench.Run("run").predict(x.numpy()), 1e-5)
    before = Path("out/y.h5").read_bytes()
    assert "overwrites nothing" in cli(line, 2)
    assert Path("out/y.h5").read_bytes() == before

    np.savez("last.npz", x=x.movedim(1, -1))
    assert "data.axes" in cli("predict runs=run input=last.npz output=z.h5", 2)
    cli("predict runs=run input=last.npz output=z.h5 data.axes=[sample,x,y,channel]")
    close(prediction("z.h5"), prediction("out/y.h5"), 1e-5)

    x[299, 0, 3, 3] = np.nan
    np.save("x.npy", x)
    assert "Sample 299 of x" in cli("predict runs=run input=x.npy output=bad.h5", 2)
    with pytest.raises(UserError, match="Input 299 has NaN"):
        renobench.Run("run").predict(x)
    assert "one run, input=FILE" in cli("predict runs=run input=x.npy", 2)
    assert "no file" in cli("predict runs=run input=absent.npy output=bad.h5", 2)
    assert not list(Path().glob("*bad*"))


def test_a_file_is_read_as_the_runs_own_was(cli):
    x = np.random.default_rng(0).normal(size=(10, 9, 9)).astype("f4")
    names = ("sample", "lat", "lon")
    data = xarray.Dataset({"wind": (names, x), "rain": (names, x**2)})
    data.to_netcdf("train.nc")
    data[["wind"]].transpose("sample", "lon", "lat").to_netcdf("new.nc")
    source = renobench.data.File(path="train.nc", input="wind", target="rain", frame="centres")
    run = renobench.train("cnn", source, epochs=1, width=2, depth=1)
    run.predict("new.nc", "y.h5")
    close(prediction("y.h5"), run.model(torch.tensor(x[:, None])), 1e-5)


class Limited(torch.nn.Conv1d):
    """It has memory for three samples, and is tied to nine points in one of two ways."""

    def forward(self, x):
        if len(x) > 3:
            raise RuntimeError("CUDA error: out of memory")
        assert x.shape[-1] >= 9, "too coarse"
        return super().forward(x[..., :9])


def test_batches_shrink_to_fit_and_a_model_tied_to_its_grid_is_refused(cli):
    x = bandlimited((9,), 4, batch=50, dtype=torch.float32)
    run = renobench.train(Limited(1, 1, 1), (x, x), epochs=1, batch_size=3)
    expected = torch.cat([run.model(sample) for sample in x.split(1)])
    close(run.predict(x), expected, 1e-5)
    errors = (expected - x).norm(dim=2) / x.norm(dim=2)
    assert run.metrics["test_error"] == pytest.approx(errors[40:].mean().item(), rel=1e-5)
    for points, cause in (8, "too coarse"), (12, "output has the grid"):
        with pytest.raises(UserError, match=cause):
            run.predict(torch.randn(2, 1, points), "y.h5")
    for inputs in x[:0], x[:, 0], 1j * x:
        with pytest.raises(UserError, match="Give real values"):
            run.predict(inputs)
    assert not list(Path().glob("*y.h5*"))


def test_a_full_disk_leaves_no_file(cli):
    cli(f"train {SMALL} hydra.run.dir=run")
    np.save("x.npy", np.random.default_rng(0).normal(size=(2000, 9, 9)))
    done = subprocess.run(
        [sys.executable, "-m", "renobench", "predict", "runs=run", "input=x.npy", "output=y.h5"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert not list(Path().glob("*y.h5*"))


@pytest.mark.parametrize("model", [*option_names("model"), "fno cure=wrapper"])
def test_a_loaded_run_exports_with_a_dynamic_batch_size(cli, model):
    cli(f"train {SMALL} model={model} hydra.run.dir=r")
    loaded, x = renobench.load_model("r"), torch.randn(7, 1, 9, 9)
    program = torch.export.export(loaded, (x[:2],), dynamic_shapes=[{0: torch.export.Dim("batch")}])
    for count in (1, 7):
        close(program.module()(x[:count]), loaded(x[:count]), 1e-4)
