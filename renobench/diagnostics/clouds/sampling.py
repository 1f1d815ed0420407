"""Other samplings of one function, made from the points of its cloud without interpolation."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

_BALLS, _MAX_PROBES = 3, 2048


def spread(count: int, most: int = _MAX_PROBES) -> Tensor:
    """At `most` this many indices below `count`, the first and the last among them."""
    return torch.linspace(0, count - 1, min(count, most), dtype=torch.double).round().long()


@dataclass(frozen=True)
class Sampling:
    """Points of the cloud, in the order in which the model gets them."""

    index: Tensor  # (sample, point), into the cloud
    factor: Tensor  # (sample, point): multiplies the quadrature weights
    probes: Tensor  # (sample, probe): the places in `index` at which outputs are compared

    @classmethod
    def whole(cls, count: int, probes: Tensor) -> Self:
        return cls(
            torch.arange(count)[None], torch.ones(1, count, dtype=torch.double), probes[None]
        )

    def reordered(self, order: Tensor) -> Self:
        index, factor = (t.take_along_dim(order, 1) for t in (self.index, self.factor))
        return type(self)(index, factor, order.argsort(1).take_along_dim(self.probes, 1))

    def shuffled(self, generator: torch.Generator) -> Self:
        return self.reordered(torch.randperm(self.index.shape[1], generator=generator)[None])


@dataclass(frozen=True)
class Halves:
    """A cloud, parted into a few probes and two regions with equally many points.

    Every sampling keeps the probes at their own weight. Otherwise a point would overcount itself
    in its own neighbourhood, and a sound local kernel would seem biased.
    """

    probes: Tensor  # (probe)
    regions: Tensor  # (2, sample, point)

    def drawn(self, generator: torch.Generator) -> Halves:
        """The same halves, from which `sampling` takes other points."""
        order = torch.randperm(self.regions.shape[2], generator=generator)
        return Halves(self.probes, self.regions[..., order])

    def sampling(self, counts: tuple[int, int], copies: tuple[int, int] | None = None) -> Sampling:
        """`counts` points of each region, each `copies` times, in the cloud's own order.

        The weights make every weighted sum an unbiased estimate of that on the whole cloud.
        Copies of the same points weigh as those do, so with `copies` all points serve as probes.
        """
        _, samples, size = self.regions.shape
        repeats = copies or (1, 1)
        parts = [(self.probes.expand(samples, -1), 1.0, sum(repeats) // 2)]
        for region, count, times in zip(self.regions, counts, repeats, strict=True):
            parts.append((region[:, :count], size / count, times))
        index = torch.cat([points.repeat_interleave(times, 1) for points, _, times in parts], 1)
        factors = [
            torch.full((1, points.shape[1] * times), gain / times, dtype=torch.double)
            for points, gain, times in parts
        ]
        firsts = index[0].diff(prepend=torch.tensor([-1])).nonzero()[:, 0]
        probes = firsts[spread(len(firsts))] if copies else firsts[: len(self.probes)]
        sampling = Sampling(index, torch.cat(factors, 1), probes[None])
        return sampling.reordered(index.argsort(dim=1, stable=True))


def halvings(coordinates: Tensor, generator: torch.Generator) -> list[Halves]:
    """Ways to halve a cloud of `coordinates` (sample, point, dimension), in any units.

    There is a cut across each axis. A few balls serve functions that are alike on both sides.
    """
    count = coordinates.shape[1]
    probe_count = 2 * min(max(count // 64, 8), 64) + count % 2
    order = torch.randperm(count, generator=generator)
    probes, others = order[:probe_count], order[probe_count:]
    scaled = (coordinates / coordinates.std(1, keepdim=True)).nan_to_num(0, 0, 0)
    heights = list(coordinates.unbind(2)[:3])
    heights += [(scaled - scaled[:, centre, None]).norm(dim=2) for centre in probes[:_BALLS]]
    return [
        Halves(probes, torch.stack(others[h[:, others].argsort(1)].chunk(2, 1))) for h in heights
    ]
