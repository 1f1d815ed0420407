"""A user's class may be edited after its run. The results of two versions must not be mixed."""

import math
from datetime import datetime

import torch
from torch import nn

from renobench.data.source import Dataset
from renobench.measures.errors import errors
from renobench.measures.evaluation import measure
from renobench.measures.scale import ErrorScale
from renobench.runs.folder import Run
from renobench.support import storage
from renobench.support.errors import UserError
from renobench.support.terminal import say, shown_path
from renobench.training.normalised import normalised_in


def may_be_edited(model: nn.Module) -> bool:
    return not type(normalised_in(model).network).__module__.startswith("renobench.")


def require_same_error(model: nn.Module, dataset: Dataset, run: Run) -> None:
    """Otherwise one version's ε would stand beside another's error."""
    split = dataset.held_out
    stored = run.metrics()["train_error" if dataset.test is None else "test_error"]
    error = errors(model, split, ErrorScale.of(dataset.train)).error
    # Where two passes differ, the model is random.
    if _differ(error, stored) and error == errors(model, split, ErrorScale.of(dataset.train)).error:
        raise UserError(
            f"The model's error was {stored:.3g} after training and is {error:.3g} now. Its "
            "code has changed, or it has random tensors outside its state_dict(). Restore the "
            "code, or make those persistent buffers, and train a new run if need be."
        )


def retire_other_rows(model: nn.Module, dataset: Dataset, run: Run) -> None:
    """Set the run's rows aside if an edit has changed the model on other grids since."""
    now, rows = _probe(model, dataset), run.aliasing_file
    with run.rows_lock():
        before = storage.read_json(run.probe_file, "eps")["eps"] if run.probe_file.exists() else now
        if (
            rows.exists()
            and any(map(_differ, now, before, strict=True))
            and now == _probe(model, dataset)
        ):
            aside = rows.rename(rows.with_stem(f"aliasing_until_{datetime.now():%F_%H-%M-%S}"))
            say(f"The model has changed on other grids. Its earlier rows: {shown_path(aside)}")
        storage.write_json(run.probe_file, {"eps": now})


def _probe(model: nn.Module, dataset: Dataset) -> list[float | None]:
    """ε of two samples. It repeats unless the model draws random numbers outside torch."""
    frame, n = dataset.train.frame, dataset.train.frame.resolution
    others = [frame.at(size) for size in (max(n // 2, 2), n + 1, n + 2, 2 * n)]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return [m.eps_l2 for m in measure(model, dataset.train.input[:2], frame, others, extras=())]


def _differ(a: float | None, b: float | None) -> bool:
    if a is None or b is None:
        return a != b
    return not math.isclose(a, b, rel_tol=0.01, abs_tol=1e-5)
