"""The resolutions on which a model is measured, unless the user chooses others."""


def default_resolutions(training: int, dim: int = 2) -> list[int]:
    """Odd and even sizes around the `training` size: at 61, sixteen from 21 to 201."""
    around_61 = (21, 32, 41, 50, 72, 81, 96, 121, 144, 161, 182, 201)
    sizes = {round(training * n / 61) for n in around_61 if dim < 3 or n <= 121}
    return sorted(n for n in sizes | set(range(training - 1, training + 3)) if n >= 2)


def audit_resolutions(n: int) -> list[int]:
    """One coarser size than `n`, and a few finer ones of both parities."""
    return sorted({max(n // 2, 2), n, n + 1, n + 2, 3 * n // 2, 2 * n, 2 * n + 1})


def traced_resolutions(n: int) -> list[int]:
    """Both parities and a much finer grid: what it takes to tell the causes of an error apart."""
    return [n + 1, n + 2, 2 * n]
