"""`train` and `run`: check every job, freeze its settings in its folder, launch, and report."""

import shlex
from pathlib import Path

from filelock import FileLock

from renobench.cli.launch import launch, launcher_kind
from renobench.cli.main import FAILED
from renobench.cli.overrides import is_training_word, key_of, mismatches
from renobench.cli.plan import Plan, job_names
from renobench.devices import choose_device, require_known
from renobench.errors import Interrupted, UserError
from renobench.jobs import Settings
from renobench.report.aliasing import verdict_tables
from renobench.report.sweep import write_report
from renobench.runs import TRAINING_KEYS, Run, differences, find_runs, training_settings
from renobench.stages.evaluate import evaluation_of
from renobench.terminal import say, shown_path
from renobench.training.recipe import Recipe

_STORED_KEYS = ("device", "paths", "tolerance", *TRAINING_KEYS, "eval", "experiment")


def train_or_run(command: str, plan: Plan) -> int:
    jobs = plan.jobs()
    wanted = [_settings(command, plan, words) for words in jobs]
    _check(plan, [settings for settings, _ in wanted])
    runs, folder = _place(plan, jobs, wanted)
    with FileLock(folder / ".prepare.lock"):
        waiting = [(run, s) for run, (s, _) in zip(runs, wanted, strict=True) if _is_due(run, s)]
        for run, settings in waiting:
            run.prepare(settings)
    say(f"{'Sweep' if plan.is_sweep else 'Run'}: {shown_path(folder)}")
    if skipped := len(runs) - len(waiting):
        say(f"Skipping {skipped} finished run{'s' * (skipped > 1)}.")
    place = shlex.quote(str(shown_path(folder)))
    try:
        launch(plan, [run for run, _ in waiting], folder)
    except Interrupted:
        if plan.is_sweep:
            say(f"Report:       renobench report runs={place}")
            say(f"To continue, give the same command with hydra.sweep.dir={place}")
        else:
            say(f"To continue:  renobench {command} resume={place}")
        raise
    if plan.is_sweep:
        write_report(find_runs(folder), folder, folder / "report")
        return 0 if all(run.status()["state"] == "finished" for run in runs) else FAILED
    [run] = runs
    if (status := run.status())["state"] != "finished":
        raise UserError(f"{status.get('cause')} (Log: {shown_path(run.log_file)})")
    if command == "run":
        for table in verdict_tables(run.rows()):
            table.show()
        say(f"\nFigure: {shown_path(run.folder / 'aliasing.png')}")
    return 0


def _settings(command: str, plan: Plan, words: list[str]) -> tuple[Settings, Run | None]:
    """One job's settings, and the run that it continues if it has `resume`."""
    resuming = any(key_of(word) == "resume" and word != "resume=null" for word in words)
    composed = plan.composer.settings([w for w in words if not (resuming and is_training_word(w))])
    if composed["runs"] or composed["module"]:
        raise UserError(
            f"{command} takes neither runs nor module. To continue a run, use resume=DIR."
        )
    settings = {"command": command} | {k: composed[k] for k in _STORED_KEYS if k in composed}
    if not composed["resume"]:
        return settings, None
    run = Run(composed["resume"])
    if found := mismatches(run.settings, filter(is_training_word, words)):
        raise run.other_settings(found)
    given = {key_of(word).split(".")[0] for word in words} - {*TRAINING_KEYS, "experiment"}
    return run.settings | {k: v for k, v in settings.items() if k in {"command", *given}}, run


def _check(plan: Plan, jobs: list[Settings]) -> None:
    """Refuse a bad config before anything is launched."""
    elsewhere, seen = launcher_kind(plan) == "slurm", set()
    for settings in jobs:
        if (key := repr(settings | {"seed": None})) in seen:
            continue
        seen.add(key)
        (require_known if elsewhere else choose_device)(settings["device"])
        recipe = Recipe(settings)
        recipe.source.require_room(Path(settings["paths"]["data"]))
        layout = recipe.check()
        evaluation = evaluation_of(settings)
        if settings["command"] == "run":
            evaluation.frames(layout.frame)


def _place(
    plan: Plan, jobs: list[list[str]], wanted: list[tuple[Settings, Run | None]]
) -> tuple[list[Run], Path]:
    """Each job's run, and the folder that holds them all."""
    if resumed := [run for _, run in wanted if run]:
        if len({run.folder.parent for run in resumed}) > 1:
            raise UserError(
                "These runs belong to different sweeps. Resume them one sweep at a time."
            )
        return resumed, resumed[0].folder.parent if len(resumed) > 1 else resumed[0].folder
    first = wanted[0][0]
    if not plan.is_sweep:
        folder = plan.folder(first["paths"]["outputs"], first["model"]["name"])
        return [Run(folder)], folder
    folder = plan.folder(
        first["paths"]["outputs"], first.get("experiment", {}).get("name") or "sweep"
    )
    stored = {_fingerprint(run.settings): run for run in find_runs(folder)}
    runs = [
        stored.get(_fingerprint(settings)) or Run(folder / name)
        for (settings, _), name in zip(wanted, job_names(jobs), strict=True)
    ]
    if len({_fingerprint(settings) for settings, _ in wanted}) < len(wanted):
        raise UserError(
            "Two jobs of this sweep would train the same run. Sweep over eval settings with "
            "`renobench eval-resolution -m`, and list each value once."
        )
    if stored and not set(runs) & set(stored.values()):  # Nothing in common: it is another sweep.
        nearest = min(stored.values(), key=lambda run: len(differences(run.settings, first)))
        nearest.require_same(nearest.settings, first)
    return runs, folder


def _fingerprint(settings: Settings) -> str:
    return repr(sorted(training_settings(settings).items()))


def _is_due(run: Run, settings: Settings) -> bool:
    """Whether there is work to do in this folder. Refuses one that belongs to another run."""
    if not run.config_file.exists():
        return True
    run = Run(run.folder)  # Read afresh, now that the lock is held.
    run.require_same(run.settings, settings)
    run.require_free()
    evaluated = all(run.settings[key] == settings[key] for key in ("command", "eval", "tolerance"))
    return run.status()["state"] != "finished" or (settings["command"] == "run" and not evaluated)
