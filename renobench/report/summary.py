"""A sweep's results as DataFrames: a line for each run, and one for each group of seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from renobench.report.evaluations import (
    COMPARABLE,
    WORST,
    evaluations,
    is_shared,
    per_run,
    with_code,
    with_one_tolerance,
    without_older_units,
)
from renobench.report.offsets import error_columns
from renobench.report.record import Record
from renobench.report.resolutions import by_resolution
from renobench.report.settings import all_but_seed, data_name, in_order, named, varied_settings
from renobench.runs.metrics import Metrics

# Each of these gets its mean and deviation over seeds, and a place in the CSV files.
_FROM_TRAINING = [
    f"{split}_error{form}" for split in ("test", "val", "train") for form in ("", "_varying")
]
_FROM_TRAINING += ["test_error_se", "test_error_varying_se", "test_samples", "constant_error"]
_FROM_EVALUATION = ["shift_error", "shift_error_varying", *WORST.values()]
_COSTS = ["best_epoch", "parameters", "train_seconds"]
_BY_CHANNEL = ["test_error", "test_error_varying", "train_error", "train_error_varying"]

_WORST_FIRST = pd.CategoricalDtype(["not equivalent", "no verdict", "equivalent"], ordered=True)


@dataclass(frozen=True)
class Summary:
    """The runs whose settings can be read, grouped over seeds.

    Attributes:
        runs: By folder, each run's `record`, `group`, `model`, `data` (its identity), `table` (its
            title), `seed`, varied settings and measures, and whether it is `counted` in the means.
        rows: The `evaluations`. The `own` ones give their run's measures, and of those the
            `compared` ones give its largest ε.
        groups: What a group's runs share, with its `label`, `verdict` and the measures' means.
            `eps` is the ε to show: the mean of `largest_eps`, unless that `misses_fault`.
        deviation: The measures' sample standard deviations, by group.
        count: How many seeds each mean is over.
        varied: The settings that differ between runs.
        swept: Those that differ even within one model.
    """

    runs: pd.DataFrame
    rows: pd.DataFrame
    groups: pd.DataFrame
    deviation: pd.DataFrame
    count: pd.DataFrame
    varied: list[str]
    swept: list[str]

    def counted(self, groups: pd.DataFrame) -> pd.DataFrame:
        """The runs that the means of these `groups` are over."""
        return self.runs[self.runs.counted & self.runs.group.isin(groups.index)]

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The counted runs' evaluations, with their `group`, its `label` and its `seeds`."""
        rows = self.rows.join(self.counted(self.groups).group, on="run", how="inner")
        rows = rows.assign(seeds=rows.group.map(self.groups.finished))
        labels = rows.group.map(self.groups.label).astype(str)
        # Groups that were trained on different data may be tested on the same.
        is_ambiguous = rows.groupby([labels, "data"]).group.transform("nunique") > 1
        trained_on = rows.group.map(self.groups.data).astype(str)
        labels = labels.mask(is_ambiguous, labels + " (" + trained_on + ")")
        labels = labels.mask(rows.edited, with_code(labels, rows.code, always=True))
        return rows.assign(label=labels).sort_values(["group", "resolution"], kind="stable")

    @cached_property
    def resolutions(self) -> pd.DataFrame:
        """The `curves`' errors, averaged over seeds `by_resolution`."""
        return by_resolution(self.curves)


def summarise(records: Sequence[Record], tolerance: float | None = None) -> Summary:
    """Group `records`, which all have settings. A `tolerance` replaces those that they stored."""
    settings = varied_settings([record.settings for record in records])
    varied = list(settings)
    runs = pd.DataFrame(map(_line_of, records)).join(settings).set_index("run")
    channels = [name for name in runs if "_channel_" in name and name not in varied]
    runs = runs.astype(dict.fromkeys([*_FROM_TRAINING, *_COSTS, "target_aliasing"], float))
    runs = _with_groups(runs, varied)
    rows = _rows_of(records, runs, tolerance)
    runs["counted"] = _is_counted(runs, rows)
    rows["compared"] = _is_compared(rows, runs.counted)
    runs = _with_evaluations(runs, rows)

    measures = [*_FROM_TRAINING, *channels, "largest_eps", *_FROM_EVALUATION, *_COSTS]
    seeds = runs[runs.counted].groupby("group")
    groups = runs.drop_duplicates("group").set_index("group").sort_index()
    groups = groups[["model", "data", "code", "data_name", "table", "raw_units", *varied]]
    rivals = groups.groupby(["model", "data_name"])
    swept = [key for key in varied if rivals[key].nunique(dropna=False).max() > 1]
    groups = groups.join(seeds[measures].mean()).assign(
        label=named(groups, "model", [key for key in swept if not key.startswith("data.")]),
        seeds=runs.groupby("group").seed.nunique(),
        finished=runs.groupby("group").counted.sum(),
        verdict=seeds.verdict.min(),
        tolerance=seeds.tolerance.min(),
        worst_eps=seeds.worst_eps.max(),
    )
    # The mean over seeds on the compared grids may miss the fault that decides the verdict.
    exceeds = groups.largest_eps > groups.tolerance
    groups["misses_fault"] = (groups.verdict == "not equivalent") & ~exceeds
    groups["eps"] = groups.largest_eps.mask(groups.misses_fault, groups.worst_eps)
    deviation = seeds[measures].std().reindex(groups.index)
    count = seeds[measures].count().reindex(groups.index, fill_value=0)
    return Summary(runs, rows, groups, deviation, count, varied, swept)


