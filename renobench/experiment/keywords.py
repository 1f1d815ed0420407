"""From the arguments of `renobench.train` to a run's settings, without Hydra."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import torch
import yaml
from omegaconf import OmegaConf
from omegaconf.errors import UnsupportedValueType
from torch import nn

from renobench.data.source import Layout, Source
from renobench.runs.settings import RunSettings, with_absolute_paths
from renobench.support.code import digest
from renobench.support.conf import CONF
from renobench.support.errors import UserError
from renobench.support.options import Option, Section, made_with, option_of, packaged
from renobench.support.schema import suggestion
from renobench.support.sections import flattened, parse, to_value
from renobench.support.terminal import say
from renobench.training.building import copied
from renobench.training.seeding import own_randomness

type Model = nn.Module | type[nn.Module] | str | Mapping[str, object]

_CHOSEN_GROUPS = ("trainer", "optimizer", "scheduler", "loss", "cure", "logger")
_TOP_KEYS = ("seed", "device", "tolerance", "weights")


def settings_from(
    model: Model, source: Source, keywords: Mapping[str, object]
) -> tuple[RunSettings, nn.Module | None]:
    """The run's settings, and the network to start from if the `model` is one already."""
    keywords = {k: getattr(v, "folder", v) for k, v in keywords.items()}  # A `Run` as weights
    root = yaml.safe_load((CONF / "config.yaml").read_bytes())
    defaults = {k: v for choice in root["defaults"][1:] for k, v in choice.items()}
    config: dict[str, Any] = {key: root[key] for key in _TOP_KEYS}
    config |= {"paths": root["paths"], "eval": _section("eval", {}, defaults["eval"])}
    for group in _CHOSEN_GROUPS:
        config[group] = _section(group, keywords.pop(group, {}), defaults[group])
    network = None
    if isinstance(model, nn.Module):
        config["model"], network = _described(model, source.layout())
    else:
        config["model"] = _section("model", model, defaults["model"])
    settable = [g for g in (*_CHOSEN_GROUPS, "paths", "model") if g != "model" or network is None]
    for key, value in flattened(keywords).items():
        _set(config, key, to_value(value), settable)
    try:
        plain = OmegaConf.to_container(OmegaConf.create(config), resolve=True)
    except UnsupportedValueType as error:
        raise UserError(
            f"{error.full_key} cannot be stored with the run. Give a number, text, path or list."
        ) from error
    resolved = with_absolute_paths(plain)
    resolved["data"] = source.as_option(Path(resolved["paths"]["data"])).to_plain()
    return parse(RunSettings, resolved), network


def _section(group: str, given: object, default: str) -> Section:
    """A group's section from an option's name, a class, or keys with either as their `name`."""
    keys = dict(given) if isinstance(given, Mapping) else {"name": given}
    choice = keys.pop("name", default)
    own = cast(Section, to_value(keys))
    if isinstance(choice, str):
        return {**packaged(group, choice), **own, "name": choice}
    if not isinstance(choice, type):
        raise UserError(
            f"{group} must be an option's name, a class, or a dict of keys with one of those as "
            f"its name, not a {type(choice).__name__}."
        )
    target = _import_path(choice)
    if name := Option(group, "", target).base or option_of(choice):
        return {**packaged(group, name), **own, "name": name}
    rate = {"lr": packaged(group, default)["lr"]} if group == "optimizer" else {}
    return {"_target_": target, **rate, **own, "name": choice.__name__}


def _set(config: dict[str, Any], key: str, value: object, groups: list[str]) -> None:
    """Set a key, which needs no prefix if only one of the `groups` has it."""
    known = {f"{g}.{k}": k for g in groups for k in config[g] if k not in ("name", "_target_")}
    group, _, name = key.rpartition(".")
    if key in _TOP_KEYS:
        config[key] = value
    elif group in groups:
        config[group][name] = value
    elif len(matches := [dotted for dotted, short in known.items() if short == key]) == 1:
        config[matches[0].partition(".")[0]][key] = value
    elif matches:
        raise UserError(f"{key} could be {' or '.join(matches)}. Give it in that group's dict.")
    else:
        names = [*_TOP_KEYS, *_CHOSEN_GROUPS, *known.values()]
        raise UserError(f"Unknown keyword {key}. {suggestion(key, names)}")


def _described(model: nn.Module, layout: Layout) -> tuple[Section, nn.Module | None]:
    """The section that stands for a module in a run's settings, and the copy to train."""
    if ours := _on_the_datas_grid(model, layout):
        return ours
    classes = sorted({_import_path(type(module)) for module in model.modules()})
    structure = digest(repr([_modules(model), _shapes(model)]))
    section: Section = {"name": type(model).__name__, "_target_": _import_path(type(model))}
    return section | {"_classes_": [*classes], "_structure_": structure}, copied(model)


def _on_the_datas_grid(model: nn.Module, layout: Layout) -> tuple[Section, nn.Module | None] | None:
    """One of our models as the commands would make it, with its weights if those still fit.

    Its training grid caps its wavenumbers and sets its band, so that must be the data's.
    """
    if (made := made_with(model)) is None:
        return None
    name, arguments = made
    if arguments.get("frame") not in (None, layout.frame):
        return None
    own = {k: to_value(v) for k, v in arguments.items() if k not in layout.offers()}
    with own_randomness():
        with torch.device("meta"):
            is_changed = _modules(type(model)(**arguments)) != _modules(model)
        if is_changed:
            return None
        network = Option.of("model", name, **own).build(nn.Module, **layout.offers())
    section = {**packaged("model", name), **own, "name": name}
    if _shapes(network) != _shapes(model):
        say(
            f"The given weights do not fit this data on {layout.frame}, so the seed draws new ones."
        )
        return section, None
    network.load_state_dict(model.state_dict())
    for new, old in zip(network.parameters(), model.parameters(), strict=True):
        new.requires_grad_(old.requires_grad)
    return section, network


def _modules(model: nn.Module) -> list[str]:
    """Each module with its class and its plain attributes, such as a padding mode."""

    def shown(value: object) -> object:
        if isinstance(value, tuple | list):
            return list(map(shown, value))
        if isinstance(value, int | float | str | None):
            return value
        return getattr(value, "__qualname__", type(value).__name__)  # A repr may hold an address.

    return [
        f"{name} {_import_path(type(module))} {key}={shown(value)!r}"
        for name, module in model.named_modules()
        for key, value in [("", None), *sorted(vars(module).items())]
        if not key.startswith("_") and key != "training"
    ]


def _shapes(model: nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in model.state_dict().items()}


def _import_path(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
