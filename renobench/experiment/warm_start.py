"""Starting a run from another's weights, or from a file of weights."""

from dataclasses import replace
from pathlib import Path

from torch import nn

from renobench.diagnostics.loading import load_weights
from renobench.runs.checkpoint import Checkpoint
from renobench.runs.folder import RunFolder, find_runs
from renobench.runs.settings import Recipe
from renobench.runs.state import load_state
from renobench.support.errors import UserError
from renobench.training.normalised import max_wavenumber, normalised_in


def load_start(model: nn.Module, recipe: Recipe) -> None:
    """Load `recipe.weights`, if any, into a run's new `model`.

    A run's weights come with its scaling of inputs and outputs, so the model starts as the very
    function that it was. A file of weights is the network's alone.
    """
    if (path := recipe.weights) is None:
        return
    source = RunFolder(path.parent if path.name == "checkpoint.pt" else path)
    if not source.exists():
        if runs := find_runs(path) if path.is_dir() else []:
            raise UserError(f"{path} is a sweep. Name one run, such as weights={runs[0].folder}.")
        load_weights(normalised_in(model).network, path)
        return
    checkpoint = Checkpoint.read(source.checkpoint_file)
    if checkpoint.progress.step < checkpoint.progress.steps:
        raise UserError(f"{path} has not finished training. Resume it first, or wait for it.")
    _require_same_model(checkpoint.settings, recipe, path)
    if source.is_trained():
        _require_same_cap(source.metrics().max_wavenumber, max_wavenumber(model), path)
    prefix = "model." if checkpoint.settings.cure.wrap else ""
    state = {key.removeprefix(prefix): value for key, value in checkpoint.model.items()}
    load_state(normalised_in(model), state, f"The weights of {path}")


def _require_same_model(source: Recipe, recipe: Recipe, path: Path) -> None:
    """An FNO's weights also fit a BFNO, or another activation, and mean nothing there."""
    found = replace(recipe, model=source.model).differences(recipe)
    if recipe.model.base:  # What counts is the grid's cap on it, which the weights' shapes tell.
        found = [phrase for phrase in found if not phrase.startswith("model.max_wavenumber ")]
    if found:
        raise UserError(
            f"The weights of {path} belong to another model: its {'; '.join(found)}. "
            "Give the same model settings."
        )


def _require_same_cap(stored: list[int] | None, own: list[int] | None, path: Path) -> None:
    if stored and own and stored != own:
        raise UserError(
            f"The weights of {path} have wavenumbers up to {stored}, and this model up to {own}. "
            f"Set model.max_wavenumber={max(stored)}, on a grid that holds as many."
        )
