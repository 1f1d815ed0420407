"""From a run's folder to the record that a report takes."""

from dataclasses import replace

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from renobench.report.record import Metrics, Record
from renobench.runs.folder import Run, label_of, training_settings
from renobench.runs.rows import read_rows
from renobench.support.errors import UserError

_METRICS = TypeAdapter(Metrics)


def record_of(run: Run) -> Record:
    """All that a report needs of `run`. A damaged run gets a record too, with the cause."""
    record = Record(folder=run.folder, state="damaged", history=lambda: pd.DataFrame(run.history()))
    try:
        record = replace(
            record,
            label=label_of(run.settings),
            settings=training_settings(run.settings),
            figures=(run.settings.get("experiment") or {}).get("figures", ()),
        )
        status = run.status()
        if metrics := run.metrics():
            rows = read_rows(run.aliasing_file) if run.aliasing_file.exists() else []
            record = replace(
                record,
                label=metrics.get("model", record.label),
                metrics=_METRICS.validate_python(metrics),
                rows=[replace(row, run=str(run.folder)) for row in rows],  # It may have moved.
            )
        elif status["state"] == "finished":
            raise UserError("Its metrics.json is missing. `renobench train resume=DIR` makes it.")
    except ValidationError as error:
        key = error.errors()[0]["loc"][0]
        return replace(record, cause=f"{run.metrics_file} is damaged: its {key} is not valid.")
    except (UserError, OSError) as error:
        return replace(record, cause=str(error))
    cause = status.get("cause", "")
    # An interrupted run can go on, and Slurm may requeue it.
    state = "interrupted" if cause.startswith("interrupted") else status["state"]
    return replace(record, state=state, cause=cause)
