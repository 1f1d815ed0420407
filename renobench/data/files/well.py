"""`data=well`: a file of The Well, a folder of them, or a data set's folder with its splits."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from renobench.data.files.arrays import ArrayFile, natural_order
from renobench.data.files.contents import Contents
from renobench.data.files.reader import Reader
from renobench.data.files.views import GRID_AXES, AxisName, Field
from renobench.support.errors import UserError
from renobench.support.options import option


@option("data", "well")
@dataclass(frozen=True, kw_only=True)
class Well(Reader):
    """The input is every field. The target is every field that changes in time."""

    def paths(self) -> tuple[Path, list[Path]]:
        path, tests = super().paths()
        for root in (path, path / "data"):
            if (root / "train").is_dir():
                own = [root / split for split in ("test", "valid") if (root / split).is_dir()]
                return root / "train", tests or own[:1]
        return path, tests

    def files(self, path: Path) -> list[Path]:
        if not path.is_dir():
            return [path]
        found = [f for f in path.iterdir() if f.suffix in (".h5", ".hdf5") and f.name[0] != "."]
        if not found:
            raise UserError(
                f"{path} holds no HDF5 file. Point data.path at a data set of The Well."
            )
        return sorted(found, key=lambda file: natural_order(file.name))

    def contents(self, file: ArrayFile) -> Contents:
        hdf5 = file.hdf5
        if hdf5 is None or "spatial_dims" not in getattr(hdf5.get("dimensions"), "attrs", ()):
            raise file.unclear("This is not a file of The Well", "Read it with data=file.")
        dimensions = _texts(hdf5["dimensions"].attrs["spatial_dims"])
        inputs, targets = [], []
        for rank in range(3):
            group = hdf5.get(f"t{rank}_fields")
            for field in _texts(group.attrs.get("field_names", list(group))) if group else []:
                name, attributes = f"t{rank}_fields/{field}", group[field].attrs
                leading: list[AxisName] = ["sample", "time"]
                axes = [axis for axis in leading if attributes.get(f"{axis}_varying", True)]
                axes += GRID_AXES[: len(dimensions)]
                for _ in range(rank):
                    axes.append("channel")
                inputs.append(Field(file, name, axes, self.input_time, may_be_flat=True))
                if "time" in axes:
                    targets.append(replace(inputs[-1], times=self.target_time))
        if not targets:
            raise file.unclear("No field changes in time", "Choose a target with data=file.")
        kinds = ["periodic" if _is_periodic(hdf5, name) else "centres" for name in dimensions]
        contents = Contents(inputs, targets, self.frame_for(inputs + targets, kinds))
        names = [f"dimensions/{name}" for name in dimensions]
        return contents.located(file, names, keep_kind=self.frame is not None)


def _is_periodic(hdf5: Any, dimension: str) -> bool:
    conditions = [
        _texts(condition.attrs["bc_type"])[0].lower()
        for condition in hdf5.get("boundary_conditions", {}).values()
        if _texts(condition.attrs.get("associated_dims", [])) == [dimension]
    ]
    return set(conditions) == {"periodic"}


def _texts(attribute: Any) -> list[str]:
    return [t.decode() if isinstance(t, bytes) else str(t) for t in np.atleast_1d(attribute)]
