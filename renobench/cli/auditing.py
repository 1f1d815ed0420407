"""`audit`: of stored runs, or of any module."""

from functools import partial

from renobench.cli.overrides import key_of
from renobench.cli.plan import Plan
from renobench.cli.selection import finished_runs
from renobench.experiment.audit import audit_model, open_module, store_audit
from renobench.experiment.evaluate import open_run
from renobench.runs.job import Settings
from renobench.support.devices import choose_device, tune_process
from renobench.support.errors import FAILED, NOT_EQUIVALENT, UserError
from renobench.support.terminal import console, say, shown_path
from renobench.training.recipe import Recipe
from renobench.training.settings import Cure


def audit_command(plan: Plan) -> int:
    """Without a tolerance, any audit that ran is a success. With one, it must find equivalence."""
    tune_process()
    subjects = []
    for words in plan.jobs():
        settings, narrowing = plan.about_stored_runs(words)
        if settings["module"]:
            settings = _module_settings(plan, words, narrowing)
            subjects.append((settings["module"], settings, partial(open_module, settings)))
            continue
        if settings["weights"]:
            raise UserError("weights needs the model that they belong to. Add module=FILE.py:NAME.")
        for run in finished_runs(settings, narrowing):
            subjects.append(
                (str(shown_path(run.folder)), settings, partial(open_run, run, settings))
            )

    folder, verdicts = None, []
    for number, (name, settings, open_subject) in enumerate(subjects):
        result = audit_model(*open_subject(choose_device(settings["device"])), settings)
        folder = folder or plan.folder(settings["paths"]["outputs"], "audit")
        own = folder / str(number) if len(subjects) > 1 else folder
        store_audit(result, own)
        say(f"Audit of {name}", style="bold")
        console.print(result)
        say(f"\nResults: {shown_path(own)}")
        verdicts.append(result.equivalent if settings["tolerance"] else True)
    return NOT_EQUIVALENT if False in verdicts else FAILED if None in verdicts else 0


def _module_settings(plan: Plan, words: list[str], training_words: list[str]) -> Settings:
    """A module takes its inputs from `data`, and is neither trained nor cured."""
    settings = plan.composer.settings(words)
    if settings["runs"]:
        raise UserError("Give runs=DIR or module=FILE.py:NAME, not both.")
    keys = [key_of(word) for word in training_words]
    keys += ["cure"] * (Recipe(settings).cure != Cure())  # A YAML file may set it.
    for key in keys:
        if key.partition(".")[0] not in ("data", "seed", "experiment"):
            raise UserError(f"{key} has no effect on a module=. Leave it out.")
    return settings
