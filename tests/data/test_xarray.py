"""Files that xarray and netCDF4 wrote."""

import json
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from file_helpers import X, Y, assert_holds, opened, random
from helpers import close

from renobench.data import File
from renobench.support.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")

DIMENSIONS = ("sample", "lat", "lon")
WRITERS = {
    "netcdf4": lambda data, path: data.to_netcdf(path),
    "classic4": lambda data, path: data.to_netcdf(path, format="NETCDF4_CLASSIC"),
    "netcdf3": lambda data, path: data.to_netcdf(path, format="NETCDF3_CLASSIC"),
    "scipy": lambda data, path: data.to_netcdf(path, engine="scipy"),
    "cdf5": lambda data, path: data.to_netcdf(path, format="NETCDF3_64BIT_DATA", engine="netcdf4"),
    "zarr2": lambda data, path: data.to_zarr(path, zarr_format=2, consolidated=False),
    "zarr3": lambda data, path: data.to_zarr(path, consolidated=False),
}


def pairs(x=X, y=Y, names=DIMENSIONS, attributes=({}, {})):
    grid = zip(names[1:], x.shape[1:], attributes, strict=True)
    coordinates = {name: (name, np.linspace(0, 1, n), stated) for name, n, stated in grid}
    return xr.Dataset({"a": (names, x), "u": (names, y)}, coordinates)


@pytest.mark.parametrize("kind", WRITERS)
def test_every_kind_of_file_is_unpacked_and_matched_by_name(kind):
    counts = np.round(1000 * Y)
    data = pairs(y=280 + counts / 4).assign_coords(sample=xr.date_range("2001", periods=10))
    data["u"] = data["u"].transpose("sample", "lon", "lat")
    data["u"].encoding = {
        "dtype": "i2",
        "scale_factor": 0.25,
        "add_offset": 280.0,
        "_FillValue": -(2**15),
    }
    WRITERS[kind](data, "whole")
    assert_holds(
        opened(File, "whole", frame="nodes"), X[:, None], 280 + counts[:, None] / 4, "nodes"
    )
    data["u"][4, 0, 0] = np.nan
    WRITERS[kind](data, "holed")
    with pytest.raises(UserError, match=r"Sample 4 of u .* missing"):
        opened(File, "holed", frame="nodes")


@pytest.mark.parametrize("kind", ["netcdf4", "netcdf3", "zarr3"])
def test_the_valid_range_applies_to_the_stored_numbers(kind):
    data = pairs(y=np.arange(640.0).reshape(10, 8, 8) / 2)
    data["u"].encoding = {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}
    data["u"].attrs["valid_range"] = [0, 600]
    WRITERS[kind](data, "d")
    with pytest.raises(UserError, match="Sample 9 of u"):
        opened(File, "d", frame="nodes")


def written(path, count=10, form="NETCDF4", **options):
    with netCDF4.Dataset(path, "w", format=form) as file:
        for name, size in zip(DIMENSIONS, X.shape, strict=True):
            file.createDimension(name, size)
        for name, values in (("a", X), ("u", Y)):
            file.createVariable(name, "f4", DIMENSIONS, **options)[:count] = values[:count]
    return path


@pytest.mark.parametrize("compression", ["zlib", "zstd"])
def test_compressed_files(compression):
    data = opened(File, written("d.nc", compression=compression), frame="nodes")
    assert_holds(data, X[:, None], Y[:, None], "nodes")


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"])
def test_values_that_were_never_written_or_are_cut_off_are_refused(form):
    with pytest.raises(UserError, match=r"Sample 7 of a .* missing"):
        opened(File, written("short.nc", 7, form), frame="nodes")
    Path("cut.nc").write_bytes(Path(written("d.nc", form=form)).read_bytes()[:-1000])
    with pytest.raises(UserError, match="damaged"):
        opened(File, "cut.nc", frame="nodes")


