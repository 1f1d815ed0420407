"""Scaling by channel, which travels with the model and is the same on every grid."""

import math

import torch
from torch import Tensor, nn

from renobench.frames import Frame, Function, change_frame
from renobench.kernels.chunks import chunks
from renobench.measures.batch import Batch, run_on
from renobench.measures.samples import Samples, Split
from renobench.support.errors import UserError


class Normalised(nn.Module):
    """From raw input to raw output, around a `network` that sees zero mean and unit variance."""

    takes_frame = True
    input_moments: Tensor  # (2, channel): the mean and the standard deviation
    output_moments: Tensor

    def __init__(
        self, network: nn.Module, frame: Frame, in_channels: int, out_channels: int
    ) -> None:
        super().__init__()
        self.network, self.frame = network, frame
        self.register_buffer("input_moments", torch.tensor([[0.0], [1.0]]).repeat(1, in_channels))
        self.register_buffer("output_moments", torch.tensor([[0.0], [1.0]]).repeat(1, out_channels))

    def fit(self, split: Split) -> None:
        self.input_moments.copy_(_moments(split.input, split.frame))
        self.output_moments.copy_(_moments(split.target, split.frame))

    def constant(self) -> Normalised:
        """The baseline that always gives each target channel's mean over the training set."""
        channels = self.input_moments.shape[1], self.output_moments.shape[1]
        baseline = Normalised(_Zero(channels[1]), self.frame, *channels).to(self.output_moments)
        baseline.output_moments.copy_(self.output_moments)
        return baseline

    def forward(self, x: Tensor, frame: Frame | None = None) -> Tensor:
        frame = frame or self.frame.resized(x.shape[2:])
        one, column = _one(frame, x), (2, -1, *[1] * frame.dim)
        mean, deviation = self.input_moments.view(column)
        y = run_on(self.network, Batch((x - mean * one) / deviation, frame))
        mean, deviation = self.output_moments.view(column)
        if not (isinstance(y, Tensor) and y.ndim == x.ndim and y.shape[1] == len(mean)):
            got = f"the shape {tuple(y.shape)}" if isinstance(y, Tensor) else type(y).__name__
            raise UserError(
                f"The model must return one tensor (batch, {len(mean)}, *grid), not {got}. "
                "Its constructor is given out_channels if it has that parameter."
            )
        return torch.addcmul(mean * one, y, deviation)


class _Zero(nn.Module):
    takes_frame = True

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels

    def forward(self, x: Tensor, frame: Frame) -> Tensor:
        return x.new_zeros(len(x), self.channels, *frame.shape)


def normalised_in(model: nn.Module) -> Normalised:
    """The part of a run's model that holds its network, inside any wrapper."""
    return next(module for module in model.modules() if isinstance(module, Normalised))


def max_wavenumber(model: nn.Module) -> list[int] | None:
    """What the training grid has left of a Fourier model's wavenumbers, on each axis."""
    cap = getattr(normalised_in(model).network, "max_wavenumber", None)
    return cap if isinstance(cap, list) else None


def _one(frame: Frame, like: Tensor) -> Tensor | float:
    """The constant function 1 on `frame`."""
    if frame.is_grid:
        return 1.0
    return frame.pseudo_inverse(Function(frame.spaces, like.new_ones([1] * like.ndim)))


def _moments(samples: Samples, frame: Frame) -> Tensor:
    """Each channel's mean and deviation in one pass. A constant one takes its own size, or 1."""
    grid = frame if frame.is_grid else Frame.of("periodic", frame.spectral().shape)
    origin, sums = None, torch.zeros(2, samples.shape[1], dtype=torch.float64)
    for part in chunks(len(samples), frame.shape):
        values = change_frame(samples[part].cpu().double(), frame, grid).transpose(0, 1).flatten(1)
        origin = values[:, :1] if origin is None else origin  # Keeps an offset out of the squares.
        sums += torch.stack([(values - origin).sum(1), (values - origin).square().sum(1)])
    assert origin is not None
    mean, square = sums / (len(samples) * math.prod(grid.shape))
    deviation = (square - mean**2).clamp(min=0).sqrt()
    mean = mean + origin[:, 0]
    return torch.stack([mean, deviation.where(deviation > 0, mean.abs().where(mean != 0, 1))])
