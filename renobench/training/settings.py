"""The settings that decide a model's weights. Reading them needs no torch."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from renobench.support.schema import Count, NonNegative


@dataclass(frozen=True)
class Trainer:
    epochs: Count
    batch_size: Count
    checkpoint_seconds: NonNegative


@dataclass(frozen=True)
class Cure:
    wrap: bool = False  # Run the model through eq. 3.6.
    penalty: NonNegative = 0.0  # λ: adds λ·ε, on a grid up to twice as fine, to the loss.
    # Each batch is moved to one of these multiples of the training resolution.
    scales: tuple[Annotated[float, Field(gt=0, le=16)], ...] = ()
