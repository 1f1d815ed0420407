"""Train a run to its end, and store its metrics and pictures."""

from typing import Any

import numpy as np
import torch
from torch import nn

from renobench.experiment.generate import drawable, open_data
from renobench.measures.batch import Batch, run_on
from renobench.measures.errors import target_aliasing
from renobench.measures.precision import evaluating, placed
from renobench.measures.wrapper import is_wrapped
from renobench.report.pictures import draw_learning_curve, draw_prediction
from renobench.runs.folder import Run, label_of
from renobench.runs.job import now
from renobench.support import storage
from renobench.support.devices import provenance
from renobench.support.tables import percent
from renobench.support.terminal import say
from renobench.training.loop import Training

_MAX_HISTOGRAM_WEIGHTS = 200_000


def train(run: Run, device: torch.device) -> None:
    dataset = open_data(run.settings, device)
    training = Training(run, dataset, device)
    model, frame = training.model, dataset.train.frame
    label = label_of(run.settings, is_wrapped(model))
    cap = getattr(training.normalised.network, "max_wavenumber", None)
    asked = run.settings["model"].get("max_wavenumber")
    cap = cap if isinstance(cap, list) else None
    if cap and isinstance(asked, int) and min(cap) < asked:
        say(f"model.max_wavenumber={asked} is capped at {cap}, which is all that {frame} holds.")

    train_error = training.finish(label)

    history = training.progress.history
    finer = dataset.finer_than(frame)
    metrics = {
        "model": label,
        "data": dataset.identity,
        "frame": frame.name,
        "axes": frame.to_plain(),
        "train_error": train_error,
        "test_error": history[-1].get("test_error"),
        "target_aliasing": target_aliasing(finer, frame, training.objective.scale)
        if finer
        else None,
        "parameters": sum(p.numel() * (1 + p.is_complex()) for p in model.parameters()),
        "train_seconds": round(training.progress.seconds, 3),
        "max_wavenumber": cap,
        "ended": now(),
        "trained_with": provenance(device),
        "weights": weight_distribution(model),
    }
    draw_learning_curve(run.folder / "learning_curve.png", label, history)
    values, target = dataset.held_out.input[:2], dataset.held_out.target[:2]
    with evaluating(model):
        prediction = run_on(model, Batch(placed(values, model), frame))
    title = f"{label}: {'training' if dataset.test is None else 'test'} samples"
    arrays = (drawable(array, frame) for array in (values, target, prediction))
    draw_prediction(run.folder / "prediction.png", title, *arrays)
    storage.write_json(run.metrics_file, metrics)  # Last, because it marks the run as trained.
    say(_summary(metrics))


def _summary(metrics: dict[str, Any]) -> str:
    text = f"{metrics['model']}: training error {percent(metrics['train_error'])}, "
    if metrics["test_error"] is None:
        return text + "no test set"
    text += f"test error {percent(metrics['test_error'])}"
    if metrics["target_aliasing"] is not None:
        text += f"; {percent(metrics['target_aliasing'])} of the target lies beyond this grid"
    return text


def weight_distribution(model: nn.Module) -> dict[str, Any] | None:
    """A histogram of the weights (no biases), with maximum-likelihood Gaussian and Laplace fits."""
    tensors = [p.detach().flatten().real for p in model.parameters() if p.ndim > 1]
    if not tensors:
        return None
    weights = torch.cat(tensors).cpu().numpy()
    if len(weights) > _MAX_HISTOGRAM_WEIGHTS:
        weights = np.random.default_rng(0).choice(weights, _MAX_HISTOGRAM_WEIGHTS)
    weights = weights.astype(float)
    mean, deviation, median = weights.mean(), weights.std(), np.median(weights)
    if deviation == 0:
        return None
    span = mean - 5 * deviation, mean + 5 * deviation
    counts, edges = np.histogram(weights, 61, span)
    return {
        "range": list(span),
        "density": [float(f"{d:.4g}") for d in counts / len(weights) / np.diff(edges)],
        "gaussian": [mean, deviation],
        "laplace": [median, np.abs(weights - median).mean()],
    }
