"""`data=pdebench`: the HDF5 layouts of PDEBench. All have their values on cell centres."""

import re
from dataclasses import dataclass

from renobench.data.files.arrays import ArrayFile
from renobench.data.files.contents import Contents
from renobench.data.files.reader import Reader
from renobench.data.files.views import GRID_AXES, AxisName, Field
from renobench.support.options import option


@option("data", "pdebench")
@dataclass(frozen=True, kw_only=True)
class PDEBench(Reader):
    def contents(self, file: ArrayFile) -> Contents:
        pattern = "*/grid/{}" if "*/data" in file.arrays else "{}-coordinate"
        grid = [axis for axis in GRID_AXES if _has_points(file, pattern.format(axis))]
        axes: list[AxisName] = ["sample", "time", *grid]
        if grid and {"nu", "tensor"} <= file.arrays.keys():  # Darcy flow
            inputs = [Field(file, "nu", ["sample", *grid])]
            targets, periodic = [Field(file, "tensor", ["sample", "channel", *grid])], False
        else:
            if grid and "tensor" in file.arrays:  # Burgers, advection, reaction-diffusion
                names, periodic = ["tensor"], len(grid) == 1
            elif (
                grid and "*/data" in file.arrays
            ):  # shallow water, diffusion-reaction and -sorption
                names, axes, periodic = ["*/data"], [*axes, "channel"], False
            elif grid and "density" in file.arrays:  # compressible flow
                names = [n for n in ("density", "pressure", "Vx", "Vy", "Vz") if n in file.arrays]
                periodic = "periodic" in re.split(
                    r"[\W_]", re.sub(r"non.?periodic", "", file.path.name.lower())
                )
            else:
                raise file.unclear("This is no layout of PDEBench", "Read it with data=file.")
            inputs = [Field(file, name, axes, self.input_time) for name in names]
            targets = [Field(file, name, axes, self.target_time) for name in names]
        frame = self.frame_for(inputs + targets, "periodic_centres" if periodic else "centres")
        names = [pattern.format(axis) for axis in grid]
        return Contents(inputs, targets, frame).located(file, names, keep_kind=True)


def _has_points(file: ArrayFile, name: str) -> bool:
    return name in file.arrays and file[name].shape[-1] > 1
