"""Checking what users give against typed signatures: a constructor is its own schema."""

import difflib
import inspect
from annotationlib import Format
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from renobench.support.errors import UserError

Count = Annotated[int, Field(gt=0, lt=2**40)]
Natural = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Depth = Annotated[int, Field(gt=0, le=1024)]
Dimension = Annotated[int, Field(ge=1, le=3)]

_RULES = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def checked(
    target: Callable[..., object],
    given: Mapping[str, object],
    key: str,
    supplied: Collection[str] = (),
) -> dict[str, Any]:
    """The `given` values, converted to the types that the constructor of `target` declares."""
    parameters = parameters_of(target)
    prefix = f"{key}." if key else ""
    named = {n: p for n, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        for name in given.keys() - named.keys():
            known = [prefix + n for n in named if n not in supplied]
            raise UserError(f"Unknown key {prefix}{name}. {suggestion(f'{prefix}{name}', known)}")
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in given and name not in supplied:
            raise UserError(f"{prefix}{name} has no value. Add {prefix}{name}=VALUE.")
    return {
        name: _converted(named[name], value, prefix + name) if name in named else value
        for name, value in given.items()
    }


def require_spatial_dim(maker: Callable[..., Any], remedy: str) -> None:
    """Refuse to offer the data's dimension to a parameter `dim` that plainly means a width."""
    default = getattr(parameters_of(maker).get("dim"), "default", None)
    if isinstance(default, int) and default > 3:
        raise UserError(
            f"The model's dim={default} would be replaced by the number of grid axes. {remedy}"
        )


def suggestion(wrong: str, known: Collection[str]) -> str:
    """A sentence that offers the nearest of the `known` names, or else all of them."""
    if near := difflib.get_close_matches(wrong, known, n=1, cutoff=0.8):
        return f"Did you mean {near[0]}?"
    return f"Choose from: {', '.join(known)}."


def _converted(parameter: inspect.Parameter, value: Any, key: str) -> Any:
    annotation = parameter.annotation
    if annotation is parameter.empty or isinstance(annotation, str) or value is parameter.default:
        return value
    try:
        [converted] = _adapter(annotation).validate_python((value,))
    except ValidationError as error:
        wishes = dict.fromkeys(
            "be a path" if e["type"] == "path_type" else e["msg"].removeprefix("Input should ")
            for e in error.errors()
        )
        raise UserError(f"{key}={value} is not valid: it should {' or '.join(wishes)}.") from None
    if isinstance(value, bool) and not isinstance(converted, bool):
        raise UserError(f"{key}={value} is not valid: it should be a number.")
    return converted


def parameters_of(target: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """The parameters of a function or class, with their annotations evaluated if possible."""
    try:
        return inspect.signature(target, eval_str=True).parameters
    except NameError:  # An annotation that only a type checker can see stays unchecked.
        return inspect.signature(target, annotation_format=Format.STRING).parameters


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    # Inside a tuple the rules also apply to types that refuse a config, such as dataclasses.
    return TypeAdapter(tuple[annotation], config=_RULES)
