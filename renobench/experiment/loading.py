"""A stored run's model and data, checked to be those of its results."""

import math
import warnings
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from renobench.data.source import Dataset, Layout
from renobench.experiment.datasets import reopen_data, tested_source
from renobench.measures.errors import errors
from renobench.measures.scale import ErrorScale
from renobench.runs.checkpoint import Checkpoint
from renobench.runs.folder import RunFolder
from renobench.runs.metrics import Metrics
from renobench.runs.settings import JobSettings
from renobench.runs.state import load_state
from renobench.support.errors import UserError
from renobench.support.options import Option
from renobench.training.building import build_model, copied
from renobench.training.seeding import own_randomness


def load_model(run_dir: Path | str, model: nn.Module | None = None) -> nn.Module:
    """A run's trained model.

    Args:
        run_dir: The run's folder, or its checkpoint.
        model: For a run that `renobench.train` was given a module for, one like it. It is copied.

    Returns:
        A module from raw input to raw output, both (batch, channel, *grid), on the CPU and in
        eval mode.
    """
    path = Path(run_dir)
    return load_trained(path if path.is_file() else RunFolder(path).checkpoint_file, model)[0]


def load_trained(path: Path, model: nn.Module | None) -> tuple[nn.Module, Layout]:
    """`load_model` for a checkpoint, with the layout of the data that it was trained on."""
    checkpoint = Checkpoint.read(path)
    if (progress := checkpoint.progress).step < progress.steps:
        warnings.warn(
            f"{path.parent} has trained for only {progress.step} of {progress.steps} steps.",
            stacklevel=3,
        )
    return _trained_model(checkpoint, model), checkpoint.layout


def _trained_model(checkpoint: Checkpoint, network: nn.Module | None) -> nn.Module:
    with own_randomness():  # The discarded first weights use random numbers.
        model = build_model(checkpoint.settings, checkpoint.layout, copied(network))
    load_state(model, checkpoint.model, f"The stored weights of {checkpoint.settings.model.name}")
    return model.cpu().eval()


class OpenRun(NamedTuple):
    model: nn.Module
    dataset: Dataset  # to test it on
    scale: ErrorScale


def open_run(
    run: RunFolder,
    settings: JobSettings,
    device: torch.device,
    data: Option | None = None,
    network: nn.Module | None = None,
) -> OpenRun:
    """A trained run's model on `device`, and the data on which `settings` ask to test it.

    `data` and `network` take the place of those in the run's own settings.
    """
    checkpoint, metrics = Checkpoint.read(run.checkpoint_file), run.metrics()
    data = data or run.settings.data
    run.require_own_checkpoint(checkpoint.settings)
    caches = [checkpoint.settings.paths.data, settings.paths.data]
    dataset = reopen_data(data, checkpoint.data, caches, device)
    model = _trained_model(checkpoint, network).to(device)
    if run.settings.model.base is None:
        _require_stored_error(model, dataset, metrics)
    scale = _stored_scale(metrics) or ErrorScale.of(dataset.train)
    if tested := tested_source(data, settings.eval):
        dataset = tested.open(settings.paths.data, device)
    return OpenRun(model, dataset, scale)


def _stored_scale(metrics: Metrics) -> ErrorScale | None:
    if metrics.channel_rms is None or metrics.channel_variation is None:
        return None
    return ErrorScale(metrics.channel_rms, metrics.channel_variation)


def _require_stored_error(model: nn.Module, dataset: Dataset, metrics: Metrics) -> None:
    """Refuse a user's model that has changed, or its ε would stand beside another's error."""
    if scale := _stored_scale(metrics):
        split, stored = dataset.held_out, metrics.test_error_varying
        stored = metrics.train_error_varying if stored is None else stored
    else:
        split, stored = dataset.train, metrics.train_error
    ones = (1.0,) * split.target.shape[1]

    def measured() -> float:
        found = errors(model, split, scale or ErrorScale(ones, ones, zero=0))
        return found.varying if scale else found.error

    error = measured()
    # Where two passes differ, the model is random.
    if not math.isclose(error, stored or 0, rel_tol=0.01, abs_tol=1e-5) and error == measured():
        raise UserError(
            f"The model's error was {stored:.3g} after training and is {error:.3g} now. Its "
            "code has changed, or it has random tensors outside its state_dict(). Restore the "
            "code, or make those persistent buffers, and train a new run if need be."
        )
