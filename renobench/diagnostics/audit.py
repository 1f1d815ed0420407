"""Does a model depend on its grid, in which layer, and why?"""

import heapq
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from renobench.diagnostics.findings import Audit
from renobench.diagnostics.layers import audit_layers
from renobench.diagnostics.tracing import preserved
from renobench.frames import Frame, change_frame
from renobench.frames.arguments import as_tensor, whole_numbers
from renobench.frames.spectrum import shell_spectrum
from renobench.kernels.chunks import chunks
from renobench.measures.aliasing import aliasing_error
from renobench.measures.batch import Batch, run_on
from renobench.measures.evaluation import measure
from renobench.measures.norms import norms, relative
from renobench.measures.precision import evaluating, placed
from renobench.measures.resolutions import audit_resolutions
from renobench.measures.results import TOLERANCE, Verdict, verdict
from renobench.measures.round_off import in_float64, levels
from renobench.measures.wrapper import ChannelsLast, frame_for, is_wrapped
from renobench.support.errors import UserError, one_line
from renobench.support.limits import require_grid_room

_LAYER_SAMPLES = 2


def audit(
    model: nn.Module,
    inputs: Tensor | np.ndarray,
    resolutions: Sequence[int] | None = None,
    *,
    tolerance: float = TOLERANCE,
    frame: Frame | str | Sequence[str] | None = None,
    channels_last: bool = False,
    worst_case: bool = False,
) -> Audit:
    """Measure how `model` depends on its grid. It needs no targets, and is left as it was.

    `inputs` are (batch, channel, *grid) on the grid that the model is meant for, whose kind
    `frame` names: by default periodic, or the training frame's for one of our models.
    With `channels_last`, both they and the model's tensors are (batch, *grid,
    channel). `resolutions` count the points on the first axis; by default they are odd and even
    ones up to twice the inputs'. `worst_case` adds a search for the input with the largest ε.
    """
    if not isinstance(model, nn.Module):
        raise UserError(f"The model must be a torch.nn.Module, not a {type(model).__name__}.")
    if not (isinstance(tolerance, Real) and 0 < tolerance < math.inf):
        raise UserError(f"The tolerance must be a positive number, such as 1e-5, not {tolerance}.")
    samples = _standard(inputs, channels_last)
    grid = tuple(samples.shape[2:])
    base = frame or frame_for(model, grid)
    base = base if isinstance(base, Frame) else Frame.of(base, grid)
    # No open_nodes frame spans another, so the values are read as lying on nodes with both ends.
    base = base.resized(grid, [axis.kind.removeprefix("open_") for axis in base.axes])
    frames = _frames(base, resolutions)
    runner = ChannelsLast(model) if channels_last else model
    facts: dict[str, Any] = {
        "tolerance": tolerance,
        "frame": str(base),
        "bandlimit": base.axes[0].bandlimit,
    }
    result = partial(Audit, **facts, wrapped=is_wrapped(model))

    with preserved(model), evaluating(model):
        if obstacle := _obstacle(runner, _largest(samples, base, norms, model), base):
            return result(verdict=Verdict(None, obstacle), measures=[], layers=[], spectra={})
        measures = measure(runner, samples, base, frames, tolerance=tolerance)
        ran = {f: m for f, m in zip(frames, measures, strict=True) if m.eps_l2 is not None}
        judged = [f for f, m in ran.items() if m.is_judged]
        hardest = max(judged, key=lambda f: ran[f].eps_l2 or 0, default=base)
        values = _largest(
            samples,
            hardest,
            lambda c: norms(aliasing_error(runner, Batch(c, base), hardest).error),
            model,
        )
        values = change_frame(values, base, base)
        double, output = (
            in_float64(runner, Batch(values, base)),
            run_on(runner, Batch(values, base)),
        )
        sizes = levels(runner, double, Batch(values, base), output)
        if double is not None and not sizes.resolve(tolerance):
            runner, values = double, values.double()
        traced = runner.model if channels_last else runner
        assert isinstance(traced, nn.Module)
        layers = audit_layers(runner, traced, values, base, judged, tolerance)
        spectra = {f.resolution: _output_spectrum(runner, values, base, f) for f in ran}
        found = result(
            verdict=verdict(measures, tolerance), measures=measures, layers=layers, spectra=spectra
        )
        if worst_case and judged:
            return _with_worst_case(found, runner, samples[:64].to(values), base, hardest)
    return found


