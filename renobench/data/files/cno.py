"""`data=cno`: the HDF5 files of the CNO paper, with a group for each sample."""

from dataclasses import dataclass

from renobench.data.files.array_file import ArrayFile
from renobench.data.files.contents import Contents
from renobench.data.files.field import GRID_AXES, Field, LayoutError
from renobench.data.files.reader import Reader
from renobench.support.options import option


@option("data", "cno")
@dataclass(frozen=True, kw_only=True)
class CNOFile(Reader):
    """Groups Sample_<i>, or Sample_<i>_t_<t> for the waves, with an input and an output each.

    These files store no grid, so they are read as non-periodic nodes unless `frame` is set.
    """

    def contents(self, file: ArrayFile) -> Contents:
        grouped = [name for name in file.arrays if name.startswith("*")]
        inputs, outputs = (
            [name for name in grouped if name.lower().partition("/")[2] == side]
            for side in ("input", "output")
        )
        if len(inputs) > 1:
            raise LayoutError(file, "The file holds samples for several times")
        names = inputs + outputs
        if len(names) != 2 or any(len(file[name].shape) not in (2, 3) for name in names):
            raise LayoutError(file, "This is no layout of the CNO paper")
        source, target = (
            Field(file, name, ["sample", *GRID_AXES[: len(file[name].shape) - 1]]) for name in names
        )
        return Contents([source], [target], self.frame_for([source, target], "nodes"))
