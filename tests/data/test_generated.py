import os
import re
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
import torch
import yaml
from helpers import SMALL, close

from renobench import resample
from renobench.data.bandlimited import Bandlimited
from renobench.data.pde.darcy import Darcy
from renobench.data.random_pairs import RandomPairs
from renobench.data.source import Source
from renobench.frames import change_frame
from renobench.support.errors import UserError
from renobench.support.options import Option, option_names, packaged

CPU = torch.device("cpu")
OPTIONS = {name: packaged("data", name) for name in option_names("data")}
GENERATED = sorted(name for name, option in OPTIONS.items() if "path" not in option)


def opened(folder, name, **changes):
    counts = {"n_train": 2, **{key: min(OPTIONS[name][key], 1) for key in ("n_val", "n_test")}}
    return Option.of("data", name, **counts | changes).build(Source).open(folder, CPU)


@pytest.mark.parametrize("name", GENERATED)
def test_a_sample_is_a_function(name, tmp_path):
    """It depends neither on the number of samples nor on the grid, and is in one split only."""
    few = opened(tmp_path, name)
    more = opened(tmp_path, name, n_train=3, resolution=OPTIONS[name]["resolution"] + 9)
    assert few.identity != more.identity
    for array in ["target"] if name == "darcy" else ["input", "target"]:  # Darcy's are cell means.
        ours, theirs = (getattr(data.train, array)[:2] for data in (few, more))
        close(
            change_frame(theirs, more.train.frame, few.train.frame),
            ours,
            2e-5 * float(ours.abs().max()),
        )
    if few.test is not None:
        assert (more.train.input[:] - more.test.input[:1]).flatten(1).abs().amax(1).min() > 0.1
        assert few.exact or few.finer_than(few.train.frame) is few.truths[0]
        for truth in few.truths:
            close(
                change_frame(truth.target[:], truth.frame, few.test.frame), few.test.target[:], 1e-5
            )
            assert few.truth_for(truth.frame.at(truth.frame.resolution + 1)) is None


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_the_bandlimited_target_is_its_formula_without_aliasing(dim, tmp_path):
    data = Bandlimited(n_train=2, n_val=0, n_test=1, dim=dim, resolution=10, bandlimit=4).open(
        tmp_path, CPU
    )
    f, axes = resample(data.train.input[:].double(), 32).numpy(), tuple(range(-dim, 0))
    k = np.meshgrid(*[np.fft.fftfreq(32, 1 / 32)] * dim, indexing="ij")

    def filtered(values, symbol):
        return np.fft.ifftn(np.fft.fftn(values, axes=axes) * symbol, axes=axes).real

    band = np.abs(k).max(0) <= 4
    g = filtered(f, 1 / (1 + np.square(k).sum(0) / 16))
    close(filtered(f, band), f, 1e-5)
    close(resample(data.train.target[:], 32), g + filtered(f * g, band) / 2, 1e-5)


def test_darcys_permeability_is_its_mean_over_the_cells_of_every_grid(tmp_path):
    data = Darcy(n_train=4, n_val=0, n_test=2, resolution=12, truth_resolution=32).open(
        tmp_path, CPU
    )
    assert (data.train.input[:].min(), data.train.input[:].max()) == (3, 12)
    fine = data.truths[0].input[:].numpy()
    assert set(np.unique(fine)) == {3, 12}
    for n in (7, 12, 13, 32):
        common = fine.repeat(n, 2).repeat(n, 3)
        frame = data.train.frame.at(n)
        close(
            data.truth_for(frame)[:].on(frame).input,
            common.reshape(2, 1, n, 32, n, 32).mean((3, 5)),
            1e-5,
        )


def test_pairs_are_made_in_full_precision(tmp_path):
    script = """
import sys, torch, pathlib
from renobench.data import Bandlimited
def precision(): print("precision", torch.backends.cuda.matmul.fp32_precision)
pairs = Bandlimited.pairs
Bandlimited.pairs = lambda *arguments: precision() or pairs(*arguments)
precision()
Bandlimited(n_train=1, n_val=0, n_test=0).open(pathlib.Path(sys.argv[1]), torch.device("cpu"))
"""
    environment = os.environ | {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}
    output = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path], env=environment, text=True
    )
    assert re.findall(r"precision (\w+)", output) == ["tf32", "ieee"]


