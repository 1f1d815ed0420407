"""From a command's name to the library. Each imports what it needs: `report` has no torch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from renobench.cli.compose import Composer
from renobench.cli.overrides import filter_of, is_about_training, job_names, key_of, name_of
from renobench.cli.request import Request
from renobench.cli.usage import COMMANDS
from renobench.experiment.selection import reported_runs, run_to_resume, trained_runs
from renobench.runs.folder import RunFolder
from renobench.runs.settings import EvaluationSettings, RunSettings
from renobench.support.errors import FAILED, UserError
from renobench.support.options import Value
from renobench.support.sections import changed, flattened, narrowed, to_section

# The keys that only some commands take. Any other would silently ignore them.
_TAKEN_BY = {
    "runs": ("eval-resolution", "audit", "report", "predict"),
    "resume": ("train", "run"),
    "hydra/sweeper": ("train", "run"),
    "module": ("audit",),
    "weights": ("audit", "train", "run"),
    "input": ("predict",),
    "output": ("predict",),
    "logger": ("train", "run"),
    "audit": ("audit",),
    "eval": ("generate", "train", "run", "eval-resolution", "audit"),
}
_LAUNCHED = ("train", "run", "eval-resolution")


def dispatch(command: str, composer: Composer, overrides: Sequence[str], multirun: bool) -> int:
    """Carry out a command, and return its exit code."""
    for override in overrides:
        key = key_of(override)
        takers = _TAKEN_BY.get(key.partition(".")[0], COMMANDS)
        if command not in takers and override != f"{key}=null":
            raise UserError(f"{command} takes no {key}. That is for: {', '.join(takers)}.")
        if key == "hydra/launcher" and command not in _LAUNCHED:
            raise UserError(f"{command} runs on this machine only. Leave out hydra/launcher.")
    stored = _is_resuming(overrides) or command in _TAKEN_BY["runs"]
    request = Request(composer, overrides, multirun, stored)
    match command:
        case "train" | "run":
            succeeded = _train(command, request)
        case "eval-resolution":
            succeeded = _evaluate(request)
        case "generate":
            succeeded = _generate(request)
        case "report":
            succeeded = _report(request)
        case "predict":
            succeeded = _predict(request)
        case _:
            from renobench.cli.audit import audit_command

            return audit_command(request)
    return 0 if succeeded else FAILED


def _generate(request: Request) -> bool:
    from renobench.experiment.datasets import generate
    from renobench.support.devices import tune_process

    tune_process()
    configs = map(request.composer.config, request.jobs())
    for config in {repr(config.data): config for config in configs}.values():
        generate(config)
    return True


def _train(command: Literal["train", "run"], request: Request) -> bool:
    if request.is_search:
        return _search(command, request)
    jobs = request.jobs()
    found = [_run_settings(request, overrides) for overrides in jobs]
    wanted = [replace(settings, command=command) for _, settings in found]
    resumed, launcher = [run for run, _ in found if run], request.launcher()
    if resumed and request.folder:
        raise UserError("A run continues in its own folder. Leave out hydra.run.dir.")

    from renobench.experiment.placement import with_stored_splits
    from renobench.experiment.sweep import resume_sweep, train_one, train_sweep

    wanted = with_stored_splits(wanted, request.folder, {key_of(o) for job in jobs for o in job})
    if not request.is_sweep:
        train_one(wanted[0], launcher, resumed[0].folder if resumed else request.folder)
        return True
    if resumed:
        return resume_sweep(resumed, wanted, launcher)
    return train_sweep(wanted, job_names(jobs), launcher, request.folder)


def _search(command: Literal["train", "run"], request: Request) -> bool:
    if _is_resuming(request.overrides):
        raise UserError("A search takes no resume. Give its command again with hydra.sweep.dir.")

    from renobench.cli.search import search_command

    search_command(
        command, request, lambda job: replace(_run_settings(request, job)[1], command=command)
    )
    return True


def _run_settings(request: Request, overrides: list[str]) -> tuple[RunFolder | None, RunSettings]:
    """The run that a job continues, if any, and the job's settings."""
    compose = request.config_for_stored_runs if _is_resuming(overrides) else request.composer.config
    config = compose(overrides)
    for key in ("runs", "module", "input", "output"):  # A YAML file may set them.
        if getattr(config, key):
            raise UserError(f"train takes no {key}. To continue a run, use resume=DIR.")
    settings = narrowed(config, RunSettings)
    if not config.resume:
        return None, settings
    run, stored = run_to_resume(config.resume, filter_of(overrides))
    given: dict[str, Value] = to_section(settings) | flattened(to_section(settings))
    free = {key_of(item) for item in overrides if not is_about_training(item)}
    return run, changed(stored, {key: given[key] for key in sorted(free & given.keys())})


def _is_resuming(overrides: Sequence[str]) -> bool:
    return any(key_of(item) == "resume" and item != "resume=null" for item in overrides)


def _evaluate(request: Request) -> bool:
    wanted = []
    for overrides in request.jobs():
        config, chosen = request.config_for_stored_runs(overrides), filter_of(overrides)
        for run in trained_runs(config.runs, config.paths.outputs, chosen):
            data = chosen.located(run.settings).data
            own = {"run": run.folder, "trained": run.metrics().ended}
            moved = None if data == run.settings.data else data
            wanted.append(narrowed(config, EvaluationSettings, **own, data=moved))

    from renobench.experiment.evaluations import evaluate_runs

    return evaluate_runs(wanted, request.launcher(), request.folder)


def _report(request: Request) -> bool:
    from renobench.experiment.records import report_on

    config = request.config_for_stored_runs(request.overrides)
    runs, root = reported_runs(config.runs, config.paths.outputs, filter_of(request.overrides))
    name = f"report_{name_of(filter(is_about_training, request.overrides))}".rstrip("_")
    report_on(runs, root, request.folder or root / name, config.tolerance)
    return True


def _predict(request: Request) -> bool:
    """Here the `data` overrides describe the input file. The other training ones choose the run."""
    config = request.config_for_stored_runs(request.overrides)
    if not (config.input and config.output) or request.is_sweep:
        raise UserError("predict takes one run, input=FILE and output=FILE.h5.")
    about_file = [item for item in request.overrides if key_of(item).split(".")[0] == "data"]
    chosen = filter_of(item for item in request.overrides if item not in about_file)
    [run, *others] = trained_runs(config.runs, config.paths.outputs, chosen)
    if others:
        raise UserError(f"That is {len(others) + 1} runs. Name one, such as runs={run.folder}.")

    from renobench.experiment.run import Run
    from renobench.support.devices import tune_process

    tune_process()
    keys = {k.partition(".")[2] or "name": v[0] for k, v in filter_of(about_file).allowed.items()}
    Run(run.folder).predict(config.input, config.output, device=config.device, data=keys)
    return True
