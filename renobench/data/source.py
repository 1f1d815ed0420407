"""What every data option provides."""

import hashlib
import json
import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from renobench.frames import Frame
from renobench.measures.samples import Split
from renobench.support.errors import UserError


@dataclass(frozen=True)
class Layout:
    """What a data set tells a model."""

    frame: Frame
    in_channels: int
    out_channels: int

    def offers(self) -> dict[str, Any]:
        """The arguments that a model's constructor gets if it names them."""
        return {"dim": self.frame.dim, **vars(self)}


@dataclass(frozen=True)
class Dataset:
    identity: str  # A name and a hash, such as "burgers-1f0c2a9e5d": equal where the data is.
    path: Path
    train: Split
    test: Split | None  # On the training frame. None where the task has no test set.
    truths: tuple[Split, ...] = ()  # Test pairs on their own frames, the coarsest first.
    exact: bool = False  # Whether the training frame holds the true functions whole.

    @property
    def held_out(self) -> Split:
        """The pairs on which a model is measured: the test set, if there is one."""
        return self.train if self.test is None else self.test

    def require_identity(self, trained_on: str) -> None:
        require_unchanged(self.path, self.identity, trained_on)

    def truth_for(self, frame: Frame) -> Split | None:
        """The test pairs from which the truth on `frame` follows: the nearest that are known."""
        enough = self._enough_for(frame)
        return next(
            (split for split in enough if split.frame == frame), enough[0] if enough else None
        )

    def finer_than(self, frame: Frame) -> Split | None:
        """The finest test pairs, if they are known on more points than `frame` has."""
        finest = max(self._enough_for(frame), key=lambda split: split.frame.shape, default=None)
        return finest if finest and finest.frame.shape != frame.shape else None

    def _enough_for(self, frame: Frame) -> list[Split]:
        known = [] if self.test is None else [*self.truths, self.test]
        return [
            split
            for split in known
            if all(map(operator.ge, split.frame.shape, frame.shape, strict=True))
        ]


class Source(ABC):
    """The settings of a data set. Making one checks them, and is quick."""

    @abstractmethod
    def layout(self) -> Layout:
        """The training frame and the channels, without making or reading the samples."""

    @abstractmethod
    def open(self, cache: Path, device: torch.device) -> Dataset:
        """The data set, as float32 on the CPU. What is missing is made on `device`, in `cache`."""

    def identity_now(self, cache: Path) -> str | None:
        """The data's identity, which a changed file or solver alters while the settings stay."""
        return None

    def test_count(self) -> int | None:
        """The number of test samples, where it may depend on the number of training samples."""
        return None

    def check(self, cache: Path) -> None:  # noqa: B027
        """Refuse, before a run is launched, a data set that cannot be made or used whole."""


def require_unchanged(path: Path | str, identity: str, trained_on: str) -> None:
    if identity != trained_on:
        raise UserError(
            f"The data in {path} has changed since the run was trained on it, or its test data "
            "has, or an earlier release got them wrong. Restore the files, or train a new run."
        )


def identity_of(name: str, facts: Any) -> str:
    """`name` with a hash of the `facts` that decide a data set's content."""
    text = json.dumps(facts, sort_keys=True, default=str)
    return f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:10]}"
