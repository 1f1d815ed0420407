"""What every data option provides."""

import hashlib
import json
import operator
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path

import torch

from renobench.frames import Frame
from renobench.measures.samples import Samples, Split
from renobench.support.errors import UserError
from renobench.support.options import DEFAULT, Option, made_with


@dataclass(frozen=True)
class Layout:
    """What a data set tells a model."""

    frame: Frame
    in_channels: int
    out_channels: int

    def offers(self) -> dict[str, object]:
        """The arguments that a model's constructor gets if it names them."""
        return {"dim": self.frame.dim, **vars(self)}


@dataclass(frozen=True)
class Dataset:
    """The opened samples of a `Source`."""

    identity: str  # A name and a hash, such as "burgers-1f0c2a9e5d": equal where the data is.
    path: Path
    train: Split
    test: Split | None  # On the training frame. None where the task has no test set.
    truths: tuple[Split, ...] = ()  # Test pairs on their own frames, the coarsest first.
    exact: bool = False  # Whether the training frame holds the true functions whole.
    val: Split | None = None  # On the training frame. All choices are made on it.
    # If a grid does not get the projection of the inputs: from finer pairs to those that it gets.
    restrict: Callable[[Split, Frame], Split] | None = None

    @property
    def held_out(self) -> Split:
        """The pairs on which a model is measured: the test set, if there is one."""
        return self.train if self.test is None else self.test

    def require_identity(self, trained_on: str) -> None:
        require_unchanged(self.path, self.identity, trained_on)

    def truth_for(self, frame: Frame) -> Split | None:
        """The test pairs from which the truth on `frame` follows: the nearest that are known."""
        enough = self._enough_for(frame)
        nearest = min(enough, key=lambda split: split.frame != frame, default=None)
        if nearest and self.restrict and nearest.frame.shape != frame.shape:
            return self.restrict(nearest, frame)
        return nearest

    def finer_than(self, frame: Frame) -> Split | None:
        """The finest test pairs, if they are known on more points than `frame` has."""
        finest = max(self._enough_for(frame), key=lambda split: split.frame.shape, default=None)
        return finest if finest and finest.frame.shape != frame.shape else None

    def _enough_for(self, frame: Frame) -> list[Split]:
        known = [] if self.test is None else [*self.truths, self.test]
        return [split for split in known if is_as_fine(split.frame, frame)]


@dataclass(frozen=True, kw_only=True)
class Source(ABC):
    """The settings of a data set, as dataclass fields. Making one checks them, and is quick.

    In its methods, `cache` is the folder for data (paths.data), and `device` is where missing
    samples are generated. Samples always come as float32 on the CPU.
    """

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self) if getattr(self, field.name) is DEFAULT):
            raise UserError(f"{type(self).__name__} has no default for {name}. Give it a value.")

    @abstractmethod
    def layout(self) -> Layout:
        """The training frame and the channels, without making or reading the samples."""

    @abstractmethod
    def open(self, cache: Path, device: torch.device) -> Dataset:
        """The data set as these settings give it today, for a new run."""

    def reopen(self, cache: Path, identity: str, device: torch.device) -> Dataset:
        """The data of a stored run, whose training split is the one that had this `identity`.

        The result has another identity only if its test set is no longer the run's.
        """
        dataset = self.open(cache, device)
        dataset.require_identity(identity)
        return dataset

    def inputs(self, cache: Path, device: torch.device) -> tuple[Samples, Frame]:
        """Inputs (sample, channel, *grid) on which to try a model, and their frame."""
        split = self.open(cache, device).held_out
        return split.input, split.frame

    def tested_on(self, path: str, target_path: str | None = None) -> Source:
        """The same training split, with the test samples of the file `path`.

        `target_path` has their targets, if those are in a file of their own.
        """
        raise UserError("eval.test_path is for runs that are trained on a file. Leave it out.")

    def as_option(self, cache: Path) -> Option:
        """The `data` section from which a later command can build this source again."""
        kind, packaged = type(self), made_with(self)
        keys = packaged[1] if packaged else [field.name for field in fields(self) if field.init]
        try:
            values = json.loads(json.dumps({k: getattr(self, k) for k in keys}, default=os.fspath))
        except TypeError as error:
            raise UserError(
                f"The settings of {kind.__name__} cannot be stored. Use only numbers, text and "
                "lists, or pass its samples to renobench.data.from_tensors."
            ) from error
        if packaged:
            return Option.of("data", packaged[0], **values)
        if kind.__module__ == "__main__" or "<locals>" in kind.__qualname__:
            raise UserError(
                f"A stored run could not import {kind.__name__}. Define it at the top level of a "
                "module, or pass its samples to renobench.data.from_tensors."
            )
        return Option("data", self.name, f"{kind.__module__}.{kind.__qualname__}", values)

    @property
    def name(self) -> str:
        """The class's name in snake case."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower()

    def identity_now(self, cache: Path) -> str | None:
        """The identity that `open` would give, if it is known without generating the data."""
        return None

    def has_validation(self) -> bool:
        """Whether there is a validation split, without making or reading the samples."""
        return False

    def test_count(self) -> int | None:
        """The number of test samples, where it may depend on the number of training samples."""
        return None

    def check(self, cache: Path) -> None:  # noqa: B027
        """Refuse, before a run is launched, a data set that cannot be made or used whole."""


def is_as_fine(frame: Frame, other: Frame) -> bool:
    """Whether `frame` has at least as many values as `other` along every axis."""
    return all(map(operator.ge, frame.shape, other.shape, strict=True))


def require_unchanged(path: Path | str, identity: str, trained_on: str) -> None:
    if identity != trained_on:
        raise UserError(
            f"The data in {path} has changed since the run was trained on it, or its test data "
            "has, or an earlier release got them wrong. Restore the files, or train a new run."
        )


def identity_of(name: str, facts: object) -> str:
    """`name` with a hash of the `facts` that decide a data set's content."""
    text = json.dumps(facts, sort_keys=True, default=str)
    return f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:10]}"
