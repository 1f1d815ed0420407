"""Audit a stored run or a user's module, and store the result."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from renobench.data.source import Dataset, Source
from renobench.diagnostics.audit import audit
from renobench.diagnostics.figures import draw_layers, draw_spectra
from renobench.diagnostics.findings import Audit
from renobench.diagnostics.loading import load_module, load_weights
from renobench.experiment.datasets import open_data
from renobench.runs.settings import AuditSettings, Evaluation, RunSettings
from renobench.support import storage
from renobench.support.errors import UserError

_ATTACHMENTS = ("audit.png", "spectra.png", "worst_case.npy")


def open_module(
    name: str, weights: Path | None, settings: RunSettings, device: torch.device
) -> tuple[nn.Module, Dataset]:
    """The user's module with its weights, and the data that gives it inputs."""
    layout = settings.data.build(Source).layout()
    torch.manual_seed(settings.seed)
    model = load_module(name, **layout.offers())
    if weights:
        load_weights(model, weights)
    return model.to(device), open_data(settings.data, settings.paths.data, device)


def audit_model(
    model: nn.Module,
    dataset: Dataset,
    options: AuditSettings,
    evaluation: Evaluation,
    tolerance: float,
) -> Audit:
    if evaluation.frame:
        raise UserError(
            "audit stays on the data's kind of frame. Use eval.frame with eval-resolution."
        )
    split = dataset.held_out
    inputs = split.input[: options.samples]
    return audit(  # type: ignore[return-value]
        model,
        inputs.movedim(1, -1) if options.channels_last else inputs,
        evaluation.sizes,
        tolerance=tolerance,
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
