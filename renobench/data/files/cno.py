"""`data=cno`: the HDF5 files of the CNO paper, with a group for each sample."""

from dataclasses import dataclass

from renobench.data.files.arrays import ArrayFile
from renobench.data.files.contents import Contents
from renobench.data.files.reader import Reader
from renobench.data.files.views import GRID_AXES, Field, Times
from renobench.support.options import option


@option("data", "cno")
@dataclass(frozen=True, kw_only=True)
class CNOFile(Reader):
    """These files store no grid, so they are read as non-periodic nodes unless `frame` is set."""

    input_time: Times = 0
    target_time: Times = -1

    def contents(self, file: ArrayFile) -> Contents:
        names = {name.lower(): name for name in file.arrays}
        found = [names[name] for name in ("*/input", "*/output") if name in names]
        if len(found) < 2 or any(len(file[name].shape) not in (2, 3) for name in found):
            raise file.unclear("This is no layout of the CNO paper", "Read it with data=file.")
        source, target = (
            Field(file, name, ["sample", *GRID_AXES[: len(file[name].shape) - 1]]) for name in found
        )
        return Contents([source], [target], self.frame_for([source, target], "nodes"))
