"""A search space, and the points that Optuna draws from it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import TrialState, create_trial

from renobench.support.errors import UserError
from renobench.support.schema import Natural

type Space = Mapping[str, BaseDistribution]
type Point = dict[str, int | float | str]  # A choice goes by its text, which a file can hold.

_MAX_REDRAWS = 2000


def choice(key: str, texts: Iterable[str]) -> CategoricalDistribution:
    """Sorted, so that the order in which they were listed changes nothing."""
    if not (choices := sorted(set(texts))):
        raise UserError(f"{key} has no values to choose from. List some.")
    return CategoricalDistribution(choices)


def steps(key: str, start: float, stop: float, step: float) -> BaseDistribution:
    """The values of a range, which ends before its `stop`."""
    first, end, stride = (Decimal(str(number)) for number in (start, stop, step))
    if not (step and math.isfinite(start + stop + step) and (end - first) / stride > 0):
        raise UserError(f"The range of {key} is empty or endless. Change its start, stop or step.")
    low, high = sorted([first, first + (math.ceil((end - first) / stride) - 1) * stride])
    if isinstance(start, int) and isinstance(step, int):
        return IntDistribution(int(low), int(high), step=abs(step))
    return FloatDistribution(float(low), float(high), step=abs(step))


@dataclass(frozen=True)
class Sampler:
    seed: Natural = 0
    n_startup_trials: Natural = 10

    def draw(self, space: Space, history: Sequence[tuple[Point, float | None]]) -> Point | None:
        """A point that the `history` lacks, or None if none is found.

        It depends on the arguments alone, so a search that is sent again draws the same points.

        Args:
            history: Each earlier point with its error: infinite if it failed, None if it waits.
        """
        seed = int(np.random.SeedSequence([self.seed, len(history)]).generate_state(1)[0])
        with _quiet():
            sampler = TPESampler(seed=seed, n_startup_trials=self.n_startup_trials)
            study = optuna.create_study(sampler=sampler)
            for point, error in history:
                # Optuna's own FAIL would teach the sampler nothing.
                state = TrialState.RUNNING if error is None else TrialState.COMPLETE
                study.add_trial(
                    create_trial(state=state, value=error, params=point, distributions={**space})
                )
            suggested = study.ask({**space}).params
        tried = {frozenset(point.items()) for point, _ in history}
        for points in ([suggested], islice(random_points(space, seed), _MAX_REDRAWS)):
            for drawn in points:
                point = {key: _rounded(drawn[key], space[key]) for key in space}
                if frozenset(point.items()) not in tried:
                    return point
        return None


def random_points(space: Space, seed: int = 0) -> Iterator[Point]:
    with _quiet():
        study = optuna.create_study(sampler=RandomSampler(seed))
    while True:
        yield study.ask({**space}).params


def _rounded(value: int | float | str, distribution: BaseDistribution) -> int | float | str:
    """A float to about four digits of its interval, so that a paper can print it exactly."""
    if not isinstance(distribution, FloatDistribution) or distribution.single():
        return value
    number, low, high = float(value), distribution.low, distribution.high
    if distribution.step:
        return float(f"{number:.12g}")
    scale = min(number, high - low) if distribution.log else high - low
    return min(max(round(number, 3 - math.floor(math.log10(scale))), low), high)


@contextmanager
def _quiet() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
