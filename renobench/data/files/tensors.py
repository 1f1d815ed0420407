"""Pairs that are already in memory. They are read as a file is, and stored as one."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from renobench.data.files.array import Array
from renobench.data.files.array_file import ArrayFile
from renobench.data.files.field import GRID_AXES
from renobench.data.files.formats import as_numpy
from renobench.data.files.generic import File
from renobench.data.source import Source
from renobench.support import storage
from renobench.support.errors import UserError, one_line
from renobench.support.options import DEFAULT, Option


def from_tensors(
    x: Tensor | ArrayLike,
    y: Tensor | ArrayLike,
    frame: str | Sequence[str] = "periodic",
    *,
    n_train: int | None = None,
    n_val: int | None = None,
    n_test: int | None = None,
    split: Literal["ordered", "random"] = DEFAULT,
    seed: int = DEFAULT,
    resolution: int | None = None,
) -> Source:
    """A data set of the inputs `x` and the targets `y`, checked and split as a file is.

    Args:
        x: A real tensor or array (sample, channel, *grid), with one to three grid axes.
        y: The same, with channels of its own. Both are copied.
        frame: Where the values lie, for all axes or for each: periodic, centres, nodes, ….
        n_train: How many of the first samples train. By default, all that are not held out.
        n_val: How many of the next validate. By default, a tenth of those that train; 0 for none.
        n_test: How many of the last samples test. By default, a fifth.
        split: "ordered" takes the samples as they lie, and "random" shuffles them first.
        seed: That of the shuffle.
        resolution: The size of a coarser grid to train on, which is reached by projection.
    """
    arrays = {"x": _as_array(x, "x"), "y": _as_array(y, "y")}
    digest = hashlib.sha256()
    for array in arrays.values():
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.data)
    shuffle: dict = {"split": split, "seed": seed}
    settings = File(
        path="tensors",
        axes=["sample", "channel", *GRID_AXES[: arrays["x"].ndim - 2]],
        frame=frame if isinstance(frame, str) else list(frame),
        n_train=n_train,
        n_val=n_val,
        n_test=n_test,
        resolution=resolution,
        **{key: value for key, value in shuffle.items() if value is not DEFAULT},
    )
    root = {name: Array.of(array) for name, array in arrays.items()}
    file = ArrayFile(Path("tensors"), digest.hexdigest()[:16], root)
    source = Tensors(**asdict(settings), file=file, arrays=arrays)
    source.layout()  # A shape that is wrong is reported where it was given.
    return source


@dataclass(frozen=True, kw_only=True)
class Tensors(File):
    """`data=file` on arrays that have not been saved yet."""

    file: ArrayFile = field(repr=False)
    arrays: dict[str, np.ndarray] = field(repr=False, compare=False)

    def files(self, path: Path) -> list[ArrayFile]:
        return [self.file] if path == Path(self.path) else super().files(path)

    def as_option(self, cache: Path) -> Option:
        """Save the arrays in `cache`, unless they are there, and give `data=file` on them."""
        path = cache.absolute() / f"tensors-{self.file.stamp}" / "tensors.npz"
        if not path.exists():
            storage.make_folder(path.parent)
            with storage.atomic(path) as temporary, temporary.open("wb") as output:
                np.savez(output, allow_pickle=False, **self.arrays)
        settings = {key.name: getattr(self, key.name) for key in fields(File)}
        return replace(File(**settings), path=path).as_option(cache)


def _as_array(values: Tensor | ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.array(as_numpy(values) if isinstance(values, Tensor) else values, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{name} is no array ({one_line(error)}). Stack its samples.") from error
    if array.dtype.kind not in "biuf":
        raise UserError(f"{name} has the type {array.dtype}. Give real numbers.")
    if not 3 <= array.ndim <= 5:
        raise UserError(
            f"{name} has the shape {array.shape}. Give it as (sample, channel, *grid), "
            f"with one to three grid axes; {name}[:, None] adds a channel axis."
        )
    return array
