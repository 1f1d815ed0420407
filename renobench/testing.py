"""A check for users' own test suites."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn

from renobench.diagnostics.audit import audit
from renobench.results import TOLERANCE
from renobench.samples import Samples


def assert_representation_equivalent(
    model: nn.Module,
    inputs: Samples | np.ndarray,
    tolerance: float = TOLERANCE,
    resolutions: Sequence[int] | None = None,
    **options: Any,
) -> None:
    """Fail, with the audit as the message, unless the audit finds `model` equivalent.

    A model that cannot be judged fails too. `options` are those of `renobench.audit`.
    """
    __tracebackhide__ = True
    result = audit(model, inputs, resolutions, tolerance=tolerance, **options)
    if not result.equivalent:
        raise AssertionError(f"{result.conclusions()[0]}\n\n{result}")
