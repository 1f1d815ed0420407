"""Refusing bad settings before anything is launched."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torch import nn

from renobench.data.source import Source
from renobench.experiment.datasets import tested_source
from renobench.experiment.evaluate import frames_of
from renobench.experiment.warm_start import load_start
from renobench.runs.settings import RunSettings
from renobench.support.errors import UserError
from renobench.training.building import build_model, check_recipe, copied
from renobench.training.loggers import Logger
from renobench.training.seeding import own_randomness


def check_runs(
    wanted: Sequence[RunSettings], network: nn.Module | None = None, folder: Path | None = None
) -> None:
    """Refuse runs that are wrong, cannot fit, or would not compare with one another.

    Those that have begun in `folder` no longer need the weights that they started from.
    """
    has_begun = folder is not None and any(folder.rglob("checkpoint.pt"))
    test_counts: dict[str, int | None] = {}
    for settings in {repr(replace(each, seed=0)): each for each in wanted}.values():
        source = settings.data.build(Source)
        source.check(settings.paths.data)
        layout = source.layout()
        with own_randomness():
            check_recipe(settings, layout, network)
            if settings.weights and not has_begun:
                load_start(build_model(settings, layout, copied(network)), settings)
        settings.logger.build(Logger)
        if settings.trainer.patience and not source.has_validation():
            raise UserError("trainer.patience needs validation samples. Set data.n_val above 0.")
        count, rest = source.test_count(), repr(settings.data.changed(n_train=None))
        if (other := test_counts.setdefault(rest, count)) != count:
            raise UserError(
                f"These values of data.n_train leave {other} and {count} samples for tests, so "
                "their errors would not compare. Add a data.n_test that all of them leave."
            )
        if settings.command == "run":
            frames_of(settings.eval, layout.frame)
            if tested := tested_source(settings.data, settings.eval):
                tested.layout()
