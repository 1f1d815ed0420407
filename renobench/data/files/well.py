"""`data=well`: a file of The Well, a folder of them, or a data set's folder with its splits."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import ArrayLike

from renobench.data.files.array_file import ArrayFile, natural_order, open_file
from renobench.data.files.contents import Contents
from renobench.data.files.field import GRID_AXES, AxisName, Field, LayoutError
from renobench.data.files.hdf5 import HDF5Group
from renobench.data.files.trajectories import TrajectoryReader
from renobench.support.errors import UserError
from renobench.support.options import option


@option("data", "well")
@dataclass(frozen=True, kw_only=True)
class Well(TrajectoryReader):
    """The input is every field. The target is every field that changes in time."""

    def paths(self) -> tuple[Path, list[Path]]:
        path, tests = super().paths()
        for root in (path, path / "data"):
            if (root / "train").is_dir():
                own = [root / split for split in ("test", "valid") if (root / split).is_dir()]
                return root / "train", tests or own[:1]
        return path, tests

    def own_validation(self) -> list[Contents]:
        train, tests = self.paths()
        valid = train.with_name("valid")
        is_own = train.name == "train" and valid.is_dir() and valid not in tests
        return self.contents_at(valid, self.contents) if is_own else []

    def files(self, path: Path) -> list[ArrayFile]:
        if not path.is_dir():
            return [open_file(path)]
        found = [f for f in path.iterdir() if f.suffix in (".h5", ".hdf5") and f.name[0] != "."]
        if not found:
            raise UserError(
                f"{path} holds no HDF5 file. Point data.path at a data set of The Well."
            )
        return [open_file(f) for f in sorted(found, key=lambda f: natural_order(f.name))]

    def contents(self, file: ArrayFile) -> Contents:
        hdf5 = file.root.h5 if isinstance(file.root, HDF5Group) else None
        if hdf5 is None or "spatial_dims" not in getattr(hdf5.get("dimensions"), "attrs", ()):
            raise LayoutError(file, "This is not a file of The Well")
        dimensions = _texts(hdf5["dimensions"].attrs["spatial_dims"])
        inputs = []
        for rank in range(3):
            group = hdf5.get(f"t{rank}_fields")
            for field in _texts(group.attrs.get("field_names", list(group))) if group else []:
                axes = _axes(group[field], len(dimensions), rank)
                name = f"t{rank}_fields/{field}"
                inputs.append(Field(file, name, axes, self.input_time, len(dimensions)))
        targets = [
            replace(field, times=self.target_time) for field in inputs if "time" in field.axes
        ]
        if not targets:
            raise LayoutError(file, "No field changes in time")
        kinds = ["periodic" if _is_periodic(hdf5, name) else "centres" for name in dimensions]
        contents = Contents(inputs, targets, self.frame_for(inputs + targets, kinds))
        names = [f"dimensions/{name}" for name in dimensions]
        return contents.located(file, names, keep_kind=self.frame is not None)


def _axes(field: h5py.Dataset, dim: int, rank: int) -> list[AxisName]:
    """The axes of a field with `rank` component axes. Those along which it is constant may go."""
    possible: list[AxisName] = ["sample", "time"]
    leading = [axis for axis in possible if field.attrs.get(f"{axis}_varying", True)]
    components: list[AxisName] = ["channel" for _ in range(rank)]
    grid = list(GRID_AXES[:dim])
    if field.ndim < len(leading) + dim + rank:
        grid = list(itertools.compress(grid, np.ravel(field.attrs.get("dim_varying", []))))
    return leading + grid + components


def _is_periodic(hdf5: h5py.Group, dimension: str) -> bool:
    kinds = set()
    for condition in hdf5.get("boundary_conditions", {}).values():
        kind = _texts(condition.attrs["bc_type"])[0].lower()
        dimensions = _texts(condition.attrs.get("associated_dims", []))
        # A wall along several dimensions may be an obstacle inside a periodic domain.
        if dimension in dimensions and (len(dimensions) == 1 or kind == "periodic"):
            kinds.add(kind)
    return kinds == {"periodic"}


def _texts(attribute: ArrayLike) -> list[str]:
    return [t.decode() if isinstance(t, bytes) else str(t) for t in np.atleast_1d(attribute)]
