"""From a command line's overrides to a checked config, through Hydra."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from renobench.cli.config import Config
from renobench.cli.overrides import key_of, parsed
from renobench.cli.usage import GROUPS
from renobench.cli.user_folder import use_folder
from renobench.runs.settings import RECIPE_GROUPS, with_absolute_paths
from renobench.support.conf import option_names
from renobench.support.errors import UserError
from renobench.support.schema import suggestion
from renobench.support.sections import flattened, parse


class Composer:
    def __init__(self, config_dir: str | None = None, config_name: str = "config") -> None:
        self.folder = None if config_dir is None else Path(config_dir).expanduser().resolve()
        self.config_name = config_name
        # For the `_target_` of a user's own class.
        sys.path += [str(path) for path in (Path.cwd(), self.folder) if path]

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        """Hydra's config, with its own `hydra` section."""
        use_folder(self.folder)
        with (
            self._explained(overrides),
            hydra.initialize_config_module("renobench.conf", "renobench", version_base="1.3"),
        ):
            composed = hydra.compose(self.config_name, list(overrides), return_hydra_config=True)
        HydraConfig.instance().set_config(composed)  # For interpolations such as ${hydra:…}.
        section = composed.get("experiment")
        if isinstance(section, DictConfig) and {"experiment", "hydra", "eval", *RECIPE_GROUPS} & {
            *section
        }:
            raise UserError("An experiment's file must start with the line '# @package _global_'.")
        return composed

    def config(self, overrides: Sequence[str]) -> Config:
        """One job's config, with absolute paths and the name of each chosen option."""
        composed = self.compose(overrides)
        with self._explained(overrides):
            plain: Any = OmegaConf.to_container(_job(composed), resolve=True, throw_on_missing=True)
        for group in plain.keys() & GROUPS:
            if isinstance(plain[group], dict):
                plain[group]["name"] = composed.hydra.runtime.choices.get(group)
        return parse(Config, with_absolute_paths(plain))

    def as_yaml(self, overrides: Sequence[str], part: str, resolve: bool) -> str:
        composed = self.compose(overrides)
        own = OmegaConf.masked_copy(composed, "hydra")
        with self._explained(overrides):
            return OmegaConf.to_yaml(
                {"job": _job(composed), "hydra": own, "all": composed}[part], resolve=resolve
            )

    def options(self, group: str) -> list[str]:
        own = (self.folder / group).glob("*.yaml") if self.folder else ()
        return sorted({*option_names(group), *(path.stem for path in own)})

    def keys(self, overrides: Sequence[str]) -> list[str]:
        """All that can be set, with the options that these `overrides` choose."""
        composed = self.compose([item for item in overrides if key_of(item) in GROUPS])
        plain: Any = OmegaConf.to_container(composed)
        return [*GROUPS, *(key for key in flattened(plain) if "_target_" not in key)]

    @contextmanager
    def _explained(self, overrides: Sequence[str]) -> Iterator[None]:
        """Turn Hydra's errors into short ones."""
        for item in overrides:
            if parsed(item).is_sweep_override():
                raise UserError(
                    f"{item} has several values. Add -m to sweep over them, or write a list in []."
                )
        try:
            yield
        except MissingConfigException as error:
            raise UserError(self._missing(str(error.missing_cfg_file))) from error
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            raise UserError(self._cause(error, overrides)) from error

    def _missing(self, file: str) -> str:
        group, _, name = file.rpartition("/")
        if self.folder and (self.folder / f"{file}.yml").exists():
            return f"Hydra reads only .yaml files. Rename {name}.yml."
        if group == "data" and Path(name).is_file():
            return f"To read a file, write data=file data.path={name}."
        choices = suggestion(name, self.options(group))
        if group == "hydra/launcher":
            return f"The launcher {name!r} is not supported. {choices}"
        return f"Unknown {group or 'config'} {name!r}. {choices}"

    def _cause(self, error: Exception, overrides: Sequence[str]) -> str:
        text = " ".join(str(error).split("full_key:")[0].split())
        if isinstance(error, MissingMandatoryValue):
            return f"{error.full_key} has no value. Add {error.full_key}=VALUE."
        if isinstance(error, UnicodeError):
            return f"A config file is not UTF-8 text ({text}). Save it as UTF-8."
        if isinstance(error, yaml.YAMLError):
            return f"A config file is not valid YAML: {text}"
        unknown = re.match(r"Could not override '([^']+)'", text)
        if unknown and unknown[1] in map(key_of, overrides):
            return self._unknown_key(unknown[1], overrides)
        return f"{text} {str(error.__cause__ or '').partition('\n')[0]}"

    def _unknown_key(self, key: str, overrides: Sequence[str]) -> str:
        if key.startswith("hydra.launcher.") and "hydra/launcher" not in map(key_of, overrides):
            return f"{key} needs a launcher. Add hydra/launcher=slurm or hydra/launcher=local."
        if key.startswith("hydra.sweeper.") and "hydra/sweeper" not in map(key_of, overrides):
            return f"{key} is not a key of this sweeper. To search, add hydra/sweeper=optuna."
        if key.startswith("audit.args."):
            return f"{key} is a new key. Write +{key}=VALUE."
        if key == "data.path":
            return "This data is generated, and has no path. To read a file, add data=file."
        keys = self.keys([item for item in overrides if key_of(item) != key])
        keys = [k for k in keys if k.startswith("hydra.") == key.startswith("hydra.")]
        if same_end := [k for k in keys if "." not in key and k.endswith(f".{key}")]:
            return f"Unknown key {key}. Did you mean {' or '.join(same_end)}?"
        siblings = [k for k in keys if k.rpartition(".")[0] == key.rpartition(".")[0]]
        return f"Unknown key {key}. {suggestion(key, siblings or keys)}"


def _job(composed: DictConfig) -> DictConfig:
    return OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
