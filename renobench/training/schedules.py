"""Learning-rate schedules: the factor on `optimizer.lr` after a fraction of all steps.

A schedule has no state, so the step number is all that a checkpoint must hold of it.
"""

import math
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from renobench.support.options import DEFAULT, option
from renobench.support.schema import Count, Fraction


@runtime_checkable
class Schedule(Protocol):
    def __call__(self, done: float) -> float: ...


@dataclass(frozen=True)
class Constant:
    def __call__(self, done: float) -> float:
        return 1.0


@option("scheduler", "cosine")
@dataclass(frozen=True)
class Cosine:
    """A linear rise over the first `warmup` of the steps, and half a cosine down to zero."""

    warmup: Fraction = DEFAULT

    def __call__(self, done: float) -> float:
        if done < self.warmup:
            return done / self.warmup
        return (1 + math.cos(math.pi * (done - self.warmup) / (1 - self.warmup))) / 2


@option("scheduler", "step")
@dataclass(frozen=True)
class Step:
    """`stages` stretches of equal length, each at `gamma` times the rate of the last."""

    stages: Count = DEFAULT
    gamma: Fraction = DEFAULT

    def __call__(self, done: float) -> float:
        return self.gamma ** int(done * self.stages)
