"""Hashes of the user's own code, so that the results of two versions of it are never mixed."""

import ast
import hashlib
import importlib.util
import json
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from renobench.runs.settings import Code, Recipe
from renobench.support.errors import UserError
from renobench.support.options import Option

_TRUSTED = ("renobench", "torch")  # Their versions are recorded instead.
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def code_of(recipe: Recipe) -> Code:
    """For each group with a user's class, a hash of its module and the local ones it imports."""
    options = recipe.model, recipe.data, recipe.optimizer, recipe.scheduler, recipe.loss
    found = {option.group: _hashes(_targets(option)) for option in options}
    return {group: hashes for group, hashes in found.items() if hashes}


def model_hash(code: Code) -> str:
    """One short hash for all the model's modules. It is empty for our own models."""
    return _digest(json.dumps(code["model"], sort_keys=True)) if "model" in code else ""


def require_unedited(before: Code, now: Code, folder: Path) -> None:
    """Refuse to add to the results in `folder` with code that has changed since they began."""
    for group in before.keys() & now.keys():
        # In the order of import, an edited module comes before any that it newly imports.
        for module in (name for name in now[group] if before[group].get(name) != now[group][name]):
            raise UserError(
                f"{_source_of(module)} has been edited since the run in {folder} began, and two "
                "versions must not be mixed. Restore that file, or train in a new folder."
            )


def _targets(option: Option) -> list[str]:
    inner = (target for key in option.parts for target in _targets(option.part(key)))
    return [option.target.replace(":", "."), *option.classes, *inner]


def _hashes(targets: Iterable[str]) -> dict[str, str]:
    waiting = list(targets)
    packages = {name.partition(".")[0] for name in waiting}  # Followed even where installed.
    hashes: dict[str, str] = {}
    for name in waiting:
        for module in _with_parents(name):
            if module in hashes or (path := _source_of(module)) is None:
                continue
            if module.partition(".")[0] in packages or not any(
                map(path.is_relative_to, _INSTALLED)
            ):
                tree = _parsed(path)
                hashes[module] = _digest(ast.unparse(tree))
                package = module if path.stem == "__init__" else module.rpartition(".")[0]
                waiting += _imports(tree, package)
    return hashes


def _with_parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:end]) for end in range(1, len(parts) + 1)]


def _source_of(module: str) -> Path | None:
    """The file of a module that is not trusted, found without importing anything."""
    top, *inner = _with_parents(module)
    if top in _TRUSTED:
        return None
    if top == "__main__":  # A script has a file, and a notebook has none.
        origin = None if inner else getattr(sys.modules[top], "__file__", None)
    else:
        spec = importlib.util.find_spec(top)
        for name in inner:
            places = spec and spec.submodule_search_locations
            spec = PathFinder.find_spec(name.rpartition(".")[2], list(places)) if places else None
        origin = spec.origin if spec else None
    return Path(origin) if origin and origin.endswith(".py") else None


def _parsed(path: Path) -> ast.Module:
    """The code without its comments, docstrings and layout."""
    try:
        tree = ast.parse(path.read_bytes(), path)
    except SyntaxError as error:
        raise UserError(f"Cannot read {path} ({error}). Mend it.") from error
    for node in ast.walk(tree):
        has_doc = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if has_doc and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return tree


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    """All that a module may import, also inside its functions."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package and package.split(".")):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
