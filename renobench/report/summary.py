"""A sweep's stored results, grouped over seeds."""

import json
import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from renobench.report.aliasing import (
    grouped,
    largest_eps,
    on_shared_resolutions,
    on_training_grid,
    verdict_of,
)
from renobench.report.record import Record as Stored
from renobench.runs.rows import Row


@dataclass
class Record:
    """All that a report needs of one run. Only a run whose training has ended has results."""

    run: Stored
    state: str
    cause: str = ""
    settings: dict[str, Any] = field(default_factory=dict)  # empty if they cannot be read
    metrics: dict[str, Any] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    own_rows: list[Row] = field(default_factory=list)  # on its own data, and one kind of frame
    shared_rows: list[Row] = field(default_factory=list)  # of those, the ones for the largest ε

    @property
    def other_rows(self) -> list[Row]:
        own = set(self.own_rows)
        return [row for row in self.rows if row not in own]

    @classmethod
    def read(cls, run: Stored, tolerance: float | None = None) -> Record:
        metrics = asdict(run.metrics) if run.metrics else {}
        rows = [replace(row, tolerance=tolerance or row.tolerance) for row in run.rows]
        return cls(run, run.state, run.cause, dict(run.settings), metrics, rows)


MEASURES: dict[str, Callable[[Record], float | None]] = {
    "test_error": lambda record: record.metrics.get("test_error"),
    "train_error": lambda record: record.metrics.get("train_error"),
    "largest_eps": lambda record: largest_eps(record.shared_rows),
    "shift_error": lambda record: on_training_grid(record.own_rows, "shift_error"),
    "parameters": lambda record: record.metrics.get("parameters"),
    "train_seconds": lambda record: record.metrics.get("train_seconds"),
}


@dataclass(frozen=True)
class Spread:
    mean: float | None
    deviation: float | None  # the sample standard deviation, from two runs on
    count: int


@dataclass
class Group:
    """Runs that differ in nothing but their seed."""

    records: list[Record]
    varied: dict[str, Any]  # this group's value of each setting that varies in the sweep
    identity: str | None  # of its data, once a run has finished
    swept: Sequence[str] = ()  # the settings that vary even within one model

    @cached_property
    def finished(self) -> list[Record]:
        """For each seed, its most evaluated finished run: a repeated seed is no new evidence."""
        repeats = grouped(self.trained, lambda record: record.settings["seed"]).values()
        return [max(reversed(same), key=_evidence) for same in repeats]

    @property
    def trained(self) -> list[Record]:
        return [record for record in self.records if record.metrics]

    @cached_property
    def model(self) -> str:
        return (self.finished or self.records)[0].run.label

    @cached_property
    def spreads(self) -> dict[str, Spread]:
        spreads = {}
        for name, measure in MEASURES.items():
            values = [value for value in map(measure, self.finished) if value is not None]
            mean = statistics.fmean(values) if values else None
            deviation = statistics.stdev(values) if len(values) > 1 else None
            spreads[name] = Spread(mean, deviation, len(values))
        return spreads

    @property
    def error_name(self) -> str:
        """The test error, or the training error where there is no test set."""
        has_none = self.finished and not self.spreads["test_error"].count
        return "train_error" if has_none else "test_error"

    @property
    def error(self) -> Spread:
        return self.spreads[self.error_name]

    @property
    def verdict(self) -> str | None:
        """One seed that is not equivalent is enough to say so."""
        verdicts = [verdict_of(record.own_rows) for record in self.finished if record.own_rows]
        rank = {False: 0, None: 1, True: 2}
        return min(verdicts, key=lambda v: rank[v.equivalent]).word if verdicts else None

    def label(self, without: Sequence[str] = ()) -> str:
        """The model and what sets this group apart from others on the same data."""
        keys = [k for k in self.swept if not k.startswith("data") and k not in without]
        return ", ".join([self.model, *self._assignments(keys)])

    def data(self, without: Sequence[str] = ()) -> str:
        """The data set, with what sets it apart from others of its name."""
        keys = [k for k in self.varied if k.startswith("data.") and k not in without]
        settings = self.records[0].settings
        name = (
            Path(settings["data.path"]).stem if "data.path" in settings else settings["data.name"]
        )
        return ", ".join([name, *self._assignments(keys)])

    def _assignments(self, keys: Sequence[str]) -> list[str]:
        values = {key: self.varied[key] for key in keys if self.varied[key] is not None}
        return [f"{key.split('.', 1)[-1]}={value}" for key, value in values.items()]