def errors_of(groups: pd.DataFrame) -> list[str]:
    """The `error_columns` of the test error, or of the training error without a test set."""
    has_no_test_set = groups.train_error.count() and not groups.test_error.count()
    return error_columns(groups, "train_error" if has_no_test_set else "test_error")


def _line_of(record: Record) -> dict[str, object]:
    metrics = record.metrics or Metrics(data="", frame="")
    line = {
        "run": str(record.folder),
        "record": record,
        "trained": record.metrics is not None,
        "model": record.label,
        "data_name": data_name(record.settings),
        "seed": record.settings["seed"],
        "settings": all_but_seed(record.settings),
        "channels": len(metrics.train_error_by_channel or metrics.test_error_by_channel or ()),
    }
    for name in ("data", "frame", "code", "target_aliasing", *_FROM_TRAINING, *_COSTS):
        line[name] = getattr(metrics, name)
    for name in _BY_CHANNEL:
        if len(errors := getattr(metrics, f"{name}_by_channel") or ()) > 1:
            line |= {f"{name}_channel_{index}": error for index, error in enumerate(errors)}
    return line


def _with_groups(runs: pd.DataFrame, varied: list[str]) -> pd.DataFrame:
    """Number the groups in order. Equal settings are not enough: files and code may change."""
    most_channels = runs.groupby("data").channels.transform("max")
    runs = runs.assign(raw_units=(runs.channels == 0) & (most_channels > 1))
    # A run with no results yet waits in the group of the first that has some.
    results = ["model", "data", "code", "raw_units"]
    first = runs.sort_values("trained", ascending=False, kind="stable").groupby("settings")
    runs[results] = runs[results].where(runs.trained, first[results].transform("first"))
    runs["model"] = with_code(runs.model, runs.code)
    runs["model"] = runs.model.mask(runs.raw_units, runs.model + " (raw units)")
    runs["table"] = named(runs, "data_name", [key for key in varied if key.startswith("data.")])
    ordered = runs.sort_values(["data_name", "model", *varied], key=in_order, kind="stable")
    return runs.assign(group=ordered.groupby(["settings", *results], sort=False).ngroup())


def _rows_of(
    records: Sequence[Record], runs: pd.DataFrame, tolerance: float | None
) -> pd.DataFrame:
    """All evaluations. A run's own are on its data, with its code, and on one kind of frame."""
    rows = evaluations(
        (
            replace(row, run=str(record.folder), tolerance=tolerance or row.tolerance)
            for record in records
            for row in record.rows
        ),
        records,
    )
    of_run = runs.loc[rows.run].set_index(rows.index)
    rows["raw_units"] &= ~rows.data.isin(runs.data[runs.channels == 1])
    rows["on_training_kind"] = rows.frame == of_run.frame
    eligible = rows[(rows.data == of_run.data) & ~rows.edited]
    preferred = eligible.sort_values("on_training_kind", ascending=False, kind="stable")
    kind = preferred.groupby("data").frame.transform("first").reindex(rows.index)
    rows["own"], rows["table"] = rows.frame == kind, of_run.table
    own, others = rows[rows.own], rows[~rows.own]
    tables = with_one_tolerance(own, ["table"]), with_one_tolerance(others, COMPARABLE)
    return pd.concat(tables).sort_index()


def _is_counted(runs: pd.DataFrame, rows: pd.DataFrame) -> pd.Series:
    """A repeated seed is no new evidence, so only its most evaluated run counts."""
    evidence = rows.groupby("run").own.agg(["sum", "size"]).reindex(runs.index, fill_value=0)
    ranked = runs.join(evidence).sort_values(["trained", "sum", "size"], kind="stable")
    return runs.trained & ~ranked.duplicated(["group", "seed"], keep="last").loc[runs.index]


def _is_compared(rows: pd.DataFrame, counted: pd.Series) -> pd.Series:
    """The runs on one data set are compared at the resolutions that all have, if any spans."""
    compared = rows.own.copy()
    for data, rivals in rows[rows.own & rows.run.isin(counted.index[counted])].groupby("data"):
        shared = rivals[is_shared(rivals)]
        if shared.eps_varying[shared.judged].count():
            compared &= (rows.data != data) | rows.resolution.isin(shared.resolution)
    return compared


def _with_evaluations(runs: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    lines = per_run(rows[rows.own]).set_index("run").reindex(runs.index)
    lines = without_older_units(lines, _FROM_EVALUATION, runs.group)
    runs = _with_remeasured_errors(runs, rows)
    return runs.join(lines[[*_FROM_EVALUATION, "tolerance", "remarks"]]).assign(
        largest_eps=rows[rows.compared & rows.judged].groupby("run").eps_varying.max(),
        worst_eps=lines.largest_eps,
        verdict=lines.verdict.astype(_WORST_FIRST),
    )


def _with_remeasured_errors(runs: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """A test error of 0.4.0 gives way to a newer evaluation's, once all of a group have one.

    Its measure went wrong on several channels, and on a target of zero.
    """
    errors = ["test_error", "test_error_varying"]
    newer = rows[rows.own & rows.is_training_frame].groupby("run")[errors].first()
    found = runs[errors].mask(runs.test_error_varying.isna(), newer.reindex(runs.index), axis=0)
    is_whole = (
        (found.test_error_varying.notna() | ~runs.counted).groupby(runs.group).transform("all")
    )
    is_taken = is_whole & found.test_error_varying.notna()
    return runs.assign(**{name: runs[name].mask(is_taken, found[name]) for name in errors})
