"""metrics.json: a run's results at the end of its training. docs/formats.md defines each."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from renobench.support.provenance import Provenance


@dataclass(frozen=True)
class Weights:
    """A histogram of a model's weights, with maximum-likelihood fits."""

    range: tuple[float, float]
    density: tuple[float, ...]
    gaussian: tuple[float, float]  # mean and standard deviation
    laplace: tuple[float, float]  # median and scale


@dataclass(frozen=True, kw_only=True)
class Metrics:
    """None is "not measured"."""

    model: str = ""  # its label
    data: str  # its identity
    code: str = ""  # a hash of the user's model code
    frame: str
    axes: Sequence[dict[str, object]] = ()  # for `Frame.from_plain`
    # The `ErrorScale` of the errors. Without one, they are in the channels' raw units.
    channel_rms: tuple[float, ...] | None = None
    channel_variation: tuple[float, ...] | None = None
    train_error: float | None = None
    train_error_varying: float | None = None  # relative to the target's variation
    train_error_by_channel: Sequence[float] | None = None
    train_error_varying_by_channel: Sequence[float] | None = None
    val_error: float | None = None
    val_error_varying: float | None = None
    test_error: float | None = None
    test_error_se: float | None = None  # its standard error over the samples
    test_error_varying_se: float | None = None
    test_samples: int | None = None
    constant_error: float | None = None  # the test error of each channel's training mean
    test_error_varying: float | None = None
    test_error_by_channel: Sequence[float] | None = None
    test_error_varying_by_channel: Sequence[float] | None = None
    target_aliasing: float | None = None
    best_epoch: int | None = None  # whose weights early stopping has kept
    parameters: int | None = None
    train_seconds: float | None = None
    max_wavenumber: list[int] | None = None
    ended: str = ""
    trained_with: Provenance = field(default_factory=Provenance)
    weights: Weights | None = None
