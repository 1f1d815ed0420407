"""Make a data set, and a picture of it."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from renobench.data.source import Dataset, Source
from renobench.frames import Frame, change_frame
from renobench.frames.spectrum import shell_spectrum
from renobench.report.pictures import draw_samples
from renobench.runs.job import Settings
from renobench.support.devices import choose_device
from renobench.support.options import Option
from renobench.support.storage import make_folder
from renobench.support.terminal import say, shown_path


def open_data(settings: Settings, device: torch.device) -> Dataset:
    """The data set of these settings, made if it is missing."""
    return (
        Option.parse("data", settings["data"])
        .build(Source)
        .open(Path(settings["paths"]["data"]), device)
    )


def generate(settings: Settings) -> Dataset:
    dataset = open_data(settings, choose_device(settings["device"]))
    split, frame = dataset.train, dataset.train.frame
    inputs, targets = split.input[:16], split.target[:16]
    picture = make_folder(Path(settings["paths"]["data"])) / f"{dataset.identity}.png"
    draw_samples(
        picture,
        f"{settings['data']['name']} on {frame}",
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
