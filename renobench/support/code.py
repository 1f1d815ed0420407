"""Hashes of a user's modules, which ignore comments, docstrings and layout."""

import ast
import hashlib
import importlib.util
import symtable
import sys
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path

from renobench.support.errors import UserError

_TRUSTED = ("renobench", "torch")  # Their versions are recorded instead.


def module_hashes(targets: Iterable[str]) -> dict[str, str]:
    """A hash of each module of these import paths, and of each local one that they import."""
    waiting = list(targets)
    packages = {name.partition(".")[0] for name in waiting}  # Followed even where installed.
    hashes: dict[str, str] = {}
    seen = set()
    for name in waiting:
        for module in (module for module in _with_parents(name) if module not in seen):
            seen.add(module)
            top = module.partition(".")[0]
            if (top in packages or _is_local(top)) and (path := source_of(module)):
                hashes[module], imports = _read(module, path, path.read_bytes())
                waiting += imports
    return hashes


@lru_cache(maxsize=1024)  # Each run of a sweep asks for the same files.
def _read(module: str, path: Path, source: bytes) -> tuple[str, tuple[str, ...]]:
    """A module's hash, and all that it may import."""
    tree = _parsed(path, source)
    if module == "__main__":
        tree.body = _definitions(tree.body)
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    return digest(ast.unparse(tree)), tuple(_imports(tree, package))


def _is_local(package: str) -> bool:
    """Whether it is neither Python's own nor installed, be that in a folder on PYTHONPATH."""
    if (
        package in (*sys.stdlib_module_names, "__main__")
        or (spec := importlib.util.find_spec(package)) is None
    ):
        return False
    place = Path(next(iter(spec.submodule_search_locations or []), spec.origin or "."))
    return not any(place.parent.glob("*.dist-info"))


def _with_parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:end]) for end in range(1, len(parts) + 1)]


def source_of(module: str) -> Path | None:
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


def _parsed(path: Path, source: bytes) -> ast.Module:
    """The code without its comments, docstrings and layout."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Importing it has shown them.
            tree = ast.parse(source, path)
    except SyntaxError as error:
        raise UserError(f"Cannot read {path} ({error}). Mend it.") from error
    for node in ast.walk(tree):
        has_doc = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if has_doc and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return tree


def _definitions(script: list[ast.stmt]) -> list[ast.stmt]:
    """A script's classes and functions, with what they name. The rest only uses the model."""
    defined = [node for node in script if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    table = symtable.symtable("\n".join(map(ast.unparse, defined)), "script", "exec")
    named = set(_global_names(table))

    def binds_one(node: ast.stmt) -> bool:
        if isinstance(node, ast.Import | ast.ImportFrom):
            return any((a.asname or a.name.partition(".")[0]) in {*named, "*"} for a in node.names)
        bound = (n for n in ast.walk(node) if isinstance(getattr(n, "ctx", None), ast.Store))
        return any(getattr(name, "id", None) in named for name in bound)

    return [node for node in script if node in defined or binds_one(node)]


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global())
    for inner in table.get_children():
        yield from _global_names(inner)


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    """All that a module may import, also inside its functions."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package and package.split(".")):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def digest(text: str) -> str:
    """A short hash."""
    return hashlib.sha256(text.encode()).hexdigest()[:10]
