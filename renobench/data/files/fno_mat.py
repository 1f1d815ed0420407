"""`data=fno_mat`: the MATLAB files of the FNO paper."""

from dataclasses import dataclass

from renobench.data.files.array_file import ArrayFile
from renobench.data.files.contents import Contents
from renobench.data.files.field import AxisName, Field, LayoutError, Times
from renobench.data.files.trajectories import TrajectoryReader
from renobench.support.options import option

# The input, the target, the target's axes and the frame: Darcy, Burgers and Navier-Stokes.
# Darcy's solver ends by interpolating onto cell centres.
_LAYOUTS: tuple[tuple[str, str, list[AxisName], str], ...] = (
    ("coeff", "sol", ["sample", "x", "y"], "centres"),
    ("a", "u", ["sample", "x"], "periodic"),
    ("a", "u", ["sample", "x", "y", "time"], "periodic"),
)


@option("data", "fno_mat")
@dataclass(frozen=True, kw_only=True)
class FNOMat(TrajectoryReader):
    """For Navier-Stokes the input is the initial state `a`, or `u` at an `input_time` if given."""

    input_time: Times | None = None  # type: ignore[assignment]

    def contents(self, file: ArrayFile) -> Contents:
        for first, second, axes, kind in _LAYOUTS:
            if {first, second} <= file.arrays.keys() and len(file[second].shape) == len(axes):
                source = Field(file, first, [axis for axis in axes if axis != "time"])
                if self.input_time is not None and "time" in axes:
                    source = Field(file, second, axes, self.input_time)
                target = Field(file, second, axes, self.target_time)
                return Contents([source], [target], self.frame_for([source, target], kind))
        raise LayoutError(file, "This is no layout of the FNO paper")
