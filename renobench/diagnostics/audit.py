"""Does a model depend on its grid, in which line, and why?"""

import heapq
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from renobench.diagnostics.adapter import Adapter, as_module
from renobench.diagnostics.arguments import (
    Arguments,
    Name,
    as_grid,
    grid_of,
    read_arguments,
    require_tolerance,
    split_call,
)
from renobench.diagnostics.findings import Audit
from renobench.diagnostics.locating import Search, fixed_grid, locate
from renobench.diagnostics.recording import Failure
from renobench.diagnostics.steps import unless_it_fails
from renobench.diagnostics.tracing import attributes_preserved, left_alone
from renobench.diagnostics.waiting import progress_if_slow
from renobench.frames import Frame, change_frame
from renobench.frames.arguments import whole_numbers
from renobench.frames.spectrum import shell_spectrum
from renobench.kernels.chunks import chunks
from renobench.measures.aliasing import aliasing_error
from renobench.measures.batch import Batch, run_on
from renobench.measures.evaluation import EXTRAS, Truth, measure
from renobench.measures.memory import in_batches_that_fit, is_out_of_memory
from renobench.measures.norms import norms, relative
from renobench.measures.precision import placed
from renobench.measures.resolutions import audit_resolutions, traced_resolutions
from renobench.measures.results import TOLERANCE, Measures, Verdict, verdict
from renobench.measures.round_off import in_float64, levels
from renobench.measures.samples import Split
from renobench.measures.scale import ErrorScale
from renobench.measures.wrapper import frame_for, is_wrapped
from renobench.support.errors import UserError, one_line
from renobench.support.limits import require_grid_room

if TYPE_CHECKING:
    from renobench.diagnostics.clouds import CloudAudit

_LARGE_GRID = 2**14  # From so many points on, one sample is traced and not two.


def audit(
    model: Callable[..., Any],
    inputs: Any,
    resolutions: Sequence[int] | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    tolerance: float = TOLERANCE,
    frame: Frame | str | Sequence[str] | None = None,
    channels_last: bool = False,
    grid: Sequence[int] | None = None,
    read: Mapping[Name, str] | None = None,
    worst_case: bool = False,
    positions: Name | None = None,
    quadrature: Name | None = None,
    fixed: Name | Sequence[Name] | None = None,
) -> Audit | CloudAudit:
    """Measure how `model` depends on its grid. It needs no targets, and is left as it was.

    Args:
        model: A module or a function. It may return any containers of tensors.
        inputs: A tensor (batch, channel, *grid) on the grid that the model is meant for, or a
            tuple of positional arguments. Fields among them are resampled, coordinates are made
            anew on each grid, and the rest is passed on.
        resolutions: The points on the grid's first axis. By default, odd and even numbers up to
            twice the inputs'.
        kwargs: The model's keyword arguments, which are read likewise.
        tolerance: The largest ε, relative to the output's variation, of an equivalent model.
        frame: The grid's kind: by default periodic, or the training frame's for our own models.
        channels_last: The fields are (batch, *grid, channel).
        grid: The grid's shape, if it is flattened or the fields have further axes, such as time.
        read: Corrects how arguments are read, by index or keyword: "field", "constant",
            "coordinates", or the coordinates' convention ("nodes", "periodic", "centres", "index").
        worst_case: Also search for the input with the largest ε.
        positions: With `frame="points"`, the index or keyword of a point cloud's coordinates.
        quadrature: That of the points' weights, if the model takes any.
        fixed: Those of tensors that are not on the cloud, such as query points.

    Returns:
        An `Audit`, or for a point cloud a `CloudAudit`.
    """
    module, (args, keywords) = as_module(model), split_call(inputs, kwargs)
    require_tolerance(tolerance)
    if frame == "points":
        if worst_case or any(given is not None for given in (resolutions, grid, read)):
            raise UserError("resolutions, grid, read and worst_case are for grids, not points.")
        if positions is None:
            raise UserError("A point cloud needs positions=: the index or keyword of its points.")
        from renobench.diagnostics.clouds import audit_cloud  # It loads matplotlib.

        cloud: dict[str, Any] = {"positions": positions, "quadrature": quadrature, "fixed": fixed}
        return audit_cloud(model, args, keywords, tolerance=tolerance, **cloud)
    if (positions, quadrature, fixed) != (None, None, None):
        raise UserError('positions, quadrature and fixed are for point clouds. Add frame="points".')
    if not isinstance(frame, Frame):
        shape = grid_of((args, keywords), channels_last) if grid is None else as_grid(grid)
        frame = Frame.of(frame, shape) if frame else frame_for(module, shape)
    # No open_nodes frame spans another, so the values are read as lying on nodes with both ends.
    base = frame.resized(frame.shape, [axis.kind.removeprefix("open_") for axis in frame.axes])
    adapter = Adapter(module, read_arguments(args, keywords, base, channels_last, read))
    with left_alone(module):
        try:
            result = _audit(adapter, _frames(base, resolutions), tolerance, worst_case)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            message = "The audit ran out of memory. Give inputs on a coarser grid."
            raise UserError(message) from error
    return _unless_misread(result, adapter.arguments, read or {})


