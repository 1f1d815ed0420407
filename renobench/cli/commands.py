"""From a command's name to its work. Each imports what it needs: `report` starts without torch."""

from collections.abc import Sequence
from pathlib import Path

from renobench.cli.compose import Composer
from renobench.cli.overrides import key_of, mismatches, require_known_keys
from renobench.cli.plan import Plan, name_of
from renobench.cli.usage import COMMANDS
from renobench.runs.folder import find_runs
from renobench.support.errors import UserError
from renobench.support.terminal import say, shown_path

# The keys that only some commands take. Any other would silently ignore them.
_TAKERS = {
    "runs": ("eval-resolution", "audit", "report"),
    "resume": ("train", "run"),
    "module": ("audit",),
    "weights": ("audit",),
    "audit": ("audit",),
    "eval": ("generate", "train", "run", "eval-resolution", "audit"),
}


def dispatch(command: str, composer: Composer, words: Sequence[str], multirun: bool) -> int:
    for word in words:
        key = key_of(word)
        takers = _TAKERS.get(key.partition(".")[0], COMMANDS)
        if command not in takers and word != f"{key}=null":
            raise UserError(f"{command} takes no {key}. That is for: {', '.join(takers)}.")
    resuming = any(key_of(word) == "resume" for word in words)
    stored = resuming or command in ("eval-resolution", "audit", "report")
    plan = Plan.of(composer, words, multirun, stored)
    if command in ("train", "run"):
        from renobench.cli.training import train_or_run

        return train_or_run(command, plan)
    if command == "eval-resolution":
        from renobench.cli.evaluation import eval_resolution

        return eval_resolution(plan)
    if any(key_of(word) == "hydra/launcher" for word in words):
        raise UserError(f"{command} runs on this machine only. Leave out hydra/launcher.")
    if command == "audit":
        from renobench.cli.auditing import audit_command

        return audit_command(plan)
    return _generate(plan) if command == "generate" else _report(plan)


def _generate(plan: Plan) -> int:
    from renobench.experiment.generate import generate
    from renobench.support.devices import tune_process

    tune_process()
    jobs = [plan.composer.settings(words) for words in plan.jobs()]
    for settings in {repr(settings["data"]): settings for settings in jobs}.values():
        generate(settings)
    return 0


def _report(plan: Plan) -> int:
    from renobench.experiment.records import record_of
    from renobench.report.sweep import write_report

    settings, narrowing = plan.about_stored_runs(plan.words)
    root = Path(settings["runs"] or settings["paths"]["outputs"])
    runs = find_runs(root)
    if runs and not settings["runs"]:
        newest = max(runs, key=lambda run: run.config_file.stat().st_mtime).folder
        root /= Path(*newest.relative_to(root).parts[:1])
        say(f"Newest: {shown_path(root)}")
        runs = find_runs(root)
    if narrowing:
        require_known_keys([run.settings for run in runs], narrowing)
        runs = [run for run in runs if not mismatches(run.settings, narrowing)]
    if not runs:
        raise UserError(f"There is no such run in {shown_path(root)}. Name a sweep with runs=DIR.")
    folder = plan.named_folder() or root / f"report_{name_of(narrowing)}".rstrip("_")
    write_report([record_of(run) for run in runs], root, folder, settings["tolerance"])
    return 0