def varied_keys(records: Sequence[Record]) -> list[str]:
    """The settings that differ, but for the seed and those that follow from a choice of option.

    An option itself appears under its group's name, except those that `label_of` shows.
    """
    keys = []
    for key in dict.fromkeys(key for record in records for key in record.settings):
        option = "" if key.endswith(".name") else f"{key.partition('.')[0]}.name"
        seen = {(r.settings.get(option), repr(r.settings.get(key))) for r in records}
        is_other_cure = option == "cure.name" and len(_strengths(records, key)) > 1
        if is_other_cure or len(seen) > len({name for name, _ in seen}):
            keys.append(key)
    hidden = ("seed", "model.name", "data.name", "cure.name", "cure.wrap")
    return [key.removesuffix(".name") for key in keys if key not in hidden]


def _strengths(records: Sequence[Record], key: str) -> set[str]:
    """A label says that there is a cure, but not how strong it is."""
    return {repr(record.settings[key]) for record in records if record.settings.get(key)}


def groups_of(records: Sequence[Record]) -> list[Group]:
    """The groups, in the order of their data, their model and their settings."""
    records = [record for record in records if record.settings]
    keys, groups = varied_keys(records), []
    for same in grouped(records, _without_seed).values():
        settings = same[0].settings
        varied = {key: settings.get(key, settings.get(f"{key}.name")) for key in keys}
        # A file may have changed between two runs with the same settings.
        first = next((r.metrics["data"] for r in same if "data" in r.metrics), None)
        for identity in dict.fromkeys(r.metrics.get("data", first) for r in same):
            own = [r for r in same if r.metrics.get("data", first) == identity]
            groups.append(Group(own, varied, identity))
    rivals = grouped(groups, lambda g: (g.model, g.records[0].settings["data.name"])).values()
    swept = [k for k in keys if any(len({repr(g.varied[k]) for g in same}) > 1 for same in rivals)]
    for group in groups:
        group.swept = swept
    for on_one_set in grouped(groups, lambda group: group.identity).values():
        _choose_rows(on_one_set)
    return sorted(groups, key=_order)


def _choose_rows(rivals: Sequence[Group]) -> None:
    """Pick the frames on which groups are compared: those that all have, if any of them spans."""
    trained, data = [record for group in rivals for record in group.trained], rivals[0].identity
    kinds = [row.frame for record in trained for row in record.rows if row.data == data]
    for record in trained if kinds else ():
        kind = record.metrics["frame"] if record.metrics["frame"] in kinds else kinds[0]
        record.own_rows = [row for row in record.rows if (row.data, row.frame) == (data, kind)]
    counted = (record for group in rivals for record in group.finished)
    shared = on_shared_resolutions([row for record in counted for row in record.own_rows])
    sizes = {row.resolution for row in shared} if largest_eps(shared) is not None else None
    for record in trained:
        record.shared_rows = [r for r in record.own_rows if not sizes or r.resolution in sizes]


def _evidence(record: Record) -> tuple[int, int]:
    own = record.metrics["data"], record.metrics["frame"]
    return sum((row.data, row.frame) == own for row in record.rows), len(record.rows)


def _without_seed(record: Record) -> str:
    return json.dumps(record.settings | {"seed": None}, sort_keys=True, default=str)


def _order(group: Group) -> tuple[Any, ...]:
    values = [
        (0, v, "") if isinstance(v, int | float) else (1, 0, str(v)) for v in group.varied.values()
    ]
    return group.records[0].settings["data.name"], group.model, values
