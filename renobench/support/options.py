"""The options of the config groups, and the objects that they stand for.

An option's defaults have one home, its file in conf/. Python's constructors take them from there.
"""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from functools import cache, wraps
from typing import Any

import yaml

from renobench.support.conf import CONF, option_names
from renobench.support.errors import UserError, one_line
from renobench.support.schema import checked, parameters_of, suggestion

type Value = bool | int | float | str | list[Value] | dict[str, Value] | None  # as in YAML
type Section = dict[str, Value]

DEFAULT: Any = ...  # In a signature below `@option`: the value in that option's file.
_OPTION_OF: dict[type, str] = {}
_REQUIRED = "???"
_NOT_ARGUMENTS = ("default_lr", "_classes_", "_structure_")


@cache
def packaged(group: str, name: str) -> Mapping[str, Value]:
    """The keys of conf/GROUP/NAME.yaml, over those of the options in its `defaults`."""
    if name not in (names := option_names(group)):
        raise UserError(f"Unknown {group} {name!r}. {suggestion(name, names)}")
    own = yaml.safe_load((CONF / group / f"{name}.yaml").read_bytes())
    parents = [packaged(group, parent) for parent in own.pop("defaults", []) if parent != "_self_"]
    return {key: value for section in [*parents, own] for key, value in section.items()}


@dataclass(frozen=True)
class Option:
    """A choice in a config group: its name, its class, and that class's arguments."""

    group: str
    name: str
    target: str  # the class's import path
    arguments: Mapping[str, Value] = field(default_factory=dict)

    @classmethod
    def parse(cls, group: str, section: object) -> Option:
        """From a composed config section, which has a `_target_`, or from `to_plain`."""
        arguments = dict(section) if isinstance(section, Mapping) else {}
        name, target = str(arguments.pop("name", group)), arguments.pop("_target_", None)
        if target is None:
            if (base := arguments.pop("_option_", name)) not in option_names(group):
                raise UserError(
                    f"{group} has no _target_. Add a line such as '_target_: my_file.MyClass'."
                )
            target = packaged(group, base)["_target_"]
        return cls(group, name, str(target), arguments)

    @classmethod
    def of(cls, group: str, name: str, /, **arguments: Value) -> Option:
        """A packaged option, with these `arguments` in place of its defaults."""
        return cls.parse(group, {**packaged(group, name), **arguments, "name": name})

    def to_plain(self) -> Section:
        """The section to store. Our classes go by their option, so their files are free to move."""
        base = self.base
        named = (
            {} if base == self.name else {"_option_": base} if base else {"_target_": self.target}
        )
        return {"name": self.name, **named, **self.arguments}

    @property
    def base(self) -> str | None:
        """The packaged option that has this class, if there is one."""
        names = sorted(option_names(self.group), key=lambda name: name != self.name)
        ours = (name for name in names if packaged(self.group, name)["_target_"] == self.target)
        return None if self.classes else next(ours, None)

    @property
    def classes(self) -> list[str]:
        """For an object that was made in Python, and so cannot be built: the classes in it."""
        classes = self.arguments.get("_classes_")
        return list(map(str, classes)) if isinstance(classes, list) else []

    def changed(self, **arguments: Value) -> Option:
        return replace(self, arguments={**self.arguments, **arguments})

    def resolve[T](self, kind: type[T]) -> type[T]:
        """The class, which must be a `kind`: stored settings cannot call just any function."""
        named = f"{self.group}._target_={self.target}"
        try:
            target = pkgutil.resolve_name(self.target)
        except (Exception, SystemExit) as error:  # Importing runs the user's own code.
            raise UserError(
                f"Cannot import {named} ({one_line(error)}). Its file must be in "
                "the current folder, in --config-dir or on PYTHONPATH."
            ) from error
        if not (isinstance(target, type) and issubclass(target, kind)):
            raise UserError(f"{named} must name a subclass of {kind.__name__}.")
        return target

    def build[T](self, kind: type[T], **offers: object) -> T:
        """Check the arguments against the class's signature, and make the object.

        `offers` are facts, such as the data's dimension, for a constructor that names them.
        """
        target = self.resolve(kind)
        given: dict[str, object] = {
            key: self.part(key).build(kind) if key in self.parts else value
            for key, value in self.arguments.items()
            if key not in _NOT_ARGUMENTS
        }
        wanted = parameters_of(target)
        offers = {k: v for k, v in offers.items() if k in wanted and given.get(k) is None}
        given = {key: value for key, value in given.items() if key not in offers}
        arguments = checked(target, given, self.group, supplied=offers)
        try:
            return target(**offers, **arguments)
        except UserError:
            raise
        except (TypeError, ValueError, RuntimeError) as error:
            cause = one_line(error)
            raise UserError(f"The settings of {self.group} were refused: {cause}") from error

    @property
    def parts(self) -> list[str]:
        """The arguments that are objects themselves, with a `_target_` of their own."""
        return [k for k, v in self.arguments.items() if isinstance(v, Mapping) and "_target_" in v]

    def part(self, key: str) -> Option:
        return Option.parse(f"{self.group}.{key}", self.arguments[key])


def option[C: type](group: str, name: str) -> Callable[[C], C]:
    """Tie a class to conf/GROUP/NAME.yaml, so that it behaves in Python as it does in a config.

    Its constructor takes its defaults from that file, and refuses what the config would refuse.
    `made_with` tells an object's arguments.
    """

    def tie(cls: Any) -> Any:
        constructor, signature = cls.__init__, inspect.signature(cls.__init__)
        values = {key: value for key, value in packaged(group, name).items() if value != _REQUIRED}
        signature = signature.replace(
            parameters=[
                parameter.replace(default=values.get(key, parameter.default))
                for key, parameter in signature.parameters.items()
            ]
        )
        defaults = {key: values[key] for key in signature.parameters if key in values}
        inherited = getattr(cls, "__dataclass_fields__", {})  # by a user's dataclass below this one
        for key in inherited.keys() & defaults.keys():
            inherited[key] = copy(inherited[key])
            inherited[key].default = tuple(v) if isinstance(v := defaults[key], list) else v

        @wraps(constructor)
        def initialise(self: object, *args: object, **kwargs: object) -> None:
            positional = list(signature.bind_partial(self, *args).arguments.items())[1:]
            arguments = checked(cls, deepcopy(defaults) | dict(**dict(positional), **kwargs), "")
            constructor(self, **arguments)
            if type(self) is cls:
                object.__setattr__(self, "_made_with", (name, arguments))

        vars(initialise)["__signature__"] = signature
        cls.__init__ = initialise
        _OPTION_OF[cls] = name
        return cls

    return tie


def option_of(cls: type) -> str | None:
    """The option that `@option` has tied this very class to."""
    return _OPTION_OF.get(cls)


def made_with(instance: object) -> tuple[str, dict[str, object]] | None:
    """The option and the arguments of an object whose own class has `@option`."""
    return getattr(instance, "_made_with", None)
