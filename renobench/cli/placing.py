"""Which folder each training job gets, and whether there is work left in it."""

from collections.abc import Sequence
from pathlib import Path

from renobench.cli.plan import Plan, job_names
from renobench.data.source import Source, require_unchanged
from renobench.experiment.evaluate import evaluation_of, is_current
from renobench.runs.folder import Run, differences, find_runs, training_settings
from renobench.runs.job import Settings
from renobench.support.errors import UserError
from renobench.support.options import Option


def new_run(plan: Plan, settings: Settings) -> Run:
    run = Run(plan.folder(settings["paths"]["outputs"], settings["model"]["name"]))
    if not run.config_file.exists() and find_runs(run.folder):
        raise UserError(
            f"{run.folder} holds a sweep. Add -m to send it again, or name a new folder."
        )
    return run


def sweep_runs(
    plan: Plan, jobs: Sequence[Sequence[str]], wanted: Sequence[Settings]
) -> tuple[list[Run], Path]:
    """Each job's run, which may be a stored one with its settings, and the sweep's folder."""
    if len(set(map(_fingerprint, wanted))) < len(wanted):
        raise UserError(
            "Two jobs of this sweep would train the same run. Sweep over eval settings with "
            "`renobench eval-resolution -m`, and list each value once."
        )
    first = wanted[0]
    folder = plan.folder(
        first["paths"]["outputs"], first.get("experiment", {}).get("name") or "sweep"
    )
    if Run(folder).config_file.exists():
        raise UserError(
            f"{folder} holds a single run. Continue it with resume=, or name a new folder."
        )
    stored = {_fingerprint(run.settings): run for run in find_runs(folder)}
    seedless = [
        {_fingerprint(settings | {"seed": None}) for settings in group}
        for group in (wanted, [run.settings for run in stored.values()])
    ]
    if stored and not set.intersection(*seedless):  # Nothing in common: it is another sweep.
        nearest = min(stored.values(), key=lambda run: len(differences(run.settings, first)))
        nearest.require_same(nearest.settings, first)
    runs = []
    for settings, name in zip(wanted, job_names(jobs), strict=True):
        if (run := stored.get(_fingerprint(settings))) is None:
            run = Run(folder / name)
            if run.config_file.exists():  # New seeds take the names that their old ones had.
                run.require_same(run.settings, settings | {"seed": run.settings["seed"]})
                run = Run(folder / f"{name}_seed-{settings['seed']}")
        runs.append(run)
    return runs, folder


def _fingerprint(settings: Settings) -> str:
    return repr(sorted(training_settings(settings).items()))


def is_due(run: Run, settings: Settings) -> bool:
    """Whether there is work to do in this folder. Refuses one that belongs to something else."""
    if not run.config_file.exists():
        run.require_unused()
        return True
    run = Run(run.folder)  # Read afresh, now that the caller holds the lock.
    run.require_same(run.settings, settings)
    run.require_free()
    if not (run.status()["state"] == "finished" and run.is_trained()):
        return True
    data, cache = settings["data"], Path(settings["paths"]["data"])
    if identity := Option.parse("data", data).build(Source).identity_now(cache):
        require_unchanged(data.get("path", data["name"]), identity, run.metrics()["data"])
    if settings["command"] != "run":
        return False
    same = run.settings["command"] == "run" and run.settings["tolerance"] == settings["tolerance"]
    same &= evaluation_of(run.settings) == evaluation_of(settings)
    return not (same and is_current(run, settings, run.rows()))
