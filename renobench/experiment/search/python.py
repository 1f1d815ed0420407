"""Searching from Python, through the same steps as the command."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from torch import Tensor, nn

from renobench.data.source import Source
from renobench.experiment.execute import execute_run, recording_failure
from renobench.experiment.keywords import Model, settings_from
from renobench.experiment.launchers.launcher import Launcher
from renobench.experiment.run import Run, source_of
from renobench.experiment.search.loop import run_search
from renobench.experiment.search.plan import Plan, Sweeper
from renobench.experiment.search.space import Point, choice, steps
from renobench.experiment.search.trials import ranked
from renobench.runs.folder import RunFolder
from renobench.runs.job import AnyJob
from renobench.support.errors import UserError
from renobench.support.sections import flattened, parse, to_value
from renobench.training.building import copied
from renobench.training.seeding import own_randomness


class Search(NamedTuple):
    best: Run
    trials: pd.DataFrame  # The columns of trials.csv.


def search(
    model: Model,
    data: Source | tuple[Tensor, Tensor],
    space: Mapping[str, object],
    *,
    n_trials: int = 20,
    folder: Path | str | None = None,
    sampler: Mapping[str, int] | None = None,
    **keywords: object,
) -> Search:
    """Find the settings with the lowest validation error, as `hydra/sweeper=optuna` does.

    Args:
        model: As in `train`. Each trial starts from its own copy of a module.
        data: As in `train`. It must have validation samples.
        space: For some keywords of `train`, a list of choices, a `range`, or one of Optuna's
            distributions, such as `FloatDistribution(1e-4, 1e-2, log=True)`.
        n_trials: How many there are in the end, with those that the `folder` has.
        folder: Where the search is stored: by default, a new folder in outputs/. A search there
            with the same space and settings is continued, and any other is refused.
        sampler: Its `seed` and `n_startup_trials`.
        keywords: Those of `train` that all trials share.

    Returns:
        The best run, and a table with a row for each trial.
    """
    source = source_of(data)
    if not (isinstance(space, Mapping) and space):
        raise UserError('space must be a dict with something to search, as in {"width": [16, 32]}.')
    for key in space.keys() & flattened(keywords).keys():
        raise UserError(f"{key} is both in the space and a keyword. Leave out one of them.")
    choices = {key: {_literal(v): v for v in _listed(values)} for key, values in space.items()}

    def values_at(point: Point) -> dict[str, object]:
        return {k: choices[k][str(v)] if choices[k] else v for k, v in point.items()}

    network = settings_from(model, source, keywords)[1] if isinstance(model, nn.Module) else None
    plan = Plan(
        {key: _distribution(key, space[key], choices[key]) for key in sorted(space)},
        parse(Sweeper, to_value({"n_trials": n_trials, "n_jobs": 1, "sampler": sampler or {}})),
        settings_at=lambda point: settings_from(model, source, keywords | values_at(point))[0],
        command_at=lambda point: _call(model, keywords | values_at(point)),
        network=network,
    )
    named = None if folder is None else Path(folder).expanduser().resolve()
    trials = run_search(plan, _InProcess(network), named, advising=nullcontext)
    run = ranked(trials)[0].run
    assert run is not None
    table = pd.DataFrame(trial.row() | values_at(trial.point) for trial in trials)
    return Search(Run(run.folder, network if run.settings.model.classes else None), table)


@dataclass(frozen=True)
class _InProcess(Launcher):
    """Unlike `InTurn`, it leaves the caller's process as it was, and can train their module."""

    network: nn.Module | None

    def _run(self, jobs: Sequence[AnyJob], folder: Path, sweep_size: int) -> None:
        for job in jobs:
            with recording_failure(job), own_randomness():
                execute_run(RunFolder(job.folder), copied(self.network))


def _listed(values: object) -> Sequence[object]:
    if isinstance(values, CategoricalDistribution):
        return values.choices
    return values if isinstance(values, list) else []


def _distribution(key: str, values: object, texts: Iterable[str]) -> BaseDistribution:
    match values:
        case FloatDistribution() | IntDistribution():
            return values
        case range():
            return steps(key, values.start, values.stop, values.step)
        case list() | CategoricalDistribution():
            return choice(key, texts)
    raise UserError(
        f"Cannot search over {key}={values!r}. Give a list of choices, a range, or an interval "
        "as optuna.distributions.FloatDistribution(low, high, log=True)."
    )


def _call(model: Model, keywords: Mapping[str, object]) -> str:
    arguments = [
        f"{key}={_literal(value)}" if key.isidentifier() else f"**{_literal({key: value})}"
        for key, value in keywords.items()
    ]
    named = "model" if isinstance(model, nn.Module) else _literal(model)
    return f"renobench.train({', '.join([named, 'data', *arguments])})"


def _literal(value: object) -> str:
    """`value` as Python code."""
    if isinstance(value, type):
        module, name = value.__module__, value.__qualname__
        # torch.optim has Adam, but hides the module that defines it.
        while getattr(sys.modules.get(parent := module.rpartition(".")[0]), name, None) is value:
            module = parent
        return f"{module}.{name}".removeprefix("__main__.")
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{k!r}: {_literal(v)}" for k, v in value.items()) + "}"
    return repr(to_value(value.folder if isinstance(value, Run) else value))
