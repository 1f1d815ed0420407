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
    parsed,
    with_quoted_paths,
)
from renobench.cli.usage import GROUPS
from renobench.experiment.launchers.launcher import InTurn, Launcher
from renobench.runs.settings import Experiment
from renobench.support.errors import UserError
from renobench.support.options import Option
from renobench.support.sections import parse


class Request:
    def __init__(
        self, composer: Composer, overrides: Sequence[str], multirun: bool, stored: bool = False
    ) -> None:
        """With `stored`, the training overrides describe stored runs, and so are not composed."""
        self.composer, self.multirun = composer, multirun
        self.overrides = with_quoted_paths(overrides, multirun)
        # Keys inside a group may belong to an option that only some of the jobs choose.
        shared = [
            item
            for item in self.overrides
            if not (is_about_training(item) and (stored or "." in key_of(item)))
            and not parsed(item).is_sweep_override()
        ]
        self._shared = composer.compose(shared)

    @property
    def is_sweep(self) -> bool:
        in_config = self._shared.hydra.mode == RunMode.MULTIRUN or "experiment" in self._shared
        return self.multirun or in_config or self._launcher_name != "basic"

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
        swept = [f"{k}={values}" for k, values in (self._shared.hydra.sweeper.params or {}).items()]
        section = OmegaConf.to_object(self._shared.get("experiment", OmegaConf.create()))
        lines = parse(Experiment, section, "experiment").cases or [""]
        cases = [case for line in lines for case in expanded(shlex.split(line))]
        jobs = []
        for own in expanded(self.overrides):
            chosen = cases
            for choice in (item for item in own if key_of(item) in GROUPS):
                chosen = [case for case in chosen if choice in case] or chosen
            jobs += [job for case in chosen for job in expanded([*swept, *case, *own])]
        return [list(job) for job in dict.fromkeys(tuple(sorted(job, key=key_of)) for job in jobs)]

    def config_for_stored_runs(self, overrides: Sequence[str]) -> Config:
        """The config without the training overrides, which only choose among the runs."""
        return self.composer.config([item for item in overrides if not is_about_training(item)])

    @property
    def _launcher_name(self) -> str:
        return self._shared.hydra.runtime.choices["hydra/launcher"]
