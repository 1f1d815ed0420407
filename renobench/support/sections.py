"""Config sections, as YAML holds them, to typed settings and back."""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from pydantic import FiniteFloat, TypeAdapter

from renobench.support.errors import UserError
from renobench.support.options import Option, Section, Value
from renobench.support.schema import checked

_NUMBER: TypeAdapter[int | float] = TypeAdapter(int | FiniteFloat)


def parse[T](kind: type[T], section: object, key: str = "") -> T:
    """Check the config `section` named `key` against the dataclass `kind`, and make that."""
    if kind is Option:
        return Option.parse(key, section)  # type: ignore[return-value]
    if not isinstance(section, Mapping):
        raise UserError(f"{key}={section} is not valid: it should be a section with keys.")
    inner = {
        field.name: parse(part, section[field.name], f"{key}.{field.name}".lstrip("."))
        for field in dataclasses.fields(kind)  # type: ignore[arg-type]
        for part in (field.type, *get_args(field.type))
        if isinstance(part, type) and dataclasses.is_dataclass(part)
        if section.get(field.name) is not None
    }
    rest = {name: value for name, value in section.items() if name not in inner}
    return kind(**inner, **checked(kind, rest, key, supplied=inner))


def to_section(settings: Any, kind: Any = None) -> Section:
    """The inverse of `parse`, for the fields of `kind`: by default, all that `settings` has."""
    fields = dataclasses.fields(kind or settings)
    return {field.name: to_value(getattr(settings, field.name)) for field in fields}


def to_value(value: Any) -> Value:
    """`value` as YAML can hold it."""
    match value:
        case Option():
            return value.to_plain()
        case Path():
            return str(value)
        case list() | tuple() | range():
            return list(map(to_value, value))
        case Mapping():
            return {key: to_value(item) for key, item in value.items()}
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    return to_section(value) if dataclasses.is_dataclass(value) else value


def flattened(section: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested sections under their dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in section.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def changed[T](settings: T, values: Mapping[str, Value]) -> T:
    """A copy of the `settings` with other `values` at these dotted keys."""
    section = to_section(settings)
    for key, value in values.items():
        *parents, name = key.split(".")
        inner: Any = section
        for parent in parents:
            inner = inner[parent]
        inner[name] = value
    return parse(type(settings), section)


def narrowed[T](settings: object, kind: type[T], **others: object) -> T:
    """A `kind` with these `others`, and the rest of its fields from the `settings`."""
    names = (field.name for field in dataclasses.fields(kind))  # type: ignore[arg-type]
    return kind(**{name: getattr(settings, name) for name in names if name not in others}, **others)


def canonical(value: Value) -> Value:
    """One spelling of a setting: 4, 4.0 and "4" all make the same run."""
    if isinstance(value, list):
        return list(map(canonical, value))
    if isinstance(value, str):
        with suppress(ValueError):
            value = _NUMBER.validate_python(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return int(value)  # A larger one would print digits that nobody gave.
    return value
