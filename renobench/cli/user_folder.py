"""The user's --config-dir, as a source of Hydra's that reads files as people save them."""

import io
import re
from pathlib import Path
from typing import ClassVar

from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf

from renobench.support.conf import CONF
from renobench.support.errors import UserError

# Hydra's own source overlooks this line below a comment, a `---` or a byte order mark.
_PACKAGE = re.compile(r"\A(?:\s*(?:#.*|---.*|%.*)\n)*?\s*#\s*@package\s+(\S+)")


def use_folder(folder: Path | None) -> None:
    """Have Hydra's next initialisation also take configs from this `folder`."""
    if folder is not None:
        _require_no_clash(folder)
    _SearchPath.folder = folder


class _Source(ConfigSource):
    @staticmethod
    def scheme() -> str:
        return "user"

    def load_config(self, config_path: str) -> ConfigResult:
        text = self._file(config_path).read_text("utf-8-sig")
        stream = io.StringIO(text)
        stream.name = str(self._file(config_path))  # for YAML's error messages
        package = _PACKAGE.match(text)
        header = {"package": package[1] if package else None}
        return ConfigResult(self.provider, self.full_path(), OmegaConf.load(stream), header)

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path).is_file()

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        pattern = "*/" if results_filter is ObjectType.GROUP else "*.yaml"
        return sorted(path.stem for path in Path(self.path, config_path).glob(pattern))

    def _file(self, config_path: str) -> Path:
        return Path(self.path, f"{config_path.removesuffix('.yaml')}.yaml")


class _SearchPath(SearchPathPlugin):
    folder: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.folder is not None:
            search_path.append("command-line", f"{_Source.scheme()}://{self.folder}")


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


Plugins.instance().register(_Source)
Plugins.instance().register(_SearchPath)
