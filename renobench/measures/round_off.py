"""Keeping round-off from passing for aliasing."""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from renobench.measures.batch import Batch, run_on
from renobench.measures.norms import norms, varying
from renobench.measures.precision import tensors_of

# The response to one rounding stands for the many roundings of two passes.
MARGIN = 10
# In float32, a share of a typical value that is this small cannot be told from zero.
ZERO = MARGIN * torch.finfo(torch.float32).eps
# One operation's error within so many roundings of its output is no fault.
ROUNDINGS = 50
# Coordinates that were made in float32 are this accurate, relative to the largest.
COORDINATE_ACCURACY = 2e-6
# So is any other function of position that a model makes, relative to its norm.
TABLE_ACCURACY = 1e-5
# Round-off is negligible below this share of a change, and could hide a fault above that one.
NEGLIGIBLE, COARSE = 1e-3, 0.05
# A relative step of the inputs that is many roundings long, and whose square is less than one.
STEP = 1e-4


def noise_like(values: Tensor) -> Tensor:
    """Normal random numbers, the same in every call, drawn without touching torch's seed."""
    return torch.randn(values.shape, generator=torch.Generator().manual_seed(0)).to(values)


class Levels(NamedTuple):
    """For each output channel, norms that are summed over the samples."""

    whole: Tensor
    variation: Tensor
    round_off: Tensor  # what round-off alone can make of ε

    @property
    def varies(self) -> Tensor:
        """Which channels vary by more than round-off, whose estimate has a wide margin."""
        return 3 * self.variation > self.round_off

    def resolve(self, tolerance: float) -> bool:
        """Whether round-off is within the `tolerance` of every channel's variation."""
        return bool((self.round_off <= tolerance * self.variation).all())

    def largest_share(self, error: Tensor) -> float:
        """The largest `error` of a channel relative to its variation, of those above round-off."""
        return float((error / self.reference(error)).where(error > self.round_off, 0).max())

    def reference(self, error: Tensor) -> Tensor:
        """What each channel's `error` is relative to: its variation, or else its constant."""
        return self.variation.where(self.varies, self.whole.where(self.whole > 0, error))


def levels(model: nn.Module, double: nn.Module | None, batch: Batch, output: Tensor) -> Levels:
    """The sizes against which ε is judged. `double` is the model in float64, if it has that form.

    Only float64 shows round-off in sums that cancel, which one rounding of the input leaves alone.
    """
    unit = torch.finfo(batch.input.dtype).eps
    rounded = replace(batch, input=batch.input * (1 + unit * noise_like(batch.input)))
    response = run_on(model, rounded) - output
    error = response.abs() + max(unit, torch.finfo(output.dtype).eps) * output.abs()
    if double is not None:
        error = error.maximum((run_on(double, batch.map(Tensor.double)) - output).abs())
    parts = output, varying(output, batch.frame.resized(output.shape[2:])), MARGIN * error
    return Levels(*(norms(part, start=2).sum(0) for part in parts))


def in_float64(model: nn.Module, batch: Batch) -> nn.Module | None:
    """A float64 copy of the model, unless it is in float64 already or is tied to float32."""
    if batch.input.dtype != torch.float64:
        with suppress(Exception):  # A model may refuse to be copied, or its new type, in any way.
            double = copy.deepcopy(model).double()
            for tensor in filter(Tensor.is_complex, tensors_of(double)):
                tensor.data = tensor.data.to(torch.complex128)
            # A copy that rounds to float32 inside does not answer so small a change in proportion.
            largest = int(norms(batch.input).argmax())
            sample = batch[largest : largest + 1].map(Tensor.double)
            change = 1e-9 * sample.input * noise_like(sample.input)
            output, once, twice = (
                run_on(double, replace(sample, input=sample.input + n * change)) for n in range(3)
            )
            bend = (twice - 2 * once + output).abs() - 1e-14 * output.abs()
            if bend.relu().norm() < 0.3 * (twice - output).norm():
                return double
    return None