def _largest(
    samples: Tensor, frame: Frame, score: Callable[[Tensor], Tensor], model: nn.Module
) -> Tensor:
    """The few samples with the largest `score`, which is work on `frame`, placed for `model`."""
    best: list[tuple[float, int]] = []
    for part in chunks(len(samples), frame.shape, placed(samples[:1], model).device.type):
        scores = zip(score(placed(samples[part], model)).tolist(), itertools.count(part.start))
        best = heapq.nlargest(_LAYER_SAMPLES, [*best, *scores])
    return placed(samples[sorted(i for _, i in best)], model)


def _with_worst_case(
    found: Audit, model: nn.Module, values: Tensor, frame: Frame, other: Frame
) -> Audit:
    from renobench.diagnostics.worst_case import worst_case

    try:
        return replace(found, worst_case=worst_case(model, values, frame, other))
    except RuntimeError as error:
        return replace(found, notes=(f"No worst case: it needs gradients ({one_line(error)}).",))


def _standard(given: Any, channels_last: bool) -> Tensor:
    inputs = as_tensor(given).detach()
    shape = tuple(inputs.shape)
    if not 3 <= len(shape) <= 5 or 0 in shape:
        layout = "(batch, *grid, channel)" if channels_last else "(batch, channel, *grid)"
        raise UserError(f"The inputs must be {layout} with 1 to 3 grid axes, not of shape {shape}.")
    if inputs.is_complex():
        raise UserError("The inputs must be real. Give the two parts as channels.")
    if not inputs.isfinite().all():
        raise UserError("The inputs hold NaN or infinite values. Remove those samples.")
    inputs = inputs if inputs.is_floating_point() else inputs.float()
    inputs = inputs.movedim(-1, 1) if channels_last else inputs
    if min(inputs.shape[2:]) < 2:
        raise UserError(f"The shape {shape} has a grid axis of one point. Is it channels_last?")
    return inputs


def _frames(base: Frame, resolutions: Sequence[int] | None) -> list[Frame]:
    n = base.resolution
    if resolutions is None:
        resolutions = audit_resolutions(n)
    sizes = sorted(set(whole_numbers(resolutions, "resolutions")))
    require_grid_room(base.shape_at(sizes[-1]), 256, "Lower the resolutions.")
    return list(map(base.at, sizes))


def _obstacle(model: nn.Module, values: Tensor, frame: Frame) -> str | None:
    """Why ε would say nothing about this model, if that is so."""
    try:
        output, *repeats = (run_on(model, Batch(values, frame)) for _ in range(3))
    except Exception as error:
        raise UserError(
            f"The model fails on the inputs themselves, of shape {tuple(values.shape)}: "
            f"{one_line(error)}. Check their channels, grid and type, and channels_last."
        ) from error
    if not (
        isinstance(output, Tensor) and output.ndim == values.ndim and output.is_floating_point()
    ):
        got = (
            f"{output.dtype} {tuple(output.shape)}"
            if isinstance(output, Tensor)
            else type(output).__name__
        )
        raise UserError(
            "The model must return one real tensor with a channel axis and the grid's axes, "
            f"not {got}. Put it in a module that does."
        )
    if not output.isfinite().all():
        return "the output is NaN or infinite on the inputs' own grid"
    noise = max(float(relative(repeat - output, output).max()) for repeat in repeats)
    if noise > 10 * torch.finfo(output.dtype).eps:
        return f"the model is random in eval mode: two calls with one input differ by {noise:.1e}"
    if not output.any():
        return "the output is zero, and ε = 0 says nothing about such a model"
    return None


def _output_spectrum(model: nn.Module, values: Tensor, frame: Frame, other: Frame) -> list[float]:
    output = run_on(model, Batch(values, frame).on(other))
    return shell_spectrum(output, other.resized(output.shape[2:])).tolist()
