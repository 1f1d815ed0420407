"""Training and evaluating from Python, through the same steps as the commands."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from renobench.data import from_tensors
from renobench.data.source import Source
from renobench.experiment.checking import check_runs
from renobench.experiment.evaluate import evaluate
from renobench.experiment.execute import execute_run
from renobench.experiment.keywords import Model, settings_from
from renobench.experiment.loading import load_model, load_trained, open_run
from renobench.experiment.placement import prepare_runs, single_run
from renobench.experiment.predict import (
    file_inputs,
    predictions,
    require_new_output,
    tensor_inputs,
    write_predictions,
)
from renobench.runs.folder import RunFolder
from renobench.runs.rows import HISTORY_COLUMNS, ROW_COLUMNS
from renobench.runs.settings import Evaluation, JobSettings, with_absolute_paths
from renobench.support.devices import choose_device
from renobench.support.errors import UserError
from renobench.support.options import Value
from renobench.support.sections import flattened, parse, to_section, to_value
from renobench.support.storage import FORMAT_VERSION
from renobench.support.terminal import counted, say, shown_path
from renobench.training.building import copied
from renobench.training.seeding import own_randomness


def train(
    model: Model,
    data: Source | tuple[Tensor, Tensor],
    *,
    folder: Path | str | None = None,
    **keywords: object,
) -> Run:
    """Train a model, and store the run as `renobench train` does.

    Args:
        model: A module from (batch, channel, *grid) to the same layout, which is copied and left
            as it was. Or a class, or the name of one of our models, to be sized for the data.
        data: A data set from `renobench.data`, or periodic (inputs, targets).
        folder: Where the run is stored: by default, a new folder in outputs/. A run there with
            the same settings is continued, and one with others is refused.
        keywords: The config's keys, such as `epochs`, `batch_size`, `lr`, `patience`, `seed`,
            `device` and `weights`. `optimizer`, `scheduler`, `loss`, `cure` and `logger`
            take an option's name, a class, or a dict
            of keys with either as its `name`.

    Returns:
        The finished run.
    """
    settings, network = settings_from(model, source_of(data), keywords)
    choose_device(settings.device)
    folder = None if folder is None else Path(folder).expanduser().resolve()
    check_runs([settings], network, folder)
    run = single_run(settings, folder)
    say(f"Run: {shown_path(run.folder)}")
    if due := prepare_runs([run], [settings], run.folder):
        with own_randomness():
            execute_run(due[0], copied(network))
    else:
        say("It has finished already.")
        open_run(run, settings, torch.device("cpu"), network=network)  # It must be that model.
    return Run(run.folder, network if settings.model.classes else None)


def source_of(data: Source | tuple[Tensor, Tensor]) -> Source:
    if isinstance(data, tuple | list) and len(data) == 2:
        data = from_tensors(*data, frame="periodic")
    if not isinstance(data, Source):
        raise UserError(
            f"data must be (inputs, targets) or come from renobench.data, such as "
            f"renobench.data.Burgers(), not a {type(data).__name__}."
        )
    return data


class Run:
    """A trained run, whether from `train` or from a command.

    Args:
        folder: Where it is stored.
        model: Only for a run that was trained on a module of your own: one like it.
    """

    def __init__(self, folder: Path | str, model: nn.Module | None = None) -> None:
        self._stored, self._network = RunFolder(folder), model
        self.folder = self._stored.folder
        if not self._stored.is_trained():
            raise UserError(f"{folder} holds no run that has finished training. Name one.")

    @cached_property
    def model(self) -> nn.Module:
        """From raw input to raw output, both (batch, channel, *grid), on the CPU in eval mode."""
        return load_model(self.folder, self._network)

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""
        return to_section(self._stored.metrics())

    @property
    def history(self) -> pd.DataFrame:
        """history.csv: a row for each epoch."""
        return pd.DataFrame(self._stored.history(), columns=HISTORY_COLUMNS)

    def evaluate(
        self,
        resolutions: Sequence[int] | int | None = None,
        *,
        frame: str | Sequence[str] | None = None,
        samples: int | None = Evaluation().samples,
        test_path: Path | str | None = None,
        test_target_path: Path | str | None = None,
        tolerance: float | None = None,
        device: str = "auto",
        data: Mapping[str, Value] | None = None,
    ) -> pd.DataFrame:
        """Measure ε and the test error across resolutions, as `renobench eval-resolution` does.

        The arguments are that command's `eval` keys, `tolerance` and `device`. `data` gives the
        new place of files that have moved, as in {"path": "new/data.h5"}.

        Returns:
            A row for each resolution, with the columns of aliasing.csv. They also join that file.
        """
        own = self._stored.settings
        evaluation = {"resolutions": resolutions, "frame": frame, "samples": samples}
        files = {"test_path": test_path, "test_target_path": test_target_path}
        given = {"eval": evaluation | files, "tolerance": tolerance, "device": device}
        settings = parse(JobSettings, with_absolute_paths(to_value(given | {"paths": own.paths})))
        moved = own.with_moved_files(flattened(with_absolute_paths(to_value({"data": data or {}}))))
        with own_randomness():
            rows = evaluate(
                self._stored, settings, choose_device(device), moved.data, self._network
            )
        table = pd.DataFrame(map(vars, rows), columns=ROW_COLUMNS)
        unmeasured = dict.fromkeys(table.columns[table.isna().all()], float)
        return table.astype(unmeasured).assign(format_version=FORMAT_VERSION)

    def predict(
        self,
        input: Tensor | np.ndarray | Path | str,
        output: Path | str | None = None,
        *,
        device: str = "auto",
        data: Mapping[str, Value] | None = None,
    ) -> Tensor | None:
        """The model's outputs, on the inputs' own grid.

        Args:
            input: (sample, channel, *grid) on the training frame's kind of grid, or a file.
            output: A new HDF5 file, to be written in flat memory with the array `prediction`.
            data: The data keys that describe the file, where it differs from the run's own.

        Returns:
            The outputs (sample, channel, *grid), unless they go to a file.
        """
        if output is not None:
            require_new_output(output := Path(output).expanduser().absolute())
        model, layout = load_trained(self._stored.checkpoint_file, self._network)
        model.to(choose_device(device))
        if isinstance(input, str | Path):
            path = Path(input).expanduser().absolute()
            inputs, frame = file_inputs(path, self._stored.settings.data, layout, data or {})
        else:
            inputs, frame = tensor_inputs(input, layout)
        if output is None:
            return torch.cat([values for _, values in predictions(model, layout, inputs, frame)])
        write_predictions(output, model, layout, inputs, frame)
        say(f"Predictions for {counted(len(inputs), 'input')} on {frame}: {shown_path(output)}")
        return None

    def __repr__(self) -> str:
        return f"Run({str(shown_path(self.folder))!r})"