def test_a_disk_that_fills_at_any_point_leaves_no_file(tmp_path):
    script = """
import sys, torch, pathlib, resource
from renobench.data import Bandlimited
source, folder = Bandlimited(n_train=20, n_val=0, n_test=2), pathlib.Path(sys.argv[1])
size = source.open(folder / "whole", torch.device("cpu")).path.stat().st_size
for limit in (1, 2000, 102400, size - 1):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        source.open(folder / "full", torch.device("cpu"))
    except ValueError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.count("Free some space")) == (0, "", 4)
    assert list((tmp_path / "full").iterdir()) == []


def test_fields_have_unit_variance(tmp_path):
    data = Bandlimited(n_train=400, n_val=0, n_test=1, resolution=17, bandlimit=8).open(
        tmp_path, CPU
    )
    assert float(data.train.input[:].square().mean()) == pytest.approx(1, abs=0.03)


def test_random_pairs_are_independent_normal_values(tmp_path):
    data = RandomPairs(n_train=32).open(tmp_path, CPU)
    x, y = data.train.input[:], data.train.target[:]
    assert data.test is None
    columns = torch.stack([x.flatten(), y.flatten(), x.roll(1, -1).flatten()])
    close(9 * columns.cov(), torch.eye(3), 0.015)
    assert float((3 * x).pow(4).mean()) == pytest.approx(3, abs=0.1)


def test_the_file_has_the_documented_layout(tmp_path):
    with h5py.File(opened(tmp_path, "bandlimited").path) as file:
        assert file["train/input"].shape == file["train/target"].shape == (2, 1, 61, 61)
        assert file["test/input"].shape == file["test/target"].shape == (1, 1, 61, 61)
        assert file.attrs["format_version"] == 2
        assert yaml.safe_load(file.attrs["settings"])["bandlimit"] == 30


@pytest.mark.parametrize("damage", ["cut", "flip", "empty"])
def test_a_damaged_file_is_an_error(damage, tmp_path):
    path = Bandlimited(n_train=4, n_val=0, n_test=1).open(tmp_path / "a", CPU).path
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    (tmp_path / path.name).write_bytes(
        {"cut": content[:-99], "flip": content, "empty": b""}[damage]
    )
    with pytest.raises(UserError, match="is damaged"):
        data = Bandlimited(n_train=4, n_val=0, n_test=1).open(tmp_path, CPU)
        _ = data.train.input[:], data.train.target[:]


def test_eight_jobs_at_once_make_one_file_once(tmp_path):
    script = """
import sys, torch, pathlib
from renobench.data.bandlimited import Bandlimited
print("ready", flush=True), sys.stdin.read()
source = Bandlimited(n_train=200, n_val=0, n_test=8)
data = source.open(pathlib.Path(sys.argv[1]), torch.device("cpu"))
print(float(data.train.target[:].double().sum()))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    jobs = [subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) for _ in range(8)]
    assert [job.stdout.readline() for job in jobs] == ["ready\n"] * 8
    for job in jobs:
        job.stdin.close()
    outputs = [job.stdout.read() for job in jobs]
    assert [job.wait() for job in jobs] == [0] * 8
    assert sum("Generating" in output for output in outputs) == 1
    assert len({output.split()[-1] for output in outputs}) == 1
    assert [path.suffix for path in tmp_path.iterdir() if path.suffix != ".lock"] == [".h5"]


def test_a_finished_run_is_not_skipped_once_its_data_cannot_be_had(cli, monkeypatch):
    line = f"train {SMALL} hydra.run.dir=run"
    cli(line)
    assert "Skipping" in cli(line)
    monkeypatch.setattr(Bandlimited, "facts", lambda self: {"solver": 3})
    assert "Skipping" in cli(line)
    shutil.rmtree("data")
    assert "has changed" in cli(line, 2)
