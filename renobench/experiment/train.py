"""Train a run to its end, and store its metrics and pictures."""

import numpy as np
import torch
from torch import nn

from renobench.data.source import Dataset
from renobench.experiment.datasets import drawable, open_data, reopen_data
from renobench.experiment.warm_start import load_start
from renobench.measures.batch import run_on
from renobench.measures.errors import Errors, errors, target_aliasing
from renobench.measures.precision import evaluating, placed
from renobench.measures.wrapper import is_wrapped
from renobench.report.offsets import is_hidden_by_offset
from renobench.report.pictures import draw_learning_curve, draw_prediction
from renobench.runs.checkpoint import Checkpoint
from renobench.runs.code import model_hash
from renobench.runs.folder import RunFolder
from renobench.runs.metrics import Metrics, Weights
from renobench.runs.status import now
from renobench.support.devices import provenance
from renobench.support.tables import percent
from renobench.support.terminal import say
from renobench.training.loop import Training
from renobench.training.normalised import max_wavenumber, normalised_in

_MAX_HISTOGRAM_WEIGHTS = 200_000


def train(run: RunFolder, device: torch.device, network: nn.Module | None = None) -> None:
    """Train `run` from its checkpoint, if it has one. `network` replaces that of its settings."""
    settings, checkpoint = run.settings, None
    if run.checkpoint_file.exists():
        checkpoint = Checkpoint.read(run.checkpoint_file)
        caches = [checkpoint.settings.paths.data, settings.paths.data]
        dataset = reopen_data(settings.data, checkpoint.data, caches, device)
    else:
        dataset = open_data(settings.data, settings.paths.data, device)
    training = Training(run, dataset, device, checkpoint, network)
    if checkpoint is None:
        load_start(training.model, settings)
    label = settings.label(is_wrapped(training.model))
    cap, asked = max_wavenumber(training.model), settings.model.arguments.get("max_wavenumber")
    if cap and isinstance(asked, int) and min(cap) < asked:
        frame = dataset.train.frame
        say(f"model.max_wavenumber={asked} is capped at {cap}, which is all that {frame} holds.")

    metrics = _metrics(training, label, *training.finish(label))
    draw_learning_curve(run.folder / "learning_curve.png", label, training.progress.history)
    _draw_prediction(run, training.model, dataset, label)
    run.write_metrics(metrics)  # Last, because it marks the run as trained.
    say(_summary(metrics))


def _metrics(training: Training, label: str, train: Errors, test: Errors | None) -> Metrics:
    model, frame, scale = training.model, training.train.frame, training.objective.scale
    history, best = training.progress.history, training.progress.best_epoch
    final, tests = history[(best or len(history)) - 1], training.dataset.test
    finer = training.dataset.finer_than(frame)
    return Metrics(
        model=label,
        data=training.dataset.identity,
        code=model_hash(training.settings.code),
        frame=frame.name,
        axes=frame.to_plain(),
        channel_rms=scale.units,
        channel_variation=scale.variation,
        train_error=train.error,
        train_error_varying=train.varying,
        train_error_by_channel=train.channels,
        train_error_varying_by_channel=train.channels_varying,
        val_error=final.get("val_error"),
        val_error_varying=final.get("val_error_varying"),
        test_error=test.error if test else None,
        test_error_se=test.error_se if test else None,
        test_error_varying_se=test.varying_se if test else None,
        test_samples=len(tests) if tests else None,
        constant_error=errors(normalised_in(model).constant(), tests, scale).error
        if tests
        else None,
        test_error_varying=test.varying if test else None,
        test_error_by_channel=test.channels if test else None,
        test_error_varying_by_channel=test.channels_varying if test else None,
        target_aliasing=target_aliasing(finer, frame, scale) if finer else None,
        best_epoch=best,
        parameters=sum(p.numel() * (2 if p.is_complex() else 1) for p in model.parameters()),
        train_seconds=round(training.progress.seconds, 3),
        max_wavenumber=max_wavenumber(model),
        ended=now(),
        trained_with=provenance(training.device),
        weights=weight_distribution(model),
    )


def _draw_prediction(run: RunFolder, model: nn.Module, dataset: Dataset, label: str) -> None:
    split = dataset.held_out
    with evaluating(model):
        prediction = run_on(model, split[:2].map(lambda values: placed(values, model)))
    title = f"{label}: {'training' if dataset.test is None else 'test'} samples"
    arrays = (drawable(a, split.frame) for a in (split.input[:2], split.target[:2], prediction))
    draw_prediction(run.folder / "prediction.png", title, *arrays)


def _summary(metrics: Metrics) -> str:
    """The errors in one line, all by the same measure."""
    pairs = {
        "training": (metrics.train_error, metrics.train_error_varying),
        "validation": (metrics.val_error, metrics.val_error_varying),
        "test": (metrics.test_error, metrics.test_error_varying),
    }
    plain, varying = metrics.test_error_by_channel, metrics.test_error_varying_by_channel
    channels = list(zip(plain or (), varying or (), strict=True))
    is_hidden = any(is_hidden_by_offset(*pair) for pair in [*pairs.values(), *channels])

    def shown(error: float | None, varying: float | None) -> str:
        return percent(varying if is_hidden else error)

    parts = [f"{name} error {shown(*pair)}" for name, pair in pairs.items() if pair[0] is not None]
    if is_hidden:
        parts[-1] += " of the target's variation"
    if metrics.test_error is None:
        parts.append("no test set")
    if len(channels) > 1:
        parts.append(f"by channel {' '.join(shown(*pair) for pair in channels)}")
    if metrics.target_aliasing is not None:
        parts.append(f"and {percent(metrics.target_aliasing)} of the target lies beyond this grid")
    return f"{metrics.model}: {', '.join(parts)}"


def weight_distribution(model: nn.Module) -> Weights | None:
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
    return Weights(
        range=span,
        density=tuple(float(f"{d:.4g}") for d in counts / len(weights) / np.diff(edges)),
        gaussian=(mean, deviation),
        laplace=(median, np.abs(weights - median).mean()),
    )
