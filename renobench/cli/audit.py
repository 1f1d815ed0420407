"""`audit`: of stored runs, or of any module."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from renobench.cli.config import Config
from renobench.cli.overrides import filter_of, is_about_training, key_of
from renobench.cli.request import Request
from renobench.diagnostics.clouds import CloudAudit
from renobench.diagnostics.findings import Audit
from renobench.experiment.audit import audit_module, audit_run, store_audit
from renobench.experiment.loading import open_run
from renobench.experiment.selection import trained_runs
from renobench.measures.results import TOLERANCE
from renobench.runs.folder import RunFolder
from renobench.runs.settings import Cure
from renobench.support.devices import choose_device, tune_process
from renobench.support.errors import FAILED, NOT_EQUIVALENT, UserError
from renobench.support.options import Option
from renobench.support.storage import new_folder
from renobench.support.terminal import console, say, shown_path


class _Subject(NamedTuple):
    name: str
    config: Config
    audit: Callable[[], Audit | CloudAudit]


def audit_command(request: Request) -> int:
    """Without a tolerance, any audit that ran is a success. With one, it must find equivalence."""
    tune_process()
    subjects = [subject for job in request.jobs() for subject in _subjects(request, job)]
    folder, verdicts = None, []
    for number, (name, config, audit) in enumerate(subjects):
        result = audit()
        folder = folder or new_folder(request.folder, config.paths.outputs, "audit")
        own = folder / str(number) if len(subjects) > 1 else folder
        store_audit(result, own)
        say(f"Audit of {name}", style="bold")
        console.print(result)
        say(f"\nResults: {shown_path(own)}")
        verdicts.append(result.equivalent if config.tolerance else True)
    return NOT_EQUIVALENT if False in verdicts else FAILED if None in verdicts else 0


def _subjects(request: Request, overrides: list[str]) -> Iterator[_Subject]:
    config, chosen = request.config_for_stored_runs(overrides), filter_of(overrides)
    if config.module:
        config = _module_config(request, overrides)
        yield _Subject(str(config.module), config, partial(_audit_module, config))
        return
    if config.weights:
        raise UserError("weights needs the model that they belong to. Add module=FILE.py:NAME.")
    for run in trained_runs(config.runs, config.paths.outputs, chosen):
        audit = partial(_audit_run, run, chosen.located(run.settings).data, config)
        yield _Subject(str(shown_path(run.folder)), config, audit)


def _module_config(request: Request, overrides: list[str]) -> Config:
    """A module takes its inputs from `data`, and is neither trained nor cured."""
    config = request.composer.config(overrides)
    if config.runs:
        raise UserError("Give runs=DIR or module=FILE.py:NAME, not both.")
    keys = [key_of(item) for item in overrides if is_about_training(item)]
    if config.cure != Cure():  # A YAML file may set it.
        keys.append("cure")
    for key in keys:
        if key.partition(".")[0] not in ("data", "seed", "experiment"):
            raise UserError(f"{key} has no effect on a module=. Leave it out.")
    return config


def _audit_module(config: Config) -> Audit | CloudAudit:
    tolerance, device = config.tolerance or TOLERANCE, choose_device(config.device)
    return audit_module(str(config.module), config.weights, config, config.audit, tolerance, device)


def _audit_run(run: RunFolder, data: Option, config: Config) -> Audit | CloudAudit:
    model, dataset, _ = open_run(run, config, choose_device(config.device), data)
    return audit_run(model, dataset, config.audit, config.eval, config.tolerance or run.tolerance())
