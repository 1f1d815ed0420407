from contextlib import nullcontext

import h5py
import numpy as np
import pytest
from file_helpers import X, Y, assert_holds, hdf5, opened
from helpers import close

from renobench.data.files.array_file import open_file
from renobench.data.files.generic import File
from renobench.support.errors import UserError


def test_netcdf_values_are_unpacked_and_missing_ones_refused():
    packed = np.round(1000 * Y).astype("i2")
    for name, fill in (("whole.nc", -32767), ("holed.nc", packed[4, 0, 0])):
        with h5py.File(hdf5(name, {"x": X, "y": packed}), "a") as file:
            file["y"].attrs.update(scale_factor=[0.5], add_offset=280.0, _FillValue=[fill])
    data = opened(File, "whole.nc", frame="nodes")
    assert_holds(data, X[:, None], 280 + 0.5 * packed[:, None], "nodes")
    with pytest.raises(UserError, match="missing"):
        opened(File, "holed.nc", frame="nodes")


@pytest.mark.parametrize(
    ("dtype", "value", "attributes", "is_missing"),
    [
        ("i2", -32767, {}, True),
        ("f4", 9.9692099683868690e36, {}, True),
        ("i2", -32767, {"_FillValue": np.int16(-9)}, False),
        ("u1", 255, {}, False),
        ("f4", -999.9, {"missing_value": -999.9}, True),
        ("i2", 31073, {"missing_value": np.int32(31073 - 2**17)}, False),
        ("i1", -1, {"_Unsigned": "true", "_FillValue": np.int8(-1)}, True),
        ("i1", -9, {"_Unsigned": "true", "valid_range": np.int8([0, -2])}, False),
        ("f4", -999, {"valid_range": [-10, 10]}, True),
        ("f4", 5.1, {"valid_max": 5.1}, False),
        ("i2", -1, {"valid_min": np.int16(0)}, True),
        ("i2", 7, {"valid_range": [185.2, 331.2], "add_offset": 250.0}, False),
    ],
)
def test_what_netcdf_counts_as_missing(dtype, value, attributes, is_missing):
    with h5py.File(hdf5("d.nc", {"y": np.array([1, value], dtype), "n": [0, 1]}), "a") as file:
        file.attrs["_NCProperties"] = "version=2"
        file["y"].dims[0].attach_scale(file["n"])
        file["y"].attrs.update(attributes)
    assert np.isnan(open_file("d.nc")["y"][:]).tolist() == [False, is_missing]


def netcdf(name, **variables):
    """Each variable is given as its dimensions, such as "sxy", and its values."""
    with h5py.File(name, "w") as file:
        file.attrs["_NCProperties"] = "version=2"
        for key, (dimensions, values) in variables.items():
            file[key] = values
            for axis, dimension, n in zip(file[key].dims, dimensions, values.shape, strict=True):
                axis.attach_scale(file[key].parent.require_dataset(dimension, (n,), "f4"))
    return name


def test_netcdf_dimensions_are_matched_by_name():
    netcdf("d.nc", a=("sxy", X[:5]), u=("syx", Y[:5].mT))
    netcdf("t.nc", a=("syx", X[5:].mT), u=("sxy", Y[5:]))
    data = opened(File, "d.nc", test_path="t.nc", frame="nodes")
    assert_holds(data, X[:, None], Y[:, None], "nodes")
    named = opened(File, "d.nc", test_path="t.nc", target_axes=["sample", "y", "x"], frame="nodes")
    assert named.identity == data.identity
    with pytest.raises(UserError, match=r"target_axes=\[sample,y,x\]"):
        opened(File, "d.nc", target_axes=["sample", "x", "y"], frame="nodes")


WITH_TIME = ["sample", "time", "x", "y"]
STEPS = np.stack([0 * Y] * 9 + [Y])  # As many times as samples.


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        (("svx", Y.mT), {}),
        (("tsxy", STEPS), {"axes": WITH_TIME}),
        (("styx", STEPS.swapaxes(0, 1).mT), {"axes": WITH_TIME}),
        (("tsyx", STEPS.mT), {"target_axes": ["time", "sample", "y", "x"]}),
        (("snn", Y), {}),
    ],
)
def test_dimensions_that_the_input_lacks_take_the_remaining_axes(target, settings):
    with h5py.File(netcdf("d.nc", a=("sxy", X), u=target), "a") as file:
        del file.attrs["_NCProperties"]  # Older libraries do not write it.
    assert_holds(opened(File, "d.nc", frame="nodes", **settings), X[:, None], Y[:, None], "nodes")


@pytest.mark.parametrize("settings", [{}, {"target_axes": ["sample", "x", "y"]}])
@pytest.mark.parametrize(
    "names", ["dim_0 dim_1 dim_2 dim_3", "s dim_1 dim_2 dim_3", "s phony_dim_0 phony_dim_1 y"]
)
def test_automatic_names_go_by_position_and_dimensions_are_not_data(names, settings):
    netcdf("in.nc", p=(names.split(), X[:, None])), netcdf("out.nc", q=(names.split()[:3], Y))
    data = opened(File, "in.nc", target_path="out.nc", frame="nodes", **settings)
    assert_holds(data, X[:, None], Y[:, None], "nodes")


def test_automatic_names_show_a_transposition():
    netcdf("d.nc", a=(["dim_0", "dim_1", "dim_2"], X), u=(["dim_0", "dim_2", "dim_1"], Y.mT))
    assert_holds(opened(File, "d.nc", frame="nodes"), X[:, None], Y[:, None], "nodes")