def test_a_file_in_use_is_not_locked():
    pairs().to_netcdf("d.nc")
    first = opened(File, "d.nc", frame="nodes")
    with xr.open_dataset("d.nc") as same:
        close(first.train.input[:][:, 0], same["a"].values[:8], 1e-6)
    pairs(Y, X).to_netcdf("d.nc")
    assert_holds(opened(File, "d.nc", frame="nodes"), Y[:, None], X[:, None], "nodes")


def test_a_change_inside_a_zarr_store_gives_a_new_identity():
    WRITERS["zarr3"](pairs(), "d.zarr")
    before = opened(File, "d.zarr", frame="nodes").identity
    zarr.open_array("d.zarr/u")[3, 0, 0] = 7
    assert opened(File, "d.zarr", frame="nodes").identity != before


def test_folders_that_cannot_be_read_say_why():
    Path("plain").mkdir()
    zarr.save_group("bare.zarr", x=X, y=Y)
    WRITERS["zarr2"](pairs(), "d.zarr")
    metadata = Path("d.zarr/u/.zarray")
    metadata.write_text(
        json.dumps(json.loads(metadata.read_text()) | {"filters": [{"id": "pickle"}]})
    )
    for path, cause in (
        ("plain", "no zarr"),
        ("bare.zarr", "no dimension names"),
        ("d.zarr", "plain arrays"),
    ):
        with pytest.raises(UserError, match=cause):
            opened(File, path, frame="nodes")


AXES = {"axis": "Y"}, {"axis": "X"}
NAMES = {"standard_name": "latitude"}, {"standard_name": "longitude"}
UNITS = {"units": "degrees_north"}, {"units": "degrees_east"}
NOTHING = {}, {}


def train_and_transposed_test(x, y, ours, theirs):
    pairs(x[:5], y[:5], attributes=ours).to_netcdf("train.nc")
    test = pairs(x[5:], y[5:], ("n", "latitude", "longitude"), theirs)
    test.transpose("n", "longitude", "latitude").to_netcdf("test.nc")
    return {"test_path": "test.nc", "frame": "nodes", "axes": ["sample", "x", "y"]}


@pytest.mark.parametrize("coordinates", [None, ["lat", "lon"]])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(AXES, AXES), (NAMES, NAMES), (AXES, NAMES), (UNITS, AXES), (AXES, ({}, AXES[1]))],
)
def test_dimensions_with_other_names_are_matched_by_cf(ours, theirs, coordinates):
    settings = train_and_transposed_test(X, Y, ours, theirs)
    data = opened(File, "train.nc", coordinates=coordinates, **settings)
    assert_holds(data, X[:, None], Y[:, None], "nodes")


@pytest.mark.parametrize("ours", [NOTHING, AXES])
def test_where_names_differ_only_sizes_can_decide(ours):
    with pytest.raises(UserError, match=r"\(longitude, latitude\) of a .* \(lat, lon\)"):
        opened(File, "train.nc", **train_and_transposed_test(X, Y, ours, NOTHING))
    x, y = random((2, 10, 6, 9))
    data = opened(File, "train.nc", **train_and_transposed_test(x, y, ours, NOTHING))
    assert_holds(data, x[:, None], y[:, None], "nodes")


def test_a_target_on_other_dimensions_needs_its_axes_named():
    xr.Dataset({"a": (DIMENSIONS, X), "u": (("sample", "j", "i"), Y.mT)}).to_netcdf("d.nc")
    with pytest.raises(UserError, match="Nothing tells"):
        opened(File, "d.nc", frame="nodes")
    data = opened(File, "d.nc", frame="nodes", target_axes=["sample", "y", "x"])
    assert_holds(data, X[:, None], Y[:, None], "nodes")


def test_other_files_are_read_without_these_libraries():
    np.savez("d.npz", x=X, y=Y)
    script = """
import sys, renobench.data
renobench.data.File(path="d.npz", frame="nodes").layout()
assert not {"xarray", "netCDF4", "zarr"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
