"""A record of the user's own code, so that the results of two versions of it are never mixed."""

import json
from pathlib import Path

from renobench.runs.settings import Code, Recipe
from renobench.support.code import digest, module_hashes, source_of
from renobench.support.errors import UserError
from renobench.support.options import Option


def code_of(recipe: Recipe) -> Code:
    """For each group with a user's class, a hash of its module and the local ones it imports."""
    options = recipe.model, recipe.data, recipe.optimizer, recipe.scheduler, recipe.loss
    found = {option.group: module_hashes(_targets(option)) for option in options}
    return {group: hashes for group, hashes in found.items() if hashes}


def model_hash(code: Code) -> str:
    """One short hash for all the model's modules. It is empty for our own models."""
    return digest(json.dumps(code["model"], sort_keys=True)) if "model" in code else ""


def require_unedited(before: Code, now: Code, folder: Path) -> None:
    """Refuse to add to the results in `folder` with code that has changed since they began."""
    for group in before.keys() & now.keys():
        # In the order of import, an edited module comes before any that it newly imports.
        for module in (name for name in now[group] if before[group].get(name) != now[group][name]):
            raise UserError(
                f"{source_of(module)} has been edited since the run in {folder} began, and two "
                "versions must not be mixed. Restore that file, or train in a new folder."
            )


def _targets(option: Option) -> list[str]:
    inner = (target for key in option.parts for target in _targets(option.part(key)))
    return [option.target.replace(":", "."), *option.classes, *inner]
