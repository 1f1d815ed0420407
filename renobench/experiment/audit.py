"""Audit a stored run or a user's module, and store the result."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from renobench.data.source import Dataset, Source
from renobench.diagnostics.audit import audit
from renobench.diagnostics.figures import draw_layers, draw_spectra
from renobench.diagnostics.findings import Audit
from renobench.diagnostics.loading import load_module, load_weights
from renobench.experiment.evaluate import evaluation_of
from renobench.experiment.generate import open_data
from renobench.measures.results import TOLERANCE
from renobench.runs.job import Settings
from renobench.support import storage
from renobench.support.errors import UserError
from renobench.support.options import Option
from renobench.support.schema import Count, fill

_ATTACHMENTS = ("audit.png", "spectra.png", "worst_case.npy")


@dataclass(frozen=True)
class Options:
    samples: Count
    channels_last: bool
    worst_case: bool


def open_module(settings: Settings, device: torch.device) -> tuple[nn.Module, Dataset]:
    """The user's module with its weights, and the data that gives it inputs."""
    layout = Option.parse("data", settings["data"]).build(Source).layout()
    torch.manual_seed(settings["seed"])
    model = load_module(settings["module"], **layout.offers())
    if settings["weights"]:
        load_weights(model, Path(settings["weights"]))
    return model.to(device), open_data(settings, device)


def audit_model(model: nn.Module, dataset: Dataset, settings: Settings) -> Audit:
    options, evaluation = fill(Options, settings["audit"], "audit"), evaluation_of(settings)
    if evaluation.frame:
        raise UserError(
            "audit stays on the data's kind of frame. Use eval.frame with eval-resolution."
        )
    split = dataset.held_out
    inputs = split.input[: options.samples]
    return audit(
        model,
        inputs.movedim(1, -1) if options.channels_last else inputs,
        evaluation.sizes,
        tolerance=settings["tolerance"] or TOLERANCE,
        frame=split.frame,
        channels_last=options.channels_last,
        worst_case=options.worst_case,
    )


def store_audit(result: Audit, folder: Path) -> None:
    storage.require_own(folder, "audit.json", _ATTACHMENTS)
    for name in _ATTACHMENTS:  # An earlier audit's would pass for this one's.
        (folder / name).unlink(missing_ok=True)
    storage.write_json(storage.make_folder(folder) / "audit.json", result.to_dict())
    if any(layer.local_error is not None for layer in result.layers):
        draw_layers(folder / "audit.png", result)
    if result.spectra:
        draw_spectra(folder / "spectra.png", result)
    if result.worst_case:
        with storage.atomic(folder / "worst_case.npy") as temporary, temporary.open("wb") as file:
            np.save(file, result.worst_case.input.numpy())
