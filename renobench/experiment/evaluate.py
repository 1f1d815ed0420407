"""Measure a trained run across resolutions and frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from renobench.data.files.reader import Reader
from renobench.data.source import Dataset, Source
from renobench.experiment.edits import may_be_edited, require_same_error, retire_other_rows
from renobench.experiment.generate import open_data
from renobench.frames import Frame
from renobench.measures.errors import target_aliasing
from renobench.measures.evaluation import Truth, measure
from renobench.measures.resolutions import default_resolutions
from renobench.measures.results import TOLERANCE
from renobench.measures.scale import ErrorScale
from renobench.measures.wrapper import is_wrapped
from renobench.models.layers import hidden_channels
from renobench.runs.folder import PATH_KEYS, Run, label_of
from renobench.runs.job import Settings
from renobench.runs.rows import Row
from renobench.support.errors import UserError
from renobench.support.limits import require_grid_room
from renobench.support.options import Option
from renobench.support.schema import Count, fill
from renobench.support.terminal import progress
from renobench.training.checkpoint import Checkpoint


@dataclass(frozen=True)
class Evaluation:
    resolutions: list[Count] | Count | None = None  # By default, about 16 around the training one.
    frame: str | list[str] | None = None  # By default, the training frame's kind.
    test_path: str | None = None  # A further test file for a run that was trained on a file.
    test_target_path: str | None = None  # Its targets, if the run had them in a file of their own.

    @property
    def sizes(self) -> list[int] | None:
        return [self.resolutions] if isinstance(self.resolutions, int) else self.resolutions

    def data(self, trained_on: Settings) -> Settings:
        """The settings of the data to test on."""
        if self.test_path and "test_path" not in trained_on:
            raise UserError("eval.test_path is for runs that are trained on a file. Leave it out.")
        if not self.test_path:
            return trained_on
        if not trained_on.get("target_path"):
            return trained_on | {"test_path": self.test_path}
        if not self.test_target_path:
            raise UserError("This run's targets have their own file. Add eval.test_target_path.")
        return trained_on | {"test_path": self.test_path, "test_target_path": self.test_target_path}

    def frames(
        self, training: Frame, known: list[Frame] | None = None, channels: int = 1
    ) -> list[Frame]:
        """The frames to measure on. By default these include all on which the truth is `known`."""
        if (sizes := self.sizes) is None:
            sizes = default_resolutions(training.resolution, training.dim)
            sizes += [
                frame.resolution for frame in known or [] if frame.resolution <= 2 * sizes[-1]
            ]
        if not sizes:
            raise UserError(
                "eval.resolutions is empty. Give some, as in eval.resolutions=[61,121]."
            )
        largest = training.shape_at(max(sizes))
        require_grid_room(largest, 3 * channels, "Lower eval.resolutions.")
        return [training.at(size, self.frame) for size in sorted(set(sizes))]


def evaluation_of(settings: Settings) -> Evaluation:
    return fill(Evaluation, {k: v for k, v in settings["eval"].items() if k != "name"}, "eval")


def open_run(run: Run, settings: Settings, device: torch.device) -> tuple[nn.Module, Dataset]:
    """A run's trained model on `device`, and the data on which `settings` ask to test it."""
    checkpoint = Checkpoint.read(run.checkpoint_file)
    stored = Path(checkpoint.settings["paths"]["data"])
    cache = stored if (stored / f"{checkpoint.data}.h5").exists() else settings["paths"]["data"]
    where = {"data": _found_again(checkpoint.settings["data"], run), "paths": {"data": cache}}
    dataset = open_data(where, device)
    dataset.require_identity(checkpoint.data)
    model = checkpoint.trained_model().to(device)
    if may_be_edited(model):
        require_same_error(model, dataset, run)
    if (tested_on := evaluation_of(settings).data(where["data"])) != where["data"]:
        dataset = open_data(where | {"data": tested_on}, device)
    return model, dataset


def _found_again(data: Settings, run: Run) -> Settings:
    """Data settings whose files follow a project that has moved. Their hash is checked later."""

    def found(stored: Any) -> Any:
        if not isinstance(stored, str):
            return stored and list(map(found, stored))
        parts, roots = Path(stored).parts, [Path.cwd(), *run.folder.parents]
        places = (root.joinpath(*parts[start:]) for start in range(len(parts)) for root in roots)
        return str(next(filter(Path.exists, places), stored))

    is_read = issubclass(Option.parse("data", data).resolve(Source), Reader)
    return data | {key: found(data[key]) for key in PATH_KEYS if is_read and key in data}


def is_current(run: Run, settings: Settings, rows: Sequence[Row]) -> bool:
    """Whether some of the `rows` come from the test data of `settings` as it is now."""
    data = evaluation_of(settings).data(_found_again(run.settings["data"], run))
    identity = (
        Option.parse("data", data).build(Source).identity_now(Path(settings["paths"]["data"]))
    )
    return any(identity in (None, row.data) for row in rows)


def evaluate(run: Run, settings: Settings, device: torch.device) -> list[Row]:
    """Every measure of `run`, on the frames that the `eval` section of `settings` asks for."""
    model, dataset = open_run(run, settings, device)
    split, evaluation = dataset.held_out, evaluation_of(settings)
    known = [truth.frame for truth in dataset.truths]
    frames = evaluation.frames(split.frame, known, max(hidden_channels(model)))
    label, tolerance = label_of(run.settings, is_wrapped(model)), settings["tolerance"] or TOLERANCE
    # Exact targets go with the inputs of ε, so that one pass serves both.
    targets = split.target if dataset.exact and dataset.test is not None else None
    scale = ErrorScale.of(dataset.train)
    pairs = {f: t for f in frames if not dataset.exact and (t := dataset.truth_for(f))}
    with progress(f"Evaluating {label}", (len(split) + 1) * len(frames)) as advance:
        measured = measure(
            model,
            split.input,
            split.frame,
            frames,
            truth=Truth(scale, targets, pairs),
            tolerance=tolerance,
            advance=advance,
        )
        for index, frame in enumerate(frames):
            if not dataset.exact and (finer := dataset.finer_than(frame)):
                lost = target_aliasing(finer, frame, scale)
                measured[index] = replace(measured[index], target_aliasing=lost)
            advance(1)
    if may_be_edited(model) and run.is_writable():
        retire_other_rows(model, dataset, run)
    inputs = "train" if dataset.test is None else "test"
    if evaluation.test_path and dataset.identity != run.metrics()["data"]:
        inputs = Path(evaluation.test_path).name
    return [
        Row(
            **vars(measures),
            run=str(run.folder),
            model=label,
            data=dataset.identity,
            inputs=inputs,
            train_resolution=split.frame.resolution,
            tolerance=tolerance,
        )
        for measures in measured
    ]
