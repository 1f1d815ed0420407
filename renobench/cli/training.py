"""`train` and `run`: check every job, freeze its settings in its folder, launch, and report."""

import copy
import shlex
from pathlib import Path

from filelock import FileLock

from renobench.cli.launch import launch, require_device
from renobench.cli.overrides import is_training_word, key_of, mismatches, require_known_keys
from renobench.cli.placing import is_due, new_run, sweep_runs
from renobench.cli.plan import Plan
from renobench.cli.slurm import require_none_queued
from renobench.data.source import Source
from renobench.experiment.evaluate import evaluation_of
from renobench.experiment.records import record_of
from renobench.report.sweep import require_report_folder, write_report
from renobench.report.verdicts import verdict_tables
from renobench.runs.folder import TRAINING_KEYS, Run, find_runs, flattened
from renobench.runs.job import Settings
from renobench.support.errors import FAILED, Interrupted, UserError
from renobench.support.options import Option
from renobench.support.terminal import say, shown_path
from renobench.training.recipe import Recipe

_STORED_KEYS = ("device", "paths", "tolerance", *TRAINING_KEYS, "eval", "experiment")


def train_or_run(command: str, plan: Plan) -> int:
    jobs = plan.jobs()
    wanted = [_settings(command, plan, words) for words in jobs]
    _check(plan, [settings for settings, _ in wanted])
    runs, folder = _place(plan, jobs, wanted)
    require_none_queued(folder)
    if plan.is_sweep:
        require_report_folder(folder / "report")
    with FileLock(folder / ".prepare.lock"):
        waiting = [(run, s) for run, (s, _) in zip(runs, wanted, strict=True) if is_due(run, s)]
        for run, settings in waiting:
            run.prepare(settings)
    say(f"{'Sweep' if plan.is_sweep else 'Run'}: {shown_path(folder)}")
    if skipped := len(runs) - len(waiting):
        say(f"Skipping {skipped} finished run{'s' * (skipped > 1)}.")
    place = shlex.quote(str(shown_path(folder)))
    try:
        launch(plan, [run for run, _ in waiting], folder, len(runs))
    except Interrupted:
        if plan.is_sweep:
            say(f"Report:       renobench report runs={place}")
            say(f"To continue, give the same command with hydra.sweep.dir={place}")
        else:
            say(f"To continue:  renobench {command} resume={place}")
        raise
    tolerance = wanted[0][0]["tolerance"]
    if plan.is_sweep:
        write_report(
            [record_of(run) for run in find_runs(folder)], folder, folder / "report", tolerance
        )
        return 0 if all(run.status()["state"] == "finished" for run in runs) else FAILED
    [run] = runs
    if (status := run.status())["state"] != "finished":
        raise UserError(f"{status.get('cause')} (Log: {shown_path(run.log_file)})")
    if command == "run":
        for table in verdict_tables(run.rows(tolerance), [record_of(run)]):
            table.show()
        say(f"\nFigure: {shown_path(run.folder / 'aliasing.png')}")
    return 0


def _settings(command: str, plan: Plan, words: list[str]) -> tuple[Settings, Run | None]:
    """One job's settings, and the run that it continues if it has `resume`."""
    resuming = any(key_of(word) == "resume" and word != "resume=null" for word in words)
    composed = plan.composer.settings([w for w in words if not (resuming and is_training_word(w))])
    for key in filter(composed.get, ("runs", "module", "weights")):  # A YAML file may set them.
        raise UserError(f"{command} takes no {key}. To continue a run, use resume=DIR.")
    settings = {"command": command} | {k: composed[k] for k in _STORED_KEYS if k in composed}
    if not composed["resume"]:
        return settings, None
    run = Run(composed["resume"])
    if not run.config_file.exists() and run.folder.is_dir() and find_runs(run.folder):
        raise UserError(
            f"{run.folder} is a sweep. Give its command again with hydra.sweep.dir={run.folder}."
        )
    require_known_keys([run.settings], filter(is_training_word, words))
    if found := mismatches(run.settings, filter(is_training_word, words)):
        raise run.other_settings(found)
    resumed: Settings = copy.deepcopy(run.settings) | {"command": command}
    for word in words:
        if not is_training_word(word) and key_of(word) in (flat := flattened(settings)):
            section, _, key = key_of(word).rpartition(".")
            (resumed[section] if section else resumed)[key] = flat[key_of(word)]
    return resumed, run


def _check(plan: Plan, jobs: list[Settings]) -> None:
    """Refuse a bad config before anything is launched."""
    seen = set()
    test_counts: dict[str, int | None] = {}
    for settings in jobs:
        if (key := repr(settings | {"seed": None})) in seen:
            continue
        seen.add(key)
        require_device(plan, settings["device"])
        recipe = Recipe(settings)
        recipe.source.check(Path(settings["paths"]["data"]))
        layout = recipe.check()
        count, rest = recipe.source.test_count(), repr(settings["data"] | {"n_train": None})
        if (other := test_counts.setdefault(rest, count)) != count:
            raise UserError(
                f"These values of data.n_train leave {other} and {count} samples for tests, so "
                "their errors would not compare. Add a data.n_test that all of them leave."
            )
        evaluation = evaluation_of(settings)
        if settings["command"] == "run":
            evaluation.frames(layout.frame)
            Option.parse("data", evaluation.data(settings["data"])).build(Source).layout()


def _place(
    plan: Plan, jobs: list[list[str]], wanted: list[tuple[Settings, Run | None]]
) -> tuple[list[Run], Path]:
    """Each job's run, and the folder that holds them all."""
    if resumed := [run for _, run in wanted if run]:
        if plan.named_folder():
            raise UserError("A run continues in its own folder. Leave out hydra.run.dir.")
        if len({run.folder.parent for run in resumed}) > 1:
            raise UserError("These runs belong to different sweeps. Resume one sweep at a time.")
        return resumed, resumed[0].folder.parent if len(resumed) > 1 else resumed[0].folder
    if plan.is_sweep:
        return sweep_runs(plan, jobs, [settings for settings, _ in wanted])
    run = new_run(plan, wanted[0][0])
    return [run], run.folder
