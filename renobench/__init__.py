"""Find out whether a neural operator depends on its grid, in which layer, and how to cure it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from renobench import data, frames, models, testing
    from renobench.diagnostics.audit import audit
    from renobench.experiment.loading import load_model
    from renobench.experiment.run import Run, train
    from renobench.experiment.search.python import search
    from renobench.frames import resample
    from renobench.measures.wrapper import wrap
    from renobench.support.devices import tune_process

__version__ = "0.5.0"
__all__ = [
    "Run",
    "audit",
    "data",
    "frames",
    "load_model",
    "models",
    "resample",
    "search",
    "testing",
    "train",
    "tune_process",
    "wrap",
]

_HOMES = {
    "audit": "renobench.diagnostics.audit",
    "load_model": "renobench.experiment.loading",
    "Run": "renobench.experiment.run",
    "train": "renobench.experiment.run",
    "search": "renobench.experiment.search.python",
    "tune_process": "renobench.support.devices",
    "resample": "renobench.frames",
    "wrap": "renobench.measures.wrapper",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` and reports start without torch."""
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
