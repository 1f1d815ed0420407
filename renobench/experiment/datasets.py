"""The data set of a job: made, found again, and pictured."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from renobench.data.source import Dataset, Source
from renobench.frames import Frame, change_frame
from renobench.frames.spectrum import shell_spectrum
from renobench.report.pictures import draw_samples
from renobench.runs.folder import RunFolder
from renobench.runs.settings import DATA_FILE_KEYS, Evaluation, RunSettings, is_gone
from renobench.support.devices import choose_device
from renobench.support.errors import UserError
from renobench.support.options import Option
from renobench.support.storage import make_folder
from renobench.support.terminal import say, shown_path


def open_data(data: Option, cache: Path, device: torch.device) -> Dataset:
    """The data set, which is made on `device` if the `cache` lacks it."""
    return data.build(Source).open(cache, device)


def reopen_data(data: Option, identity: str, caches: list[Path], device: torch.device) -> Dataset:
    """The data on which a run was trained, from the first of the `caches` that has it."""
    for key in DATA_FILE_KEYS:
        if is_gone(path := data.arguments.get(key.removeprefix("data."))):
            raise UserError(
                f"The run's data {path} is gone. Restore it, or name its new place with {key}=NEW."
            )
    cache = next((cache for cache in caches if (cache / f"{identity}.h5").exists()), caches[-1])
    return data.build(Source).reopen(cache, identity, device)


def tested_source(data: Option, evaluation: Evaluation) -> Source | None:
    """The data with the further test file that an `evaluation` names, if it names one."""
    if evaluation.test_path is None:
        return None
    return data.build(Source).tested_on(evaluation.test_path, evaluation.test_target_path)


def checked_identity(run: RunFolder, data: Option, cache: Path) -> str:
    """The identity of a trained run's data, without generating it. Changed data is refused."""
    stored = run.metrics().data
    if data.build(Source).identity_now(cache) in (None, stored):
        return stored
    return reopen_data(data, stored, [run.settings.paths.data, cache], torch.device("cpu")).identity


def generate(settings: RunSettings) -> Dataset:
    """Make the data set, and a picture of its samples and spectrum."""
    cache = settings.paths.data
    dataset = open_data(settings.data, cache, choose_device(settings.device))
    split, frame = dataset.train, dataset.train.frame
    inputs, targets = split.input[:16], split.target[:16]
    picture = make_folder(cache) / f"{dataset.identity}.png"
    draw_samples(
        picture,
        f"{settings.data.name} on {frame}",
        {"input": drawable(inputs[:4], frame), "target": drawable(targets[:4], frame)},
        {"input": shell_spectrum(inputs, frame), "target": shell_spectrum(targets, frame)},
    )
    tests = "no test set" if dataset.test is None else f"{len(dataset.test)} for tests"
    say(f"Pairs on {frame}: {len(split)} for training, {tests}")
    say(f"Data:    {shown_path(dataset.path)}")
    say(f"Picture: {shown_path(picture)}")
    return dataset


def drawable(values: Tensor, frame: Frame) -> np.ndarray:
    """The first channel of each sample on evenly spaced points; in 3D, its middle slice."""
    even = ("periodic", "periodic_centres", "cell_average", "centres", "nodes", "open_nodes")
    kinds = [
        axis.kind if axis.kind in even else "periodic" if space == "fourier" else "centres"
        for axis, space in zip(frame.axes, frame.spaces, strict=True)
    ]
    values = change_frame(values.cpu(), frame, frame.resized(frame.shape, kinds))[:, 0]
    return (values[..., values.shape[-1] // 2] if frame.dim == 3 else values).numpy()
