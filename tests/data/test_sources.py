"""Data sets from Python, and the data of stored runs."""

import ast
import re
import shutil
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from file_helpers import X, Y, assert_holds, hdf5, opened
from helpers import close

from renobench import data, resample
from renobench.data import Bandlimited, Burgers, File, Source, from_tensors
from renobench.data.generator import PeriodicGenerator
from renobench.support.errors import UserError
from renobench.support.options import Option, option_names, packaged

CACHE, CPU = Path("cache"), torch.device("cpu")
SMALL = {"dim": 1, "resolution": 5, "bandlimit": 2, "n_train": 4, "n_val": 0, "n_test": 2}


def class_of(name):
    return Option.of("data", name).resolve(Source)


@pytest.mark.parametrize("name", option_names("data"))
def test_python_has_the_defaults_of_the_config(name):
    given = {"path": Path("d.h5")} if "path" in packaged("data", name) else {}
    source = getattr(data, class_of(name).__name__)(**given)
    expected = Option.of("data", name, **{key: str(path.absolute()) for key, path in given.items()})
    assert source.as_option(CACHE) == expected
    assert expected.build(Source).as_option(CACHE) == expected


def keys_named_in(node, kind, seen):
    """In the strings of some code and of all that it imports, except other options' classes."""
    match node:
        case ast.Constant(value=str(text)):
            yield from re.findall(r"(?<![\w.])data\.(\w+)", text)
        case ast.ImportFrom(module=name) if name.startswith("renobench.data.") and name not in seen:
            seen.add(name)
            module = import_module(name)
            for part in ast.parse(Path(module.__file__).read_text()).body:
                owner = getattr(module, part.name) if isinstance(part, ast.ClassDef) else object
                if issubclass(kind, owner) if Source in owner.__mro__ else True:
                    yield from keys_named_in(part, kind, seen)
    for child in ast.iter_child_nodes(node):
        yield from keys_named_in(child, kind, seen)


@pytest.mark.parametrize("name", option_names("data"))
def test_every_key_that_an_error_names_exists_for_that_option(name):
    kind = class_of(name)
    named = set(keys_named_in(ast.ImportFrom(kind.__module__), kind, set()))
    assert "n_train" in named
    assert named <= packaged("data", name).keys()


def test_tensors_are_read_as_the_file_that_they_are_stored_in():
    x, y = torch.tensor(X[:, None], requires_grad=True), np.stack([Y, X], 1)
    source = from_tensors(x, y, ["periodic", "nodes"], n_test=3)
    expected, y[:] = y.copy(), 0
    assert_holds(direct := source.open(CACHE, CPU), X[:, None], expected, "periodic×nodes")
    option = source.as_option(CACHE)
    stored = option.build(Source).open(CACHE, CPU)
    assert (option.name, stored.identity, len(stored.test)) == ("file", direct.identity, 3)
    assert from_tensors(x, expected).as_option(CACHE).arguments["path"] == option.arguments["path"]
    assert (
        from_tensors(x, y).open(CACHE, CPU).identity
        != from_tensors(x, -x).open(CACHE, CPU).identity
    )


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X[:, 0], Y[:, 0], r"\(sample, channel, \*grid\)"),
        (X, 1j * Y, "real numbers"),
        ([X[0], X[1, :3]], Y, "no array"),
        (X, Y[:9], "sample counts differ"),
        (X, Y[..., :5], "grids differ"),
        (X, Y * np.inf, "infinite"),
        (X, 1e6 + 0.01 * Y, "float32"),
    ],
)
def test_tensors_are_checked(x, y, message):
    with pytest.raises(UserError, match=message):
        from_tensors(x, y).open(CACHE, CPU)


def test_a_class_of_ones_own_is_stored_by_its_import_path(monkeypatch):
    Path("my_data.py").write_text("import renobench.data\nclass Mine(renobench.data.Wave): ...")
    monkeypatch.syspath_prepend(".")
    monkeypatch.delitem(sys.modules, "my_data", raising=False)
    source = import_module("my_data").Mine(speed=2)
    assert Option.parse("data", source.as_option(CACHE).to_plain()).build(Source).speed == 2

    @dataclass(frozen=True, kw_only=True)
    class Local(Bandlimited): ...

    with pytest.raises(UserError, match="top level of a module"):
        Local(**SMALL, seed=0).as_option(CACHE)
    assert Local(**SMALL).seed == Bandlimited().seed

    class Bare(PeriodicGenerator):
        def pairs(self, streams, device): ...

    with pytest.raises(UserError, match="no default for seed"):
        Bare(**SMALL)


