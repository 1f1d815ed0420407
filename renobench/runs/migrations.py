"""From each earlier format of a stored file to the present one.

A file is migrated as it is read, and stays on disk as it was. Data files, the JSON files and the
tables have only gained optional fields.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from renobench.support.conf import option_names
from renobench.support.storage import FORMAT_VERSION, check_version

type Content = dict[str, Any]  # a file as it was loaded, of whatever format
type Kind = Literal["config", "job", "checkpoint"]


def migrated(kind: Kind, content: Content, path: Path) -> Content:
    """The `content` of the file at `path` in the present format, without its version."""
    for version in range(check_version(content.pop("format_version", None), path), FORMAT_VERSION):
        content = _MIGRATIONS[version][kind](content)
    return content


# Version 1 named our classes by their import paths. These have a class name that is not, in
# lower case, the name of their option.
_OPTIONS_1 = {
    "AliasFreeFNO": "fno_alias_free",
    "AliasFreeBFNO": "bfno_alias_free",
    "AllenCahn": "allen_cahn",
    "NavierStokes": "navier_stokes",
    "RandomPairs": "random_pairs",
    "CNOFile": "cno",
    "FNOMat": "fno_mat",
    "RelativeLp": "l2",
    "RelativeH1": "h1",
}


def _config_1(config: Content) -> Content:
    for group in ("model", "data", "optimizer", "scheduler", "loss"):
        section = config[group]
        if section["_target_"].startswith("renobench."):
            name = section["_target_"].rpartition(".")[2]
            name = _OPTIONS_1.get(name, name.lower())
            if name == "adam" and section.pop("decoupled", False):
                name = "adamw"
            if name in option_names(group):
                section["_option_"] = name
                del section["_target_"]
    if "_option_" in (data := config["data"]):  # There was no validation split, and no shuffle.
        data |= {"n_val": 0} | ({"split": "ordered", "seed": 0} if "path" in data else {})
    return config


def _job_1(job: Content) -> Content:
    del job["command"]
    job["run"] = job.pop("runs")
    return job


def _checkpoint_1(checkpoint: Content) -> Content:
    checkpoint["settings"] = _config_1(checkpoint["settings"])
    # Notes such as neuraloperator's were stored with the weights, and are no part of them.
    checkpoint["model"].pop("_metadata", None)
    if "squares" in (adam := checkpoint["optimizer"]):  # Our own Adam kept three lists.
        names, lists = ("step", "exp_avg", "exp_avg_sq"), ("steps", "means", "squares")
        rows = zip(*(adam[name] for name in lists), strict=True)
        checkpoint["optimizer"] = {
            "state": {index: dict(zip(names, row, strict=True)) for index, row in enumerate(rows)}
        }
    return checkpoint


_MIGRATIONS: dict[int, dict[Kind, Callable[[Content], Content]]] = {
    1: {"config": _config_1, "job": _job_1, "checkpoint": _checkpoint_1},
}
