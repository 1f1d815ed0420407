"""Relative errors that depend on no channel's unit."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from renobench.frames import Frame
from renobench.measures.norms import Norm, rms, varying
from renobench.measures.round_off import ZERO
from renobench.measures.samples import Split


@dataclass(frozen=True)
class ErrorScale:
    """The size of each target channel over a training set. Errors are taken in these units."""

    units: tuple[float, ...]  # The RMS of the targets.
    variation: tuple[float, ...]  # The RMS of the targets less each one's own mean.
    zero: float = ZERO  # A target below this share of the typical norm is zero.

    @classmethod
    def of(cls, training: Split) -> ErrorScale:
        """The scale of these targets. A channel that is always zero gets the unit 1."""
        frame, squares = training.frame, torch.zeros((), dtype=torch.float64)
        for targets in training.targets():
            sizes = [_channel_rms(part, frame) for part in (targets, varying(targets, frame))]
            squares = squares + torch.stack(sizes).square().sum(1)
        whole, variation = (squares / len(training)).sqrt()
        whole = whole.where(whole > 0, 1)
        variation = variation.where(variation > ZERO / 10 * whole, whole)
        return cls(tuple(whole.tolist()), tuple(variation.tolist()))

    def scaled(self, values: Tensor) -> Tensor:
        """`values` (sample, channel, *grid) with each channel divided by its RMS."""
        return values / self._divisors.to(values).view(-1, *[1] * (values.ndim - 2))

    def relative(
        self, error: Tensor, target: Tensor, frame: Frame, norm: Norm = rms, typical: float = 1.0
    ) -> Tensor:
        """‖error‖ / ‖target‖ for each sample, once each channel is divided by its RMS.

        A target that is zero to round-off gives way to the set's `typical` norm.
        """
        above, below = (norm(self.scaled(values), frame) for values in (error, target))
        return self.ratio(above, below, typical)

    def relative_to_variation(self, error: Tensor, target: Tensor, frame: Frame) -> Tensor:
        """Like `relative`, against the target less its mean, which no offset can inflate."""
        return self._of_variation.relative(error, varying(target.double(), frame), frame)

    def relative_by_channel(self, error: Tensor, target: Tensor, frame: Frame) -> Tensor:
        """Like `relative`, for each (sample, channel) by itself."""
        above, below = (_channel_rms(self.scaled(values), frame) for values in (error, target))
        return self.ratio(above, below)

    def varying_by_channel(self, error: Tensor, target: Tensor, frame: Frame) -> Tensor:
        """Like `relative_to_variation`, for each (sample, channel) by itself."""
        return self._of_variation.relative_by_channel(error, varying(target.double(), frame), frame)

    def named(
        self, name: str, error: Tensor, target: Tensor, frame: Frame
    ) -> list[tuple[str, Tensor]]:
        """`relative` and `relative_to_variation`, under their names in `Measures`."""
        varying = self.relative_to_variation(error, target, frame)
        return [(name, self.relative(error, target, frame)), (f"{name}_varying", varying)]

    def ratio(self, error: Tensor, target: Tensor, typical: float = 1.0) -> Tensor:
        """The ratio of the norms of scaled errors and targets."""
        return error / target.masked_fill(target <= self.zero * typical, typical)

    @cached_property
    def _of_variation(self) -> ErrorScale:
        return ErrorScale(self.variation, self.variation, self.zero)

    @cached_property
    def _divisors(self) -> Tensor:
        return torch.tensor(self.units, dtype=torch.float64)


def _channel_rms(values: Tensor, frame: Frame) -> Tensor:
    return rms(values.flatten(0, 1)[:, None], frame).view(values.shape[:2])
