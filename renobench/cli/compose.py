"""From command-line words to plain, checked settings, through Hydra."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast

import yaml
from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from renobench.cli.overrides import key_of, parsed, with_absolute_path
from renobench.cli.usage import CONF, GROUPS
from renobench.runs.folder import flattened
from renobench.runs.job import Settings
from renobench.support.errors import UserError
from renobench.support.schema import Natural, Positive, checked, fill, suggestion

Section = dict[str, Any]


@dataclass(frozen=True)
class _Top:
    """The schema of the top level. Each group's section is checked against its own class."""

    seed: Natural
    device: str
    paths: Section
    runs: str | None
    resume: str | None
    tolerance: Positive | None
    module: str | None
    weights: str | None
    audit: Section
    model: Section
    data: Section
    trainer: Section
    optimizer: Section
    scheduler: Section
    loss: Section
    cure: Section
    eval: Section
    experiment: Section | None = None


@dataclass(frozen=True)
class _Paths:
    data: str
    outputs: str


@dataclass(frozen=True)
class Experiment:
    cases: tuple[str, ...] = ()  # Each is a line of overrides. The sweep runs over every case.
    figures: tuple[Literal["figure4", "weights"], ...] = ()  # Further figures for its report.


class Composer:
    def __init__(self, config_dir: str | None = None, config_name: str = "config") -> None:
        self.config_name = config_name
        self.import_paths = [str(Path.cwd())]
        version.setbase("1.3")
        search_path = create_config_search_path("pkg://renobench.conf")
        if config_dir is not None:
            folder = Path(config_dir).expanduser().resolve()
            _require_no_clash(folder)
            search_path.prepend("command-line", f"file://{folder}", SearchPathQuery("schema"))
            self.import_paths.append(str(folder))
        GlobalHydra.instance().clear()
        self.hydra = Hydra.create_main_hydra2("renobench", search_path)
        sys.path.extend(self.import_paths)  # For the `_target_` of a user's own class.

    def compose(self, words: Sequence[str], sweeping: bool = False) -> DictConfig:
        """Hydra's config. When `sweeping`, the words with several values are left out."""
        if sweeping:
            words = [word for word in words if not parsed(word).is_sweep_override()]
        with self._explained(words):
            config = self.hydra.compose_config(self.config_name, list(words), RunMode.RUN)
        HydraConfig.instance().set_config(config)
        OmegaConf.set_readonly(config.hydra, False)
        return config

    def settings(self, words: Sequence[str]) -> Settings:
        """Plain settings, with absolute paths and the name of each chosen option."""
        config = self.compose(words)
        with self._explained(words):
            job = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
            plain = OmegaConf.to_container(job, resolve=True, throw_on_missing=True)
        settings = checked(_Top, cast(Settings, plain), "")
        settings["paths"] = vars(fill(_Paths, settings["paths"], "paths"))
        for group in GROUPS:
            if group in settings:
                name = config.hydra.runtime.choices.get(group)
                settings[group] = {"name": name} | settings[group] | {"name": name}
        return with_absolute_path("", settings)

    def show(self, words: Sequence[str], part: str | None, resolve: bool) -> None:
        with self._explained(words):
            if part is None:
                self.hydra.show_info("defaults", self.config_name, list(words))
            else:
                self.hydra.show_cfg(self.config_name, list(words), part, None, resolve)

    @contextmanager
    def _explained(self, words: Sequence[str]) -> Iterator[None]:
        """Turn Hydra's errors into short ones."""
        for word in words:
            if parsed(word).is_sweep_override():
                raise UserError(
                    f"{word} has several values. Add -m to sweep over them, or write a list in []."
                )
        try:
            yield
        except MissingConfigException as error:
            group, _, name = str(error.missing_cfg_file).rpartition("/")
            known = self.hydra.config_loader.get_group_options(group)
            if any(Path(path, group, f"{name}.yml").exists() for path in self.import_paths):
                raise UserError(f"Hydra reads only .yaml files. Rename {name}.yml.") from error
            if group == "data" and Path(name).is_file():
                raise UserError(f"To read a file, write data=file data.path={name}.") from error
            raise UserError(
                f"Unknown {group or 'config'} {name!r}. {suggestion(name, known)}"
            ) from error
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            raise UserError(self._cause(error, words)) from error

    def _cause(self, error: Exception, words: Sequence[str]) -> str:
        text = " ".join(str(error).split("full_key:")[0].split())
        if isinstance(error, MissingMandatoryValue):
            return f"{error.full_key} has no value. Add {error.full_key}=VALUE."
        if isinstance(error, UnicodeError):
            return f"A config file is not UTF-8 text ({text}). Save it as UTF-8."
        if isinstance(error, yaml.YAMLError):
            return f"A config file is not valid YAML: {text}"
        unknown = re.match(r"Could not override '([^']+)'", text)
        if not unknown or not any(key_of(word) == unknown[1] for word in words):
            return f"{text} {str(error.__cause__ or '').partition(chr(10))[0]}"
        key = unknown[1]
        if key.startswith("hydra.launcher.") and "hydra/launcher" not in map(key_of, words):
            return f"{key} needs a launcher. Add hydra/launcher=slurm or hydra/launcher=local."
        options = self.compose(
            [word for word in words if key_of(word) in GROUPS and key_of(word) != key]
        )
        keys = [*GROUPS, *flattened(cast(Settings, OmegaConf.to_container(options)))]
        keys = [
            k
            for k in keys
            if "_target_" not in k and k.startswith("hydra.") == key.startswith("hydra.")
        ]
        same_end = [k for k in keys if k.endswith(f".{key.rpartition('.')[2]}")]
        siblings = [k for k in keys if k.rpartition(".")[0] == key.rpartition(".")[0]]
        if key == "data.path":
            return "This data is generated, and has no path. To read a file, add data=file."
        if same_end and "." not in key:
            return f"Unknown key {key}. Did you mean {' or '.join(same_end)}?"
        return f"Unknown key {key}. {suggestion(key, siblings or keys)}"


def _require_no_clash(folder: Path) -> None:
    """Hydra would silently prefer the packaged file to the user's."""
    if not folder.is_dir():
        raise UserError(f"--config-dir names {folder}, which is not a folder.")
    for packaged in CONF.rglob("*.yaml"):
        own = folder / packaged.relative_to(CONF)
        if own.exists() and not own.samefile(packaged):
            raise UserError(
                f"{own} clashes with renobench's own {packaged.relative_to(CONF)}. Rename it."
            )
