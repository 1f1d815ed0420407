"""Telling a lasting bias from sampling noise, for the points' count and their density.

Two experiments check each other. Thinning gives a true cloud, but a noisy one, on which a sound
nonlinear model is biased too. Splitting points into copies that share their weight leaves every
quadrature sum as it is, so it has no noise, but some sound models cannot take coincident points.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from renobench.diagnostics.clouds.call import Undecided
from renobench.diagnostics.clouds.outputs import Outputs, rms
from renobench.diagnostics.clouds.result import Dependence, Level
from renobench.diagnostics.clouds.sampling import Halves, Sampling
from renobench.measures.results import finite

SIGNIFICANCE = 1e-3
_DRAWS, _FEWER_DRAWS, _SPLIT_DRAWS, _FLIPS = 32, 8, 4, 20_000


@dataclass(frozen=True)
class Experiments:
    """Each experiment stacks two changes: one of the count, and one of the density."""

    outputs: Outputs
    floor: Tensor  # (channel): the tolerance, or round-off if that is larger
    permuted: Tensor  # (channel): the change under a permutation
    generator: torch.Generator
    advance: Callable[[float], None]  # Is told of each share of the work that is done.

    @property
    def depends_on_order(self) -> bool:
        return bool((self.permuted > self.floor).any())

    def split(self, halves: Halves, n: int, draws: int) -> Tensor:
        """(2, channel): how far splitting `n` points of each region moves it. NaN if that fails."""
        changes = []
        for _ in range(draws):
            draw = halves.drawn(self.generator)
            plain = self.outputs(draw.sampling((n, n), (1, 1)))
            try:
                even, uneven = (self.outputs(draw.sampling((n, n), c)) for c in ((2, 2), (3, 1)))
            except Undecided:
                even = uneven = torch.full_like(plain, math.nan)
            changes.append(torch.stack([even - plain, uneven - even]).where(plain.isfinite(), 0))
            self.advance(0.02)  # About 15 draws in all, and a third of the work.
        return torch.stack([rms(change) for change in torch.stack(changes, 1)])

    def thin(self, halves: Halves, n: int, draws: int) -> Tensor:
        """(2, draw, row, channel): even thinning less the whole cloud, and uneven less even."""
        whole = Sampling.whole(self.outputs.call.count, halves.probes)
        reference, changes = self.outputs(whole), []
        for _ in range(draws):
            draw = halves.drawn(self.generator)
            samplings = [draw.sampling(counts) for counts in ((n, n), (2 * n - n // 2, n // 2))]
            if self.depends_on_order:  # Shuffling turns that dependence into noise.
                samplings = [sampling.shuffled(self.generator) for sampling in samplings]
                reference = self.outputs(whole.shuffled(self.generator))
            even, uneven = map(self.outputs, samplings)
            changes.append(torch.stack([even - reference, uneven - even]))
            self.advance(0.22 / draws)  # At three sizes.
        # A query that is left without neighbours may give NaN, which is no evidence.
        return torch.stack(changes, 1).nan_to_num(0, 0, 0)


def dependences(experiments: Experiments, halvings: Sequence[Halves]) -> list[Dependence]:
    """Judge "count" and "density", on the halving to which the model answers most."""
    probes, size = halvings[0].probes, halvings[0].regions.shape[2]
    # Fewer than 64 points may be too few for a model that looks for nearest neighbours.
    least, most = max(size // 8, min(32, size // 4)), size // 2
    sizes = [least, round(math.sqrt(least * most)), most]
    halves = max(halvings, key=lambda h: float(experiments.split(h, most, 1)[1].nan_to_num().max()))
    splits = torch.stack([experiments.split(halves, n, _SPLIT_DRAWS) for n in sizes], 1)
    # Where splitting changes nothing, thinning only serves to show the noise.
    draws = _FEWER_DRAWS if (splits[:, -1] <= experiments.floor).all() else _DRAWS
    changes = torch.stack([experiments.thin(halves, n, draws) for n in sizes], 1)
    counts = [2 * n + len(probes) for n in sizes]
    return [
        _judge(name, counts, changes[i], splits[i], splits[1 - i], experiments)
        for i, name in enumerate(("count", "density"))
    ]


def _judge(
    name: str,
    counts: list[int],
    changes: Tensor,  # (count, draw, row, channel), from thinning
    split: Tensor,  # (count, channel)
    other_split: Tensor,
    experiments: Experiments,
) -> Dependence:
    noise = changes.var(1).mean(1).sqrt()
    mean = changes.mean(1).square().mean(1).sqrt()
    standard_error = noise / math.sqrt(changes.shape[1])
    bias = (mean.square() - standard_error.square()).relu().sqrt()

    def lasts(effect: Tensor, share_of_noise: float) -> Tensor:
        # What a sound model shows falls as 1/count, and so sinks below the noise's 1/√count.
        slow = effect[-1] > effect[0] * (counts[0] / counts[-1]) ** (2 / 3)
        return (effect[-1] > experiments.floor) & (slow | (effect[-1] > share_of_noise * noise[-1]))

    can_split = split.isfinite().all(0)
    evidence = split.where(can_split, bias)
    suspects = lasts(evidence, 0.5)
    effect = evidence[-1].where(suspects, 0) if suspects.any() else bias[-1]
    channels, worst = effect >= effect.max() / 2, int(effect.argmax())
    p_value = sign_flip_test(changes[-1][..., channels].flatten(1), experiments.generator)
    upper_bound = mean[-1, worst] + 3 * standard_error[-1, worst]

    found: bool | None
    if not suspects.any():
        found = False
    elif other_split[-1, worst] < effect[worst] / 10 or upper_bound <= experiments.floor[worst]:
        # Coincident points are not the cause: the other split has them too, or no two interact.
        found = True
    elif p_value > SIGNIFICANCE:
        found = None if can_split[worst] and upper_bound > effect[worst] / 2 else False
    elif bias[-1, worst] < experiments.permuted[worst] / 2:
        found = None  # It may be a mere side effect of the dependence on order.
    else:
        found = bool(lasts(bias, 0.25)[channels].any())
    columns = (values[:, worst].tolist() for values in (bias, noise, split))
    levels = [Level(n, b, s, finite(d)) for n, b, s, d in zip(counts, *columns, strict=True)]
    return Dependence(name, found, levels[-1].bias, p_value, levels)


def sign_flip_test(draws: Tensor, generator: torch.Generator) -> float:
    """The p-value of a zero mean, for independent `draws` (draw, value) of correlated values.

    It is the share of random signs for the draws that make their sum as long as it is.
    """
    gram = draws @ draws.T
    signs = 2 * torch.randint(2, (_FLIPS, len(draws)), generator=generator).to(gram) - 1
    longer = ((signs @ gram) * signs).sum(1) >= gram.sum() * (1 - 1e-12)
    return (1 + int(longer.sum())) / (1 + _FLIPS)