def test_a_run_finds_its_cached_data_by_its_stored_identity(monkeypatch):
    identity, source = "bandlimited-cb57542d5c", Bandlimited(**SMALL)
    made_again = source.reopen(CACHE, identity, CPU)
    monkeypatch.setattr(Bandlimited, "revision", 7)
    with pytest.raises(UserError, match=r"is gone.*paths\.data"):
        source.reopen(Path("elsewhere"), identity, CPU)
    found = source.reopen(Path(__file__).parents[1] / "stored/v1/data", identity, CPU)
    assert found.identity == made_again.identity == identity != source.identity_now(CACHE)
    close(found.train.target[:], made_again.train.target[:], 1e-6)
    assert Burgers().identity_now(CACHE) != Burgers(viscosity=0.01).identity_now(CACHE)


COUNTS = (np.arange(2 * 640).reshape(2, 10, 8, 8) ** 2 % 997).astype("i2")


def write_files():
    """The identities below are those that release 0.4.0 gave these files."""
    np.savez("d.npz", x=COUNTS[0] / 7, y=COUNTS[1] / 7)
    hdf5("d.h5", {"x": COUNTS[0], "y": COUNTS[1]})
    hdf5("half.h5", {"x": COUNTS[0, :5], "y": COUNTS[1, :5]})
    shutil.copy("d.h5", "copy.h5")
    packing = {"scale_factor": np.float32(0.1), "add_offset": np.float32(273.15)}
    variables = {"a": (["n", "i", "j"], COUNTS[0], packing), "u": (["n", "j", "i"], COUNTS[1])}
    xr.Dataset(variables).to_netcdf("d.nc")


@pytest.mark.parametrize(
    ("path", "identity"),
    [("d.npz", "d-6402bd4d11"), ("d.h5", "d-304e3c85c3"), ("d.nc", "d-51720ef0a9")],
)
def test_a_file_keeps_its_identity_under_any_name(path, identity):
    write_files()
    assert opened(File, path, frame="nodes").identity == identity
    moved = File(path=shutil.copy(path, f"my-{path}"), frame="nodes", n_val=0)
    assert moved.reopen(CACHE, identity, CPU).identity == identity
    with pytest.raises(UserError, match="has changed"):
        File(path=path, frame="nodes", n_val=0, n_train=7).reopen(CACHE, identity, CPU)


def test_a_run_that_was_tested_on_copies_opens_without_them_under_a_new_identity():
    write_files()
    source = File(path="half.h5", test_path="d.h5", frame="nodes", n_val=0)
    reduced = source.reopen(CACHE, "half-9a205a87b4", CPU)
    assert (len(reduced.train), len(reduced.test)) == (5, 5)
    assert reduced.identity == source.open(CACHE, CPU).identity != "half-9a205a87b4"
    assert source.reopen(CACHE, reduced.identity, CPU).identity == reduced.identity
    emptied = File(path="d.h5", test_path="copy.h5", frame="nodes", n_val=0).reopen(
        CACHE, "d-9e1979c8cb", CPU
    )
    assert (len(emptied.train), emptied.test, emptied.truths) == (10, None, ())
    assert emptied.identity != "d-9e1979c8cb"


@pytest.mark.parametrize(
    ("arrays", "count"),
    [({"x": X, "y": Y}, 10), ({"only": X}, 10), ({"a": X, "b": Y}, 10), ({"only": X[:1]}, 1)],
)
def test_a_files_inputs_need_no_targets_and_no_split(arrays, count):
    source = File(
        path=hdf5("d.h5", arrays), frame="periodic", resolution=5, axes=["sample", "x", "y"]
    )
    inputs, frame = source.inputs(CACHE, CPU)
    assert frame.shape == (5, 5)
    close(inputs[:], resample(X[:count, None], 5), 1e-5)


def test_a_generators_inputs_are_held_out():
    source = Bandlimited(**SMALL)
    close(source.inputs(CACHE, CPU)[0][:], source.open(CACHE, CPU).test.input[:])
