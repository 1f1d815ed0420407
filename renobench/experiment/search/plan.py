"""What is searched and for how long, checked before anything is trained."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from itertools import islice
from typing import Literal

from optuna.distributions import CategoricalDistribution
from torch import nn

from renobench.data.source import Source
from renobench.experiment.checking import check_runs
from renobench.experiment.search.space import Point, Sampler, Space, random_points
from renobench.runs.settings import RECIPE_GROUPS, RunSettings
from renobench.support.errors import UserError
from renobench.support.schema import Count

_NO_HYPERPARAMETERS = {"hydra", *(field.name for field in fields(RunSettings))} - {*RECIPE_GROUPS}
_MAX_PROBES = 40


@dataclass(frozen=True)
class Sweeper:
    """conf/hydra/sweeper/optuna.yaml."""

    n_trials: Count
    n_jobs: Count
    sampler: Sampler
    direction: Literal["minimize"] = "minimize"


@dataclass(frozen=True)
class Plan:
    space: Space
    sweeper: Sweeper
    settings_at: Callable[[Point], RunSettings]
    command_at: Callable[[Point], str]  # What trains that point's run by itself.
    network: nn.Module | None = None  # The module from which each trial starts, if one is given.

    def checked(self, point: Point) -> RunSettings:
        """The settings at a `point`. Raises `UserError` if they cannot be trained."""
        settings = self.settings_at(point)
        check_runs([settings], self.network)
        return settings

    def check(self) -> RunSettings:
        """Refuse a space with a key or a choice that never works, or whose errors do not compare.

        Returns:
            The settings at one valid point.
        """
        for key in self.space:
            _require_searchable(key)
        probes = [self._probe({})]
        for key, distribution in self.space.items():
            if isinstance(distribution, CategoricalDistribution):
                for text in map(str, distribution.choices):
                    if all(point[key] != text for point, _ in probes):
                        probes.append(self._probe({key: text}))
        first = probes[0][1]
        for _, settings in probes:  # A YAML file or an interpolation may reach further keys.
            require_comparable(settings, first)
        if not first.data.build(Source).has_validation():
            raise UserError(
                f"A search chooses by the validation error, and data={first.data.name} has no "
                "validation samples. Set data.n_val above 0, or use data that has them."
            )
        return first

    def _probe(self, fixed: Point) -> tuple[Point, RunSettings]:
        """A valid point with these `fixed` values. If none is found, the first error is raised."""
        refused: list[tuple[Point, UserError]] = []
        for drawn in islice(random_points(self.space), _MAX_PROBES):
            point = drawn | fixed
            if any(values.items() <= point.items() for values, _ in refused):
                continue
            try:
                return point, self.checked(point)
            except UserError as error:
                if str(error).startswith("Unknown"):  # No other numbers will mend a name.
                    point = {key: text for key, text in point.items() if isinstance(text, str)}
                refused.append((point, error))
        raise refused[0][1]


def require_comparable(settings: RunSettings, other: RunSettings) -> None:
    if (settings.data, settings.seed) != (other.data, other.seed):
        raise UserError(
            "The data or the seed depends on a searched key, so the trials' validation errors "
            "would not compare. Give both fixed values."
        )


def _require_searchable(key: str) -> None:
    group = key.lstrip("+").replace("/", ".").partition(".")[0]
    if group == "seed":
        raise UserError(
            "A search over seed would only pick a lucky run. Search with one seed, and then "
            "sweep the winner over several."
        )
    if group == "data":
        raise UserError(
            f"Cannot search over {key}: all trials must be validated on the same data. "
            "Run one search for each value."
        )
    if group in _NO_HYPERPARAMETERS:
        raise UserError(f"Cannot search over {key}, which is no hyperparameter. Give it one value.")
