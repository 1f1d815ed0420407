"""A model's outputs as one matrix, with each channel's scale and round-off."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from renobench.diagnostics.clouds.call import Call, Undecided
from renobench.diagnostics.clouds.sampling import Halves, Sampling, spread
from renobench.measures.round_off import MARGIN, NEGLIGIBLE, STEP
from renobench.support.errors import UserError

_MAX_CHANNELS, _MIN_QUERIES = 512, 8


def rms(values: Tensor) -> Tensor:
    """(…, row, channel) to (channel)."""
    return values.square().flatten(0, -2).mean(0).sqrt()


@dataclass(frozen=True)
class Outputs:
    """Maps a sampling to (row, channel): a row is a probe or a query, and each sample's channels
    count as channels of their own, so that a large one cannot hide a fault in a small one."""

    call: Call
    shapes: list[torch.Size]
    point_axes: list[int | None]  # None for an output that is not on the cloud
    scale: Tensor  # (channel), the unit of the matrix: the channel's variation
    round_off: Tensor  # (channel), in that unit

    def __call__(self, sampling: Sampling) -> Tensor:
        rows = sampling.probes.shape[1]
        sizes = {n for a in self.call.arguments if a.role == "fixed" for n in a.shape or ()}
        outputs, matrices = self.call(sampling), []
        if [output.shape for output in outputs] != self._shapes_at(sampling.index.shape[1]):
            raise Undecided("an output has neither a fixed size nor one value for each point")
        for output, axis in zip(outputs, self.point_axes, strict=True):
            queries = max(sizes & set(output.shape), default=0)
            if axis is not None:
                probes = sampling.probes.T.to(output.device)
                batch = len(output) if axis else 1
                matrix = output.movedim(axis, 0).reshape(output.shape[axis], batch, -1)
                if probes.shape[1] not in (1, batch):
                    raise Undecided("an output on the cloud does not begin with the batch axis")
                matrix = matrix.take_along_dim(probes[..., None], 0).flatten(1)
            else:
                if queries >= _MIN_QUERIES:
                    output = output.movedim(output.shape.index(queries), 0).reshape(queries, -1)
                else:
                    output = output.reshape(1, -1)
                matrix = output[torch.linspace(0, len(output) - 1, rows).round().long()]
            matrices.append(matrix[:, spread(matrix.shape[1], _MAX_CHANNELS)].cpu().double())
        return torch.cat(matrices, 1) / self.scale

    def permuted(self, generator: torch.Generator) -> Tensor:
        """How far permutations of the points move each channel."""
        shuffles = torch.stack([self(self.whole.shuffled(generator)) for _ in range(3)])
        return rms((shuffles - self(self.whole)).nan_to_num(0, 0, 0))

    def _shapes_at(self, count: int) -> list[tuple[int, ...]]:
        return [
            tuple(count if i == axis else size for i, size in enumerate(shape))
            for shape, axis in zip(self.shapes, self.point_axes, strict=True)
        ]

    @property
    def whole(self) -> Sampling:
        return Sampling.whole(self.call.count, spread(self.call.count))


def read_outputs(call: Call, halves: Halves, generator: torch.Generator) -> Outputs:
    """Calibrate the model's outputs, in float64 if that is needed and the model allows it."""
    outputs = _calibrated(call, halves, generator)
    # In float32, distances tie by chance, and the order of the points then picks a neighbour.
    if (
        outputs.round_off.max() > NEGLIGIBLE
        or (outputs.permuted(generator) > outputs.round_off).any()
    ):
        with suppress(Exception):  # A model may refuse to be copied, or its new type, in any way.
            outputs = _calibrated(call.in_float64(), halves, generator)
    if outputs.round_off.min() >= 1:
        raise Undecided("the output is constant, or varies by no more than round-off")
    return outputs


def _calibrated(call: Call, halves: Halves, generator: torch.Generator) -> Outputs:
    # One region alone, at its own weights, is another function: an output ought to answer to it.
    size = halves.regions.shape[2]
    regions = [halves.sampling(counts) for counts in ((size, 1), (1, size))]
    regions = [replace(region, factor=torch.ones_like(region.factor)) for region in regions]
    whole = Sampling.whole(call.count, halves.probes)
    try:
        tensors = call(whole)
    except Undecided as failure:
        raise UserError(f"On the cloud as it was given, {failure}.") from failure
    if not tensors:
        raise UserError("The model returns no tensor of real or complex numbers.")
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise Undecided("the output is NaN or infinite on the cloud as it was given")
    try:
        smaller = call(regions[0])
    except Undecided as failure:
        raise Undecided(f"{failure}, so it seems tied to its {call.count} points") from failure
    axes = [
        next((i for i, (m, n) in enumerate(zip(a.shape, b.shape, strict=False)) if m != n), None)
        for a, b in zip(tensors, smaller, strict=False)
    ]
    one = torch.ones(1, dtype=torch.double)
    raw = Outputs(call, [tensor.shape for tensor in tensors], axes, one, one)

    output = raw(raw.whole)
    variation = rms(output - output.mean(0))
    change = rms(
        (torch.stack([raw(region) for region in regions]) - raw(whole)).nan_to_num(0, 0, 0)
    )
    unit = max(torch.finfo(tensor.dtype).eps for tensor in tensors)
    last_digit = unit * rms(output)
    if (rms(raw(raw.whole) - output) > MARGIN * last_digit + STEP * (variation + change)).any():
        raise Undecided("the model is random in eval mode: two calls with one input differ")
    if all(axis is None for axis in axes) and not change.any():
        raise Undecided("the output is constant: it does not answer to the cloud")

    seeds = torch.randint(2**31, (4,), generator=generator).tolist()
    bends = torch.stack(
        [_stepped(raw, seed, 1) - 2 * output + _stepped(raw, seed, -1) for seed in seeds]
    )
    error = MARGIN * rms(bends.nan_to_num(0, 0, 0)) + 2 * last_digit
    scale = variation.where(variation > MARGIN * error, variation.maximum(change))
    scale = scale.maximum(error).clamp(min=torch.finfo(torch.float32).tiny)
    round_off = (error / scale + math.sqrt(call.count) * unit).where(variation + change > 0, 1)
    return replace(raw, scale=scale, round_off=round_off)


def _stepped(raw: Outputs, seed: int, sign: int) -> Tensor:
    """The output after a small random step of the inputs, whose second difference is round-off.

    The step is many roundings long, since one would leave the roundings of a long sum as they are.
    """
    generator = torch.Generator().manual_seed(seed)

    def noise(like: Tensor) -> Tensor:
        return sign * torch.randn(like.shape, generator=generator).to(like)

    def step(values: Tensor) -> Tensor:
        variation = values.std(values.shape.index(raw.call.count), keepdim=True)
        size = STEP * variation + torch.finfo(values.dtype).eps ** 0.7 * values.abs()
        return values + size.minimum(values.abs() / 8) * noise(values)

    call = raw.call.mapped(step, "values").mapped(
        lambda w: w + 4 * STEP * w * noise(w), "quadrature"
    )
    return replace(raw, call=call)(raw.whole)
