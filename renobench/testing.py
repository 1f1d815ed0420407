"""A check for users' own test suites."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

from renobench.diagnostics.audit import audit
from renobench.measures.results import TOLERANCE
from renobench.support.errors import UserError


def assert_representation_equivalent(
    model: Callable[..., Any],
    inputs: Any,
    tolerance: float = TOLERANCE,
    resolutions: Sequence[int] | None = None,
    **options: Any,
) -> None:
    """Fail, with the audit as the message, unless the audit finds `model` equivalent.

    A model that cannot be judged fails too. `options` are those of `renobench.audit`.
    """
    __tracebackhide__ = True
    if isinstance(tolerance, Real) and tolerance >= 1:
        raise UserError(f"tolerance={tolerance} would pass any model. Did you mean resolutions=?")
    result = audit(model, inputs, resolutions, tolerance=tolerance, **options)
    if not result.equivalent:
        raise AssertionError(f"{result.conclusions()[0]}\n\n{result}")
