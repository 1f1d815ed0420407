"""What every data option provides."""

import hashlib
import json
import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from renobench.errors import UserError
from renobench.frames import Frame
from renobench.samples import Split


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
    truths: tuple[Split, ...] = ()  # Test pairs that are known on other frames.
    exact: bool = False  # Whether the training frame holds the true functions whole.

    @property
    def held_out(self) -> Split:
        """The pairs on which a model is measured: the test set, if there is one."""
        return self.train if self.test is None else self.test

    def require_identity(self, trained_on: str) -> None:
        if self.identity != trained_on:
            raise UserError(
                f"The data in {self.path} has changed since the run was trained on it. "
                "Restore the file, or train a new run."
            )

    def truth_for(self, frame: Frame) -> Split | None:
        """The test pairs from which the truth on `frame` follows, if it is known."""
        on_frame = (split for split in self._known() if split.frame == frame)
        return next(on_frame, None) or self._finest(frame)

    def finer_than(self, frame: Frame) -> Split | None:
        """The finest test pairs, if they are known on more points than `frame` has."""
        finest = self._finest(frame)
        return finest if finest and finest.frame.shape != frame.shape else None

    def _known(self) -> list[Split]:
        return [] if self.test is None else [self.test, *self.truths]

    def _finest(self, frame: Frame) -> Split | None:
        enough = [s for s in self._known() if all(map(operator.ge, s.frame.shape, frame.shape))]
        return max(enough, key=lambda split: split.frame.shape, default=None)


class Source(ABC):
    """The settings of a data set. Making one checks them, and is quick."""

    @abstractmethod
    def layout(self) -> Layout:
        """The training frame and the channels, without making or reading the samples."""

    @abstractmethod
    def open(self, cache: Path, device: torch.device) -> Dataset:
        """The data set, as float32 on the CPU. What is missing is made on `device`, in `cache`."""

    def require_room(self, cache: Path) -> None:  # noqa: B027
        """Refuse a data set that cannot be made on this machine."""


def identity_of(name: str, facts: Any) -> str:
    """`name` with a hash of the `facts` that decide a data set's content."""
    text = json.dumps(facts, sort_keys=True, default=str)
    return f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:10]}"
