"""A trained model's outputs for inputs that have no targets."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from renobench.data.files.reader import Reader
from renobench.data.source import Layout, Source
from renobench.frames import Frame
from renobench.frames.arguments import as_tensor
from renobench.kernels.chunks import chunks, even_slices
from renobench.measures.batch import Batch, run_on
from renobench.measures.memory import in_batches_that_fit, is_out_of_memory
from renobench.measures.precision import device_of, evaluating, placed
from renobench.measures.samples import Samples
from renobench.support.errors import UserError, one_line
from renobench.support.hdf5 import new_hdf5
from renobench.support.limits import require_disk
from renobench.support.options import Option, Value
from renobench.support.storage import make_folder
from renobench.support.terminal import progress

_REMEDY = "Resample the inputs to its training grid, or train with cure=wrapper."


def file_inputs(
    path: Path, trained_on: Option, layout: Layout, keys: Mapping[str, Value]
) -> tuple[Samples, Frame]:
    """The inputs in a file, on its own grid. It is read as the run's own file was, if it had one.

    `keys` are data keys that say otherwise, with another reader's name as `name`.
    """
    keys = dict(keys)
    name = str(keys.pop("name", ""))
    if not name and issubclass(trained_on.resolve(Source), Reader):
        data = trained_on.changed(**keys)
    else:
        if name in ("", "file"):
            axes: Value = ["sample", "channel", *"xyz"[: layout.frame.dim]]
            keys = {"axes": axes, "frame": [axis.kind for axis in layout.frame.axes], **keys}
        data = Option.of("data", name or "file", **keys | {"path": str(path)})
    inputs = data.build(Reader).inputs_in(path)
    return inputs, inputs.frame


def tensor_inputs(values: Tensor | np.ndarray, layout: Layout) -> tuple[Tensor, Frame]:
    """Inputs in memory, on the training frame's kind of grid."""
    inputs = as_tensor(values)
    if inputs.ndim != 2 + layout.frame.dim or not inputs.numel() or inputs.is_complex():
        raise UserError(
            f"The inputs are {inputs.dtype} of shape {tuple(inputs.shape)}. Give real values "
            f"(sample, {layout.in_channels}, *grid), for a {layout.frame.dim}D grid."
        )
    return inputs, layout.frame.resized(inputs.shape[2:])


def predictions(
    model: nn.Module, layout: Layout, inputs: Samples, frame: Frame
) -> Iterator[tuple[slice, Tensor]]:
    """The outputs for `inputs` (sample, channel, *grid) on the CPU, a few samples at a time."""
    if (inputs.shape[1], frame.dim) != (layout.in_channels, layout.frame.dim):
        raise UserError(
            f"The inputs were read as (sample, channel, *grid) = {tuple(inputs.shape)}, and the "
            f"model takes (sample, {layout.in_channels}, *grid) with {layout.frame.dim} grid axes. "
            "Check them, and for a file data.axes and data.input."
        )
    for part in chunks(len(inputs), frame.shape, device_of(model).type):
        values = inputs[part]
        _require_finite(values, part, "Input {} has NaN or infinite values. Mend or remove it.")
        with evaluating(model):
            output = in_batches_that_fit(partial(_outputs, model, values, frame), len(values))
        _require_finite(output, part, "The prediction for input {} is not finite. Check its units.")
        yield part, output


def _outputs(model: nn.Module, inputs: Tensor, frame: Frame, size: int) -> Tensor:
    """The outputs on the CPU, from batches of `size`."""
    try:
        batches = (
            Batch(placed(inputs[part], model), frame) for part in even_slices(len(inputs), size)
        )
        outputs = torch.cat([run_on(model, batch).cpu() for batch in batches])
    except Exception as error:  # Any model may fail in any way on a new grid.
        if is_out_of_memory(error):
            raise
        cause = one_line(error).rstrip(".")
        raise UserError(f"The model fails on {frame}: {cause}. {_REMEDY}") from error
    if outputs.shape[2:] != frame.shape:
        raise UserError(
            f"On {frame} the model's output has the grid {tuple(outputs.shape[2:])}. {_REMEDY}"
        )
    return outputs


def write_predictions(
    output: Path, model: nn.Module, layout: Layout, inputs: Samples, frame: Frame
) -> None:
    """Write a new HDF5 file whose `prediction` is (sample, channel, *grid), on `frame`."""
    shape = (len(inputs), layout.out_channels, *frame.shape)
    size = 4 * torch.Size(shape).numel()
    require_disk(size, make_folder(output.parent), "The prediction", "Choose another output.")
    with (
        new_hdf5(output, overwrite=False) as (file, check),
        progress("Predicting", len(inputs)) as advance,
    ):
        array = file.create_dataset("prediction", shape, "f4")
        array.attrs["frame"] = frame.name
        for part, values in predictions(model, layout, inputs, frame):
            array[part] = values.numpy()
            check()
            advance(len(values))


def require_new_output(output: Path) -> None:
    """Refuse a path that exists, or that is not named as HDF5."""
    if output.suffix not in (".h5", ".hdf5"):
        raise UserError(f"The output is HDF5. Name it {output.with_suffix('.h5').name}.")
    if output.exists(follow_symlinks=False):
        raise UserError(f"{output} exists, and predict overwrites nothing. Name a new file.")


def _require_finite(values: Tensor, part: slice, message: str) -> None:
    if not (finite := values.isfinite().flatten(1).all(1)).all():
        raise UserError(message.format(part.start + int(finite.int().argmin())))
