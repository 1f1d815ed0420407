"""When an error is shown relative to the variation of its reference, and not to the whole."""

_FACTOR = 3


def is_hidden_by_offset(error: float | None, varying: float | None) -> bool:
    """Whether a relative `error` understates the one relative to the variation, `varying`.

    An error of 1 on a pressure of 101325 ± 1 is 0.001% of the whole, and 100% of what varies.
    """
    return error is not None and varying is not None and varying > _FACTOR * error