def test_a_dimension_may_be_deleted_or_packed():
    with h5py.File(placed("out.nc", x=4 * np.arange(8)), "a") as file:
        file["x"].attrs["scale_factor"] = 0.25
        del file["y"]
    data = opened(File, placed("in.nc"), target_path="out.nc", frame="nodes")
    assert_holds(data, X[:, None], Y[:, None], "nodes")


def test_variables_that_were_copied_out_of_a_netcdf_file_are_plain_arrays():
    with (
        h5py.File(netcdf("d.nc", a=("sxy", X), u=("sxy", Y))) as old,
        h5py.File("d.h5", "w") as new,
    ):
        for name in "au":
            old.copy(name, new)
    assert_holds(opened(File, "d.h5", frame="nodes"), X[:, None], Y[:, None], "nodes")


def placed(name, sign=1, **coordinates):
    with h5py.File(netcdf(name, a=("sxy", sign * X), u=("sxy", Y)), "a") as file:
        for key, positions in ({"x": np.arange(8), "y": np.arange(8)} | coordinates).items():
            file[key][:] = positions
    return name


@pytest.mark.parametrize(
    ("key", "y", "is_refused"),
    [
        ("target_path", np.arange(8)[::-1], True),
        ("target_path", np.arange(-4, 4), True),
        ("target_path", np.arange(8) + 0.5, False),
        ("target_path", np.zeros(8), False),
        ("test_path", np.arange(8)[::-1], True),
        ("test_path", np.arange(-4, 4), False),
    ],
)
def test_another_file_must_not_lie_upside_down_or_beside_its_inputs(key, y, is_refused):
    settings = {key: placed("other.nc", sign=-1, y=y), "frame": "nodes"}
    with pytest.raises(UserError, match="y runs from") if is_refused else nullcontext():
        close(opened(File, placed("d.nc"), **settings).train.target[:8], Y[:8, None], 1e-6)


def test_coordinates_are_listed_in_the_order_of_their_dimensions():
    placed("d.nc", x=-np.cos(np.linspace(0, np.pi, 8)))
    data = opened(File, "d.nc", coordinates=["x", "y"], frame="nodes")
    assert [axis.kind for axis in data.train.frame.axes] == ["chebyshev_extrema", "nodes"]
    with pytest.raises(UserError, match="y is the axis y of a, not x"):
        opened(File, "d.nc", coordinates=["y", "x"], frame="nodes")


def test_all_samples_groups_share_one_order_of_dimensions():
    groups = {f"Sample_{i}/{k}": ("xy" if i < 9 else "yx", X[i]) for i in range(10) for k in "au"}
    with pytest.raises(UserError, match=r"Sample_9 .* along x, y"):
        opened(File, netcdf("d.nc", **groups), input="*/a", target="*/u", frame="nodes")
    shared = {key: ([f"/{name}" for name in names], a) for key, (names, a) in groups.items()}
    with pytest.raises(UserError, match=r"Sample_9 .* along x, y"):
        opened(File, netcdf("shared.nc", **shared), input="*/a", target="*/u", frame="nodes")
    own = {f"Sample_{i}/{k}": ([f"x{i}", f"y{i}"], X[i]) for i in range(10) for k in "au"}
    data = opened(File, netcdf("own.nc", **own), input="*/a", target="*/u", frame="nodes")
    assert_holds(data, X[:, None], X[:, None], "nodes")


def test_netcdf_dimensions_are_matched_across_groups():
    splits, samples = {}, {}
    for group, part in (("train", slice(5)), ("test", slice(5, 10))):
        splits |= {f"{group}/a": ("sxy", X[part]), f"{group}/u": ("syx", Y[part].mT)}
    for i in range(10):
        samples |= {f"Sample_{i}/a": ("xy", X[i]), f"Sample_{i}/u": ("yx", Y[i].T)}
    for data in (
        opened(File, netcdf("splits.nc", **splits), frame="nodes"),
        opened(File, netcdf("samples.nc", **samples), input="*/a", target="*/u", frame="nodes"),
    ):
        assert_holds(data, X[:, None], Y[:, None], "nodes")


def test_each_samples_group_has_a_packing_of_its_own():
    packed, scales = np.round(1000 * Y).astype("i2"), np.arange(1.0, 11)
    arrays = {f"Sample_{i}/{k}": a[i] for i in range(10) for k, a in (("x", X), ("y", packed))}
    with h5py.File(hdf5("d.nc", arrays), "a") as file:
        for i in range(1, 10):
            file[f"Sample_{i}/y"].attrs["scale_factor"] = scales[i]
    data = opened(File, "d.nc", input="*/x", target="*/y", frame="nodes")
    assert_holds(data, X[:, None], (scales[:, None, None] * packed)[:, None], "nodes")


@pytest.mark.parametrize("mark", ["true", np.bytes_("true"), "false"])
def test_netcdf_integers_marked_as_unsigned_are_read_so(mark):
    counts = np.arange(640).reshape(10, 8, 8) % 251
    with h5py.File(hdf5("d.nc", {"x": X, "y": counts.astype("i1")}), "a") as file:
        file["y"].attrs.update(_Unsigned=mark, _FillValue=np.int8(-1))
    meant = counts.astype("i1") if mark == "false" else counts
    assert_holds(opened(File, "d.nc", frame="nodes"), X[:, None], 1.0 * meant[:, None], "nodes")
