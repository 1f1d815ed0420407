"""What a command line asks for: its jobs, their folders, and who launches them."""

import re
import secrets
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from renobench.cli.compose import Composer, Experiment
from renobench.cli.overrides import expanded, is_training_word, key_of, with_quoted_paths
from renobench.cli.usage import GROUPS
from renobench.runs.folder import TRAINING_KEYS
from renobench.runs.job import Settings
from renobench.support.errors import UserError
from renobench.support.schema import fill
from renobench.support.storage import make_folder


@dataclass(frozen=True)
class Plan:
    composer: Composer
    config: DictConfig  # What all jobs share, with the launcher.
    words: list[str]  # As the user gave them.
    multirun: bool

    @classmethod
    def of(
        cls, composer: Composer, words: Sequence[str], multirun: bool, stored: bool = False
    ) -> Plan:
        """With `stored`, the training words describe stored runs, and so are not composed."""
        words = with_quoted_paths(words, multirun)
        # Keys inside a group may belong to an option that only some of the jobs choose.
        shared = [w for w in words if not (is_training_word(w) and (stored or "." in key_of(w)))]
        return cls(composer, composer.compose(shared, sweeping=True), words, multirun)

    @property
    def is_sweep(self) -> bool:
        in_config = self.config.hydra.mode == RunMode.MULTIRUN or "experiment" in self.config
        is_launched = self.config.hydra.runtime.choices["hydra/launcher"] != "basic"
        return self.multirun or is_launched or in_config

    def jobs(self) -> list[list[str]]:
        """The words of each job. The user's words win over an experiment's, or pick its cases."""
        if not self.is_sweep:
            return [self.words]
        params = self.config.hydra.sweeper.params or {}
        shared = [f"{key}={values}" for key, values in params.items()]
        section: Any = OmegaConf.to_object(self.config.get("experiment", OmegaConf.create()))
        if {"experiment", "hydra", "eval", *TRAINING_KEYS} & {*section}:
            raise UserError("An experiment's file must start with the line '# @package _global_'.")
        lines = fill(Experiment, section, "experiment").cases or [""]
        cases = [case for line in lines for case in expanded(shlex.split(line))]
        jobs = []
        for own in expanded(self.words):
            chosen = cases
            for word in (word for word in own if key_of(word) in GROUPS):
                chosen = [case for case in chosen if word in case] or chosen
            jobs += [job for case in chosen for job in expanded([*shared, *case, *own])]
        return [list(job) for job in dict.fromkeys(tuple(sorted(job, key=key_of)) for job in jobs)]

    def about_stored_runs(self, words: Sequence[str]) -> tuple[Settings, list[str]]:
        """The settings of `words`, and their training words, which only describe stored runs."""
        own = [word for word in words if not is_training_word(word)]
        return self.composer.settings(own), list(filter(is_training_word, words))

    def named_folder(self) -> Path | None:
        chosen = self.config.hydra.sweep.dir or self.config.hydra.run.dir
        return Path(chosen).expanduser().resolve() if chosen else None

    def folder(self, outputs: str, name: str) -> Path:
        """The folder that the user named, or else a new one that no other command can have."""
        if chosen := self.named_folder():
            return make_folder(chosen)
        stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
        folder = make_folder(Path(outputs)) / f"{stamp}_{_safe(name)}_{secrets.token_hex(3)}"
        folder.mkdir()
        return folder


def job_names(jobs: Sequence[Sequence[str]]) -> list[str]:
    """A folder name for each job, from the words in which the jobs differ."""
    common = set.intersection(*map(set, jobs))
    names = [name_of([word for word in job if word not in common]) for job in jobs]
    counts = Counter(["", "report", *map(str.lower, names)])
    return [
        name if counts[name.lower()] == 1 else f"{name}_{number}".lstrip("_")
        for number, name in enumerate(names)
    ]


def name_of(words: Sequence[str]) -> str:
    """Such as fno_lr-0.1, for model=fno and optimizer.lr=0.1."""
    parts = []
    for word in sorted(words, key=lambda word: key_of(word) != "model"):
        key, value = key_of(word), word.partition("=")[2]
        parts.append(value if key == "model" else f"{key.rpartition('.')[2]}-{value}")
    return _safe("_".join(parts))


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", re.sub("['+]", "", name))[-100:].strip("-.")
