"""NetCDF and zarr, through xarray, and what their numbers stand for by the CF conventions."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import h5py
import numpy as np

from renobench.data.files.array import Array, Dimension, Group, Index
from renobench.support.errors import UserError

if TYPE_CHECKING:
    import xarray

_PACKING = {"scale_factor", "add_offset"}
_MARKS = {"_FillValue", "missing_value"}
_LIMITS = {"valid_min", "valid_max", "valid_range"}
_DECODERS = ("mask_and_scale", "decode_times", "decode_timedelta", "decode_coords")
# The standard names and units from which CF lets a coordinate's axis follow.
_AXES = {
    **dict.fromkeys(["longitude", "grid_longitude", "projection_x_coordinate"], "X"),
    **dict.fromkeys(["latitude", "grid_latitude", "projection_y_coordinate"], "Y"),
    **{"degrees_east": "X", "degrees_north": "Y", "time": "T"},
}


def open_netcdf(path: Path, engine: str) -> tuple[Group, Callable[[], None]]:
    """The top group of a NetCDF file, and what closes the file until the next read."""
    from netCDF4 import default_fillvals

    datasets = _datasets(path, engine)
    if (
        engine == "netcdf4"
        and not h5py.is_hdf5(path)
        and path.stat().st_size < datasets["/"].nbytes
    ):
        raise EOFError("it is cut short")
    # xarray reopens a file to read from it, but `Dataset.close` closes it only once.
    closers = [dataset._close for dataset in datasets.values() if dataset._close]

    def close() -> None:
        for closer in closers:
            closer()

    close()
    # The library stores these for values that were never written. Bytes have none to spare.
    return _root(datasets, {k: v for k, v in default_fillvals.items() if k[1:] != "1"}), close


def open_zarr(path: Path) -> Group:
    """The top group of a zarr store that xarray can read."""
    import zarr

    top = zarr.open(path, mode="r", use_consolidated=False)
    members = top.members(max_depth=None) if isinstance(top, zarr.Group) else [(path.name, top)]
    for name, array in ((name, a) for name, a in members if isinstance(a, zarr.Array)):
        metadata = array.metadata.to_dict()
        if array.shape and not (
            metadata.get("dimension_names") or "_ARRAY_DIMENSIONS" in array.attrs
        ):
            raise UserError(f"{name} in {path} has no dimension names. Save it with xarray.")
    return _root(_datasets(path, "zarr", consolidated=False), {})


def dimension_of(name: str, coordinate: Array, attributes: Mapping[str, object]) -> Dimension:
    """The dimension that has this `coordinate` variable, with these `attributes`."""
    axis, standard_name, units = (_text(attributes, k) for k in ("axis", "standard_name", "units"))
    axis = axis.upper() or _AXES.get(standard_name) or _AXES.get(units, "")
    return Dimension(name, coordinate, standard_name, axis)


def decoded(raw: Array, attributes: Mapping[str, object], default_fill: object = None) -> Array:
    """`raw` unpacked, with NaN where a value is missing. Without CF's attributes, `raw` itself.

    xarray does the decoding, but applies neither the valid range nor the format's `default_fill`.
    """
    keys = set(attributes) & {*_PACKING, *_MARKS, *_LIMITS, "_Unsigned"}
    if raw.dtype.kind not in "iuf" or not (keys or default_fill):
        return raw
    import xarray

    is_unsigned = raw.dtype.kind == "i" and _text(attributes, "_Unsigned").lower() == "true"
    dtype = np.dtype(f"{'u' if is_unsigned else raw.dtype.kind}{raw.dtype.itemsize}")

    def numbers(value: object) -> np.ndarray:
        """A float64 5.1 stands for the nearest float32, and an unsigned byte's −1 for 255."""
        given = np.ravel(np.asarray(value))
        is_own = given.dtype.str[1:] == raw.dtype.str[1:] or given.dtype.kind == dtype.kind == "f"
        with np.errstate(over="ignore"):
            return given.astype(dtype) if is_own else given

    encoding: dict[str, object] = {key: numbers(attributes[key]) for key in keys & _MARKS}
    # xarray unpacks in the precision of these two.
    encoding |= {key: np.asarray(attributes[key], float).flat[0] for key in keys & _PACKING}
    fills = [default_fill] if default_fill and "_FillValue" not in keys else []
    unwritten = numbers(np.array(fills, raw.dtype))
    # Fractional limits on stored integers are in the unpacked units, against the convention.
    limits = {key: numbers(attributes[key]) for key in keys & _LIMITS}
    limits = {key: x for key, x in limits.items() if x.dtype.kind in ("i", "u", dtype.kind)}
    low = limits.get("valid_min", limits.get("valid_range", [-np.inf]))[0]
    high = limits.get("valid_max", limits.get("valid_range", [np.inf]))[-1]

    def read(index: Index) -> np.ndarray:
        stored = raw[index].astype(dtype, copy=False)
        with warnings.catch_warnings(action="ignore"):
            packed = xarray.Dataset({"values": ("point", stored.ravel(), encoding)})
            values = xarray.decode_cf(packed)["values"].to_numpy().reshape(stored.shape)
        return np.where(
            np.isin(stored, unwritten) | (stored < low) | (stored > high), np.nan, values
        )

    return replace(raw, dtype=np.dtype(float) if keys & _PACKING else dtype, read=read)


def _datasets(path: Path, engine: str, **options: bool) -> dict[str, xarray.Dataset]:
    """Each group by its path, still packed, as the valid range applies to the stored numbers."""
    import xarray

    # NetCDF-3, which SciPy reads, has no groups.
    opener: Callable = xarray.open_dataset if engine == "scipy" else xarray.open_groups
    # `open_groups` ignores decode_cf=False, so each decoder is switched off by itself.
    options |= dict.fromkeys([*_DECODERS, "cache", "create_default_indexes"], False)
    with warnings.catch_warnings(action="ignore"):  # They advise on calls that users do not make.
        opened = opener(path, engine=engine, **options)
    return opened if isinstance(opened, dict) else {"/": opened}


def _root(datasets: Mapping[str, xarray.Dataset], fills: Mapping[str, object]) -> Group:
    def values(variable: xarray.Variable) -> Array:
        raw = Array(variable.shape, variable.dtype, lambda index: variable[index].values)
        return decoded(raw, variable.attrs, fills.get(variable.dtype.str[1:]))

    def dimension(name: str, group: PurePosixPath) -> Dimension:
        for home in (group, *group.parents):
            variable = datasets[str(home)].variables.get(name)
            if variable is not None and variable.dims == (name,):
                return dimension_of(name, values(variable), variable.attrs)
        return Dimension(name)

    groups: dict[PurePosixPath, dict[str, Array | Group]] = {}
    for path in sorted(map(PurePosixPath, datasets)):
        groups[path] = {
            str(name): replace(
                values(variable),
                dimensions=tuple(dimension(str(dim), path) for dim in variable.dims),
                is_coordinate=variable.dims == (name,),
            )
            for name, variable in datasets[str(path)].variables.items()
        }
        if path.name:
            groups[path.parent][path.name] = groups[path]
    return groups[PurePosixPath("/")]


def _text(attributes: Mapping[str, object], key: str) -> str:
    return " ".join(np.ravel(np.asarray(attributes.get(key, ""))).astype(str))
