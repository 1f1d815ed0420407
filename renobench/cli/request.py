"""What a command line asks for: its jobs, their folder, and who launches them."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.types import RunMode
from omegaconf import OmegaConf

from renobench.cli.compose import Composer
from renobench.cli.config import Config
from renobench.cli.overrides import (
    expanded,
    is_about_training,
    key_of,
    latest,
    parsed,
    with_quoted_paths,
)
from renobench.cli.usage import GROUPS
from renobench.experiment.launchers.launcher import InTurn, Launcher
from renobench.runs.settings import Experiment
from renobench.support.errors import UserError
from renobench.support.options import Option
from renobench.support.sections import flattened, parse


class Request:
    def __init__(
        self,
        composer: Composer,
        overrides: Sequence[str],
        multirun: bool,
        about_stored_runs: bool = False,
    ) -> None:
        """If it is `about_stored_runs`, the training overrides choose them and are not composed."""
        self.composer, self.multirun = composer, multirun
        self.overrides = with_quoted_paths(overrides, multirun)
        # Keys inside a group may belong to an option that only some of the jobs choose.
        shared = [
            item
            for item in self.overrides
            if not (is_about_training(item) and (about_stored_runs or "." in key_of(item)))
            and not parsed(item).is_sweep_override()
        ]
        self._shared = composer.compose(shared)

    @property
    def is_sweep(self) -> bool:
        in_config = self._shared.hydra.mode == RunMode.MULTIRUN or "experiment" in self._shared
        is_experiment = bool(self._shared.hydra.runtime.choices.get("experiment"))
        has_params = is_experiment and not set(self.with_params()) <= set(self.overrides)
        return self.multirun or in_config or has_params or self._launcher_name != "basic"

    @property
    def is_search(self) -> bool:
        if self._shared.hydra.runtime.choices["hydra/sweeper"] != "optuna":
            return False
        given, params = set(map(key_of, self.overrides)), set(map(key_of, self._params()))
        swept = {key_of(item) for item in self.with_params() if parsed(item).is_sweep_override()}
        if params and params <= given:  # A winner's command, which may be swept over seeds.
            return bool(swept - {"seed"})
        return bool(swept) or "hydra/sweeper" in given

    @property
    def folder(self) -> Path | None:
        """The one that the user has named for this command's results."""
        named = self._shared.hydra.sweep.dir or self._shared.hydra.run.dir
        return Path(named).expanduser().resolve() if named else None

    def launcher(self) -> Launcher:
        if self._launcher_name == "basic":
            return InTurn()
        section: Any = OmegaConf.to_container(self._shared.hydra.launcher, resolve=True)
        target = section.pop("_target_", "")
        if not target.startswith("renobench."):
            raise UserError("This launcher is not supported. Use local, slurm or slurm_gpu.")
        return Option("hydra.launcher", self._launcher_name, target, section).build(Launcher)

    def jobs(self) -> list[list[str]]:
        """The overrides of each job. The user's win over an experiment's, or pick its cases."""
        if not self.is_sweep:
            return [self.overrides]
        swept = self._params()
        cases = [case for line in self.cases() or [""] for case in expanded(shlex.split(line))]
        jobs = []
        for own in expanded(self.overrides):
            chosen = cases
            for choice in (item for item in own if key_of(item) in GROUPS):
                chosen = [case for case in chosen if choice in case] or chosen
            jobs += [job for case in chosen for job in expanded([*swept, *case, *own])]
        return [list(job) for job in dict.fromkeys(tuple(sorted(job, key=key_of)) for job in jobs)]

    def cases(self) -> tuple[str, ...]:
        """The experiment's, each a line of overrides."""
        section = OmegaConf.to_object(self._shared.get("experiment", OmegaConf.create()))
        return parse(Experiment, section, "experiment").cases

    def with_params(self) -> list[str]:
        """The user's overrides, and those of hydra.sweeper.params that they do not replace."""
        return latest([*self._params(), *self.overrides])

    def sweeper(self) -> dict[str, object]:
        """hydra.sweeper, without its params."""
        section: Any = OmegaConf.to_container(self._shared.hydra.sweeper, resolve=True)
        return {key: value for key, value in section.items() if key != "params"}

    def config_for_stored_runs(self, overrides: Sequence[str]) -> Config:
        """The config without the training overrides, which only choose among the runs."""
        return self.composer.config([item for item in overrides if not is_about_training(item)])

    def _params(self) -> list[str]:
        params: Any = OmegaConf.to_container(self._shared.hydra.sweeper, resolve=True)
        if not isinstance(params := params["params"] or {}, dict):
            raise UserError("hydra.sweeper.params must have keys, as in 'model.width: 16,32'.")
        return [f"{key}={values}" for key, values in flattened(params).items()]

    @property
    def _launcher_name(self) -> str:
        return self._shared.hydra.runtime.choices["hydra/launcher"]
