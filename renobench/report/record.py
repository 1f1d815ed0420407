"""What a report needs to know of a run. It reads no run's folder itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from renobench.runs.metrics import Metrics
from renobench.runs.rows import Row
from renobench.support.options import Value


@dataclass(frozen=True, kw_only=True)
class Record:
    """One run, in any state.

    Attributes:
        state: "pending", "running", "finished", "interrupted", "failed" or "damaged".
        cause: Why a run has failed or is damaged.
        label: The model's name, with any cure.
        settings: Those that decide the trained weights, under dotted keys, with each group's option
            as `model.name` and so on. Empty if they cannot be read.
        figures: The further figures that the run's experiment asks for.
        metrics: None until training has ended.
        rows: The run's evaluations, each with the tolerance that it stored.
        history: Reads a table with a row per epoch: `epoch`, `train_loss` and, with a test set,
            `test_error` and perhaps `test_error_varying`. It may raise a `UserError`.
    """

    folder: Path
    state: str
    cause: str = ""
    label: str = ""
    settings: Mapping[str, Value] = field(default_factory=dict)
    figures: Sequence[str] = ()
    metrics: Metrics | None = None
    rows: Sequence[Row] = ()
    history: Callable[[], pd.DataFrame] = pd.DataFrame
