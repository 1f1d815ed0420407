"""`data=pdebench`: the HDF5 layouts of PDEBench. All have their values on cell centres."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from renobench.data.files.array_file import ArrayFile
from renobench.data.files.contents import Contents
from renobench.data.files.field import GRID_AXES, AxisName, Field, LayoutError
from renobench.data.files.trajectories import TrajectoryReader
from renobench.support.options import option


@option("data", "pdebench")
@dataclass(frozen=True, kw_only=True)
class PDEBench(TrajectoryReader):
    """From the state at `input_time` to that at `target_time`; for Darcy, from ν to the flow."""

    def contents(self, file: ArrayFile) -> Contents:
        names = file.arrays.keys()
        if {"velocity", "particles", "force"} <= names:  # incompressible flow, between walls
            axes: list[AxisName] = ["sample", "time", "x", "y", "channel"]
            force = Field(file, "force", ["sample", "x", "y", "channel"])
            return self._evolution(
                file, dict.fromkeys(["velocity", "particles"], axes), False, force
            )
        pattern = "*/grid/{}" if "*/data" in names else "{}-coordinate"
        sizes = {a: file[name].shape[-1] for a in GRID_AXES if (name := pattern.format(a)) in names}
        grid = [axis for axis, size in sizes.items() if size > 1]
        axes = ["sample", "time", *grid]
        if grid and {"nu", "tensor"} <= names:  # Darcy flow
            source = Field(file, "nu", _padded(file, "nu", ["sample", *grid]))
            target = Field(file, "tensor", _padded(file, "tensor", ["sample", *grid]))
            contents = Contents([source], [target], self.frame_for([source, target], "centres"))
        elif grid and "tensor" in names:  # Burgers, advection, reaction-diffusion in 1D
            contents = self._evolution(
                file, {"tensor": _padded(file, "tensor", axes)}, len(grid) == 1
            )
        elif grid and "*/data" in names:  # shallow water, diffusion-reaction and -sorption
            # Diffusion-reaction, which alone has two channels, stores y before x.
            if file["*/data"].shape[2:] == (sizes.get("y"), sizes.get("x"), 2):
                axes = ["sample", "time", "y", "x"]
            contents = self._evolution(file, {"*/data": [*axes, "channel"]}, False)
        elif grid and "density" in names:  # compressible flow
            fields = [name for name in ("density", "pressure", "Vx", "Vy", "Vz") if name in names]
            words = re.split(r"[\W_]", re.sub(r"non.?periodic", "", file.path.name.lower()))
            contents = self._evolution(file, dict.fromkeys(fields, axes), "periodic" in words)
        else:
            raise LayoutError(file, "This is no layout of PDEBench")
        return contents.located(file, [pattern.format(axis) for axis in grid], keep_kind=True)

    def _evolution(
        self, file: ArrayFile, axes: Mapping[str, list[AxisName]], periodic: bool, *steady: Field
    ) -> Contents:
        """The arrays with these `axes` at both times. The `steady` fields are further inputs."""
        inputs = [*(Field(file, name, axes[name], self.input_time) for name in axes), *steady]
        targets = [Field(file, name, axes[name], self.target_time) for name in axes]
        kind = "periodic_centres" if periodic else "centres"
        return Contents(inputs, targets, self.frame_for(inputs + targets, kind))


def _padded(file: ArrayFile, name: str, axes: list[AxisName]) -> list[AxisName]:
    """`axes`, with a channel for a further axis of length 1 before or after the samples."""
    shape = file[name].shape
    if len(shape) == len(axes) + 1 and 1 in shape[:2]:
        return ["channel", *axes] if shape[0] == 1 else ["sample", "channel", *axes[1:]]
    return axes
