"""`hydra/sweeper=optuna`: from a command line's sweeps to a search's plan."""

import math
import shlex
from collections.abc import Callable

from hydra.core.override_parser.types import ChoiceSweep, IntervalSweep, RangeSweep
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from renobench.cli.overrides import key_of, parsed
from renobench.cli.request import Request
from renobench.experiment.search.loop import run_search
from renobench.experiment.search.plan import Plan, Sweeper
from renobench.experiment.search.space import Point, choice, steps
from renobench.runs.settings import RunSettings
from renobench.support.errors import UserError
from renobench.support.sections import parse
from renobench.support.terminal import shown_path


def search_command(
    command: str, request: Request, settings_of: Callable[[list[str]], RunSettings]
) -> None:
    """Do the search that a `request` asks for. `settings_of` composes one job's overrides."""
    if request.cases():
        raise UserError(
            "A search has one winner, and this experiment has cases. Move what they vary into "
            "hydra.sweeper.params, or search each case by itself."
        )
    overrides = request.with_params()
    fixed = [item for item in overrides if not parsed(item).is_sweep_override()]
    swept = {item.partition("=")[0]: item for item in overrides if item not in fixed}
    if not swept:
        raise UserError(
            "There is nothing to search. Add a space, as in "
            "'optimizer.lr=tag(log,interval(1e-4,1e-1))' model.width=16,32."
        )

    def job_at(point: Point) -> list[str]:
        return [*fixed, *(f"{key}={value}" for key, value in point.items())]

    plan = Plan(
        {key: _distribution(key, swept[key]) for key in sorted(swept)},
        parse(Sweeper, request.sweeper(), "hydra.sweeper"),
        settings_at=lambda point: settings_of(job_at(point)),
        command_at=lambda point: _command_line(command, request, job_at(point)),
    )
    run_search(plan, request.launcher(), request.folder)


def _distribution(key: str, text: str) -> BaseDistribution:
    override = parsed(text)
    sweep = override.value()
    if not isinstance(sweep, ChoiceSweep | RangeSweep | IntervalSweep):
        raise UserError(f"Cannot search over {text}. List the values, as in {key}=a,b.")
    if sweep.tags - {"log"}:
        raise UserError(f"Cannot search over {text}: the only tag is log.")
    log = "log" in sweep.tags
    match sweep:
        case IntervalSweep(start=int() | float() as low, end=int() | float() as high):
            if not (0 if log else -math.inf) < low < high < math.inf:
                rule = "0 < start < end" if log else "start < end"
                raise UserError(f"Cannot search over {text}. Give finite numbers with {rule}.")
            if isinstance(low, int) and isinstance(high, int):
                return IntDistribution(low, high, log=log)
            return FloatDistribution(low, high, log=log)
        case _ if log:
            raise UserError(
                f"Cannot search over {text}: log is for interval(…) and int(interval(…))."
            )
        case RangeSweep(start=int() | float() as start, stop=int() | float() as stop):
            return steps(key, start, stop, sweep.step)
    return choice(key, override.sweep_string_iterator())


def _command_line(command: str, request: Request, job: list[str]) -> str:
    """The command that trains one `job` of the search, in a new folder."""
    composer = request.composer
    dropped = ("hydra.sweeper", "hydra.sweep.dir", "hydra.run.dir")
    overrides = [item for item in job if not key_of(item).startswith(dropped)]
    hydra = composer.compose(overrides).hydra
    if not hydra.sweeper.params:  # A file that has them may set keys that only this sweeper has.
        overrides = [item for item in overrides if key_of(item) != "hydra/sweeper"]
    overrides += [f"hydra.{kind}.dir=" for kind in ("sweep", "run") if hydra[kind].dir]
    if composer.folder:
        overrides += ["--config-dir", str(shown_path(composer.folder))]
    if composer.config_name != "config":
        overrides += ["--config-name", composer.config_name]
    return shlex.join(["renobench", command, *overrides])