def _unless_misread(result: Audit, arguments: Arguments, read: Mapping[Name, str]) -> Audit:
    """No verdict if the fault may be the audit's own, in passing on a size or a cell size."""
    if result.findings and result.findings[0].cause in ("scale", "fixed_grid"):
        for name in arguments.measures_of_the_grid():
            if name not in map(str, read):
                reason = (
                    f"argument {name} equals the grid's size or cell size, but stays the same on "
                    "other grids. Audit a function that computes it from the field's shape. If it "
                    "is something else, read it as constant"
                )
                return replace(result, verdict=Verdict(None, reason), findings=[], layers=[])
    return result


def _audit(adapter: Adapter, frames: list[Frame], tolerance: float, worst_case: bool) -> Audit:
    base, samples = adapter.arguments.frame, adapter.arguments.values()
    result = Audit(
        verdict=Verdict(None, ""),
        tolerance=tolerance,
        frame=str(base),
        bandlimit=base.axes[0].bandlimit,
        wrapped=is_wrapped(adapter),
        arguments=adapter.arguments.describe(),
    )
    # The tapes come last, and must see the model fill its caches to name the lines that do.
    with progress_if_slow("Audit") as advance:
        with attributes_preserved(adapter.model):
            if obstacle := _obstacle(adapter, _largest(samples, base, norms, adapter)):
                return replace(result, verdict=Verdict(None, obstacle))
            measures = measure(
                adapter,
                samples,
                base,
                frames,
                extras=EXTRAS if adapter.has_grid_output else (),
                tolerance=tolerance,
                advance=lambda steps: advance(steps / (2 * len(frames) * len(samples))),
            )
            ran = {f: m for f, m in zip(frames, measures, strict=True) if m.eps_l2 is not None}
            judged = [f for f, m in ran.items() if m.is_judged]
            hardest = max(judged, key=lambda f: ran[f].eps_varying or 0, default=base)
            values = change_frame(_hardest_samples(adapter, samples, hardest), base, base)
            spectra = {f.resolution: _output_spectrum(adapter, values, f) for f in ran}
        result = replace(
            result, verdict=verdict(measures, tolerance), measures=measures, spectra=spectra
        )
        if any(m.is_judged for m in measures):
            result = in_batches_that_fit(
                lambda count: _with_findings(
                    result,
                    adapter,
                    values[:count],
                    dict(zip(frames, measures, strict=True)),
                    lambda share: advance(share / 2),
                ),
                len(values),
            )
    if worst_case and judged:
        return _with_worst_case(result, adapter, placed(samples[:64], adapter), hardest)
    return result


def _with_findings(
    result: Audit,
    adapter: Adapter,
    values: Tensor,
    measures: Mapping[Frame, Measures],
    advance: Callable[[float], None],
) -> Audit:
    base, batch = adapter.arguments.frame, Batch(values, adapter.arguments.frame)
    judged = {frame: m for frame, m in measures.items() if m.is_judged}
    hardest = max(judged, key=lambda frame: judged[frame].eps_varying or 0)
    eps = max(judged[hardest].eps_varying or 0, result.tolerance)
    with attributes_preserved(adapter.model):
        double = in_float64(adapter, batch)
        sizes = levels(adapter, double, batch, run_on(adapter, batch))
        # Float32 will do where its round-off is far below the errors that are to be found.
        if double is not None and not sizes.resolve(max(eps / 100, result.tolerance)):
            assert isinstance(double, Adapter)
            adapter, batch = double, batch.map(Tensor.double)
            with attributes_preserved(adapter.model):
                sizes = levels(adapter, None, batch, run_on(adapter, batch))
    with attributes_preserved(adapter.model):
        result = replace(result, measures=_with_varying_shift(adapter, batch, measures))
    others = [base.at(n) for n in traced_resolutions(base.resolution)]
    if 2 * base.resolution not in (m.resolution for m in judged.values() if not m.reason):
        others += [frame for frame, m in judged.items() if not m.reason][-1:]
    reported = [frame for frame in judged if frame == hardest or frame in others]
    search = Search(reported, others, result.equivalent is False, sizes, result.tolerance)
    try:
        found = locate(adapter, batch.input, search, advance)
    except Failure as failure:
        return replace(result, notes=(f"No findings: it fails when traced ({failure.message}).",))
    result = replace(result, findings=found.findings, layers=found.layers)
    if result.equivalent:
        return replace(result, findings=[])
    failures = [failure for failure in found.failures if failure.frame in judged or found.is_tied]
    if not failures or (result.equivalent is False and not found.is_tied):
        return result
    finest = max(failures, key=lambda failure: failure.frame.resolution)
    if found.is_tied:
        reason = f"the model is tied to its grid, and fails on {finest.frame}"
        result = replace(result, verdict=Verdict(False, reason))
    return replace(result, findings=[fixed_grid(finest), *found.findings])


