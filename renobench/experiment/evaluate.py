"""Measure a trained run across resolutions and frames."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from renobench.experiment.datasets import checked_identity, tested_source
from renobench.experiment.loading import open_run
from renobench.frames import Frame
from renobench.measures.errors import target_aliasing
from renobench.measures.evaluation import Truth, measure
from renobench.measures.resolutions import default_resolutions
from renobench.measures.wrapper import is_wrapped
from renobench.models.layers import hidden_channels
from renobench.report.aliasing import write_figure
from renobench.runs.code import code_of, model_hash
from renobench.runs.folder import RunFolder
from renobench.runs.rows import Row
from renobench.runs.settings import Evaluation, JobSettings
from renobench.support.limits import require_grid_room
from renobench.support.options import Option
from renobench.support.terminal import progress


def frames_of(
    evaluation: Evaluation, training: Frame, known: Sequence[Frame] = (), channels: int = 1
) -> list[Frame]:
    """The frames to measure on. By default these include all on which the truth is `known`."""
    if (sizes := evaluation.sizes) is None:
        sizes = default_resolutions(training.resolution, training.dim)
        sizes += [frame.resolution for frame in known if frame.resolution <= 2 * sizes[-1]]
    require_grid_room(training.shape_at(max(sizes)), 3 * channels, "Lower eval.resolutions.")
    return [training.at(size, evaluation.frame) for size in sorted(set(sizes))]


def evaluate(
    run: RunFolder,
    settings: JobSettings,
    device: torch.device,
    data: Option | None = None,
    network: nn.Module | None = None,
) -> list[Row]:
    """Every measure of `run`, on the frames that `settings.eval` asks for.

    The rows join the run's own, where `report` looks, unless its folder is someone else's.
    `data` and `network` take the place of those in the run's own settings.
    """
    model, dataset, scale = open_run(run, settings, device, data, network)
    split, metrics = dataset.held_out, run.metrics()
    known = [truth.frame for truth in dataset.truths]
    frames = frames_of(settings.eval, split.frame, known, max(hidden_channels(model)))
    pairs = {frame: truth for frame in frames if (truth := dataset.truth_for(frame))}
    if dataset.exact and dataset.test is not None:
        pairs = dict.fromkeys(frames, split)
    count = min(settings.eval.samples or len(split), len(split))
    label, tolerance = run.settings.label(is_wrapped(model)), settings.tolerance or run.tolerance()
    with progress(
        f"Evaluating {label}", (count + 1) * len(frames) + sum(map(len, pairs.values()))
    ) as advance:
        measured = measure(
            model,
            split.input,
            split.frame,
            frames,
            count=count,
            truth=Truth(scale, pairs),
            tolerance=tolerance,
            advance=advance,
        )
        for index, frame in enumerate(frames):
            if not dataset.exact and (finer := dataset.finer_than(frame)):
                lost = target_aliasing(finer, frame, scale)
                measured[index] = replace(measured[index], target_aliasing=lost)
            advance(1)
    inputs = "train" if dataset.test is None else "test"
    if settings.eval.test_path and dataset.identity != metrics.data:
        inputs = Path(settings.eval.test_path).name
    code = model_hash(code_of(run.settings))
    rows = [
        Row(
            **vars(measures),
            run=str(run.folder),
            model=label,
            data=dataset.identity,
            inputs=inputs,
            train_resolution=split.frame.resolution,
            tolerance=tolerance,
            code=code,
        )
        for measures in measured
    ]
    if run.is_writable():
        run.add_rows(rows, replacing=len(scale.units) > 1 and _has_raw_errors(run))
        write_figure(run.folder, run.rows())
    return rows


def _has_raw_errors(run: RunFolder) -> bool:
    """Whether rows were measured without an `ErrorScale`, which matters for several channels."""
    return any(row.test_error is not None and row.test_error_varying is None for row in run.rows())


def is_current(
    rows: Sequence[Row], run: RunFolder, settings: JobSettings, data: Option | None = None
) -> bool:
    """Whether some of the `rows` come from the model's code and the test data as they are now."""
    data, cache = data or run.settings.data, settings.paths.data
    tested = tested_source(data, settings.eval)
    identity = tested.identity_now(cache) if tested else checked_identity(run, data, cache)
    code = model_hash(code_of(run.settings))
    return any((row.data, row.code) == (identity, code) for row in rows)
