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
from renobench.options import fill
from renobench.storage import make_folder


@dataclass(frozen=True)
class Plan:
    composer: Composer
    config: DictConfig  # What all jobs share, with the launcher.
    words: list[str]  # As the user gave them.
    multirun: bool

    @classmethod
    def of(cls, composer: Composer, words: Sequence[str], multirun: bool) -> "Plan":
        words = with_quoted_paths(words, multirun)
        # Keys inside a group may belong to an option that only some of the jobs choose.
        shared = [w for w in words if not (is_training_word(w) and "." in key_of(w))]
        return cls(composer, composer.compose(shared, sweeping=True), words, multirun)

    @property
    def is_launched(self) -> bool:
        return self.config.hydra.runtime.choices["hydra/launcher"] != "basic"

    @property
    def is_sweep(self) -> bool:
        in_config = self.config.hydra.mode == RunMode.MULTIRUN or "experiment" in self.config
        return self.multirun or self.is_launched or in_config

    def jobs(self) -> list[list[str]]:
        """The words of each job. The user's words win over an experiment's, or pick its cases."""
        if not self.is_sweep:
            return [self.words]
        shared = [
            f"{key}={values}" for key, values in (self.config.hydra.sweeper.params or {}).items()
        ]
        section: Any = (
            OmegaConf.to_object(self.config.experiment) if "experiment" in self.config else {}
        )
        cases = [shlex.split(case) for case in fill(Experiment, section, "experiment").cases] or [
            []
        ]
        jobs = []
        for own in expanded(self.words):
            # Naming a model that has a case of its own runs that case alone.
            models = {word for word in own if key_of(word) == "model"}
            for case in [case for case in cases if models & set(case)] or cases:
                jobs += expanded([*shared, *case, *own])
        return [list(job) for job in dict.fromkeys(tuple(sorted(job, key=key_of)) for job in jobs)]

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
    """A folder name for each job, from the words in which the jobs differ.

    A job keeps its name when the sweep is sent again with more values.
    """
    common = set.intersection(*map(set, jobs))
    names = []
    for job in jobs:
        own = sorted(
            (word for word in job if word not in common), key=lambda w: key_of(w) != "model"
        )
        parts = (word.removeprefix("model=").split("=", 1) for word in own)
        names.append(
            _safe("_".join("-".join([*(k.split(".")[-1] for k in p[:-1]), p[-1]]) for p in parts))
        )
    counts = Counter(name.lower() for name in names)
    return [
        name
        if name and counts[name.lower()] == 1 and name != "report"
        else f"{name}_{i}".lstrip("_")
        for i, name in enumerate(names)
    ]


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name.replace("'", ""))[-100:].strip("-.")