def _with_varying_shift(
    adapter: Adapter, batch: Batch, measures: Mapping[Frame, Measures]
) -> list[Measures]:
    """The `measures`, with the first spanning frame's shift error also against the variation."""
    found = dict(measures)
    for frame in [f for f, m in measures.items() if m.spans and m.shift_error is not None][:1]:
        output = run_on(adapter, batch)
        truth = Truth(ErrorScale.of(Split(output, output, batch.frame.resized(output.shape[2:]))))
        [again] = measure(adapter, batch.input, batch.frame, [frame], truth=truth, tolerance=1)
        found[frame] = replace(found[frame], shift_error_varying=again.shift_error_varying)
    return [*found.values()]


def _frames(base: Frame, resolutions: Sequence[int] | None) -> list[Frame]:
    if resolutions is None:
        resolutions = audit_resolutions(base.resolution)
    sizes = sorted(set(whole_numbers(resolutions, "resolutions")))
    require_grid_room(base.shape_at(sizes[-1]), 256, "Lower the resolutions.")
    return list(map(base.at, sizes))


def _hardest_samples(adapter: Adapter, samples: Tensor, other: Frame) -> Tensor:
    def eps(values: Tensor) -> Tensor:
        return norms(aliasing_error(adapter, Batch(values, adapter.arguments.frame), other).error)

    return _largest(samples, other, eps, adapter)


def _largest(
    samples: Tensor, frame: Frame, score: Callable[[Tensor], Tensor], model: nn.Module
) -> Tensor:
    """The few samples with the largest `score`, which is work on `frame`, placed for `model`."""
    count = 2 if samples[0, 0].numel() < _LARGE_GRID else 1
    best: list[tuple[float, int]] = []
    for part in chunks(len(samples), frame.shape, placed(samples[:1], model).device.type):
        scores = zip(score(placed(samples[part], model)).tolist(), itertools.count(part.start))
        best = heapq.nlargest(count, [*best, *scores])
    return placed(samples[sorted(i for _, i in best)], model)


def _obstacle(adapter: Adapter, values: Tensor) -> str | None:
    """Show the adapter the model's outputs. Returns why ε would say nothing, if that is so."""
    base = adapter.arguments.frame

    def result_on(frame: Frame) -> list[Tensor]:
        moved = change_frame(values, base, frame).clone()
        return adapter.call(adapter.arguments.leaves_on(moved, frame), frame)

    try:
        result = result_on(base)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        readings = "; ".join(f"{n} as {text}" for n, text in adapter.arguments.describe().items())
        raise UserError(
            f"The model fails on the inputs themselves, in a batch of {len(values)}: "
            f"{one_line(error)}. Check their channels and type, and channels_last. It read "
            f"argument {readings}."
        ) from error
    finer = None
    with unless_it_fails():
        finer = result_on(base.at(2 * base.resolution))
    for ours, theirs in zip(result, finer or (), strict=False):
        if ours.shape[:1] == (len(values),) != theirs.shape[:1]:
            return (
                f"an output of shape {tuple(ours.shape)} becomes {tuple(theirs.shape)} on a grid "
                "twice as fine. Look for a reshape to (-1, …) with the grid's size written in it"
            )
    adapter.find_outputs(result, finer, len(values))
    output, *repeats = (run_on(adapter, Batch(values, base)) for _ in range(3))
    if not output.isfinite().all():
        return "the output is NaN or infinite on the inputs' own grid"
    noise = max(float(relative(repeat - output, output).max()) for repeat in repeats)
    if noise > 10 * torch.finfo(output.dtype).eps:
        return f"the model is random in eval mode: two calls with one input differ by {noise:.1e}"
    if not output.any():
        return "the output is zero, and ε = 0 says nothing about such a model"
    return None


def _output_spectrum(adapter: Adapter, values: Tensor, other: Frame) -> list[float]:
    output = run_on(adapter, Batch(values, adapter.arguments.frame).on(other))
    return shell_spectrum(output, other.resized(output.shape[2:])).tolist()


def _with_worst_case(result: Audit, adapter: Adapter, values: Tensor, other: Frame) -> Audit:
    from renobench.diagnostics.worst_case import worst_case

    adapter.arguments = adapter.arguments.of_first_sample()
    fields = values[:, : adapter.arguments.values().shape[1]]
    try:
        return replace(
            result, worst_case=worst_case(adapter, fields, adapter.arguments.frame, other)
        )
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        note = f"No worst case: it needs gradients ({one_line(error)})."
        return replace(result, notes=(*result.notes, note))
