"""Telling a lasting bias from sampling noise, for the points' count and their density.

Two experiments must agree. Thinning gives a true cloud, but a noisy one, on which a sound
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

SIGNIFICANCE = 1e-3
_DRAWS, _FEWER_DRAWS, _SPLIT_DRAWS, _FLIPS = 32, 8, 4, 20_000


@dataclass(frozen=True)
class Experiments:
    outputs: Outputs
    floor: Tensor  # (channel): the tolerance, or round-off if that is larger
    generator: torch.Generator
    shuffle: bool  # For a model that depends on the order, this makes that dependence noise.

    def run(self, sampling: Sampling) -> Tensor:
        return self.outputs(sampling.shuffled(self.generator) if self.shuffle else sampling)

    def split(self, halves: Halves, n: int, draws: int) -> dict[str, Tensor]:
        """How far splitting `n` points of each region moves each channel. NaN if it fails."""
        count, density = [], []
        for _ in range(draws):
            draw = halves.drawn(self.generator)
            plain = self.outputs(draw.sampling((n, n), (1, 1)))
            try:
                even, uneven = (self.outputs(draw.sampling((n, n), c)) for c in ((2, 2), (3, 1)))
            except Undecided:
                even = uneven = torch.full_like(plain, math.nan)
            count.append((even - plain).where(plain.isfinite(), 0))
            density.append((uneven - even).where(plain.isfinite(), 0))
        return {"count": rms(torch.stack(count)), "density": rms(torch.stack(density))}

    def thinned(
        self, halves: Halves, n: int, draws: int, whole: Callable[[], Tensor]
    ) -> dict[str, Tensor]:
        """(draw, row, channel): even thinning less the `whole` cloud, and uneven less even."""
        count, density = [], []
        for _ in range(draws):
            draw = halves.drawn(self.generator)
            even, uneven = (self.run(draw.sampling(c)) for c in ((n, n), (2 * n - n // 2, n // 2)))
            count.append(even - whole())
            density.append(uneven - even)
        # A query that is left without neighbours may give NaN, which is no evidence.
        changes = {"count": count, "density": density}
        return {name: torch.stack(change).nan_to_num(0, 0, 0) for name, change in changes.items()}


def dependences(experiments: Experiments, halvings: Sequence[Halves]) -> list[Dependence]:
    """Judge "count" and "density", on the halving to which the model answers most."""
    probes, size = halvings[0].probes, halvings[0].regions.shape[2]
    # Fewer than 64 points may be too few for a model that looks for nearest neighbours.
    least = max(size // 8, min(32, size // 4))
    sizes = [least, round(math.sqrt(least * (size // 2))), size // 2]
    halves = max(
        halvings,
        key=lambda h: float(experiments.split(h, sizes[-1], 1)["density"].nan_to_num().max()),
    )
    splits = [experiments.split(halves, n, _SPLIT_DRAWS) for n in sizes]
    is_exact = all((split <= experiments.floor).all() for split in splits[-1].values())

    whole = Sampling.whole(experiments.outputs.call.count, probes)
    reference = experiments.run(whole)
    thinned = [
        experiments.thinned(
            halves,
            n,
            _FEWER_DRAWS if is_exact else _DRAWS,
            lambda: experiments.run(whole) if experiments.shuffle else reference,
        )
        for n in sizes
    ]
    counts = [2 * n + len(probes) for n in sizes]
    return [
        _judge(name, counts, [s[name] for s in splits], [t[name] for t in thinned], experiments)
        for name in ("count", "density")
    ]


def _judge(
    name: str,
    counts: list[int],
    splits: list[Tensor],
    changes: list[Tensor],
    experiments: Experiments,
) -> Dependence:
    noise = torch.stack([change.var(0).mean(0).sqrt() for change in changes])
    # The square of a mean holds its variance, which is taken out.
    means = torch.stack([rms(change.mean(0)) for change in changes])
    bias = (means.square() - noise.square() / len(changes[0])).relu().sqrt()
    split = torch.stack(splits)
    floor = experiments.floor

    def lasts(effect: Tensor, share_of_noise: float) -> Tensor:
        # What a sound model shows falls as 1/count, and so sinks below the noise's 1/√count.
        slow = effect[-1] > effect[0] * (counts[0] / counts[-1]) ** (2 / 3)
        return (effect[-1] > floor) & (slow | (effect[-1] > share_of_noise * noise[-1]))

    can_split = split.isfinite().all(0)
    evidence = split.where(can_split, bias)
    suspects = lasts(evidence, 0.5)
    effect = evidence[-1].where(suspects, 0) if suspects.any() else bias[-1]
    channels, worst = effect >= effect.max() / 2, int(effect.argmax())
    p_value = sign_flip_test(changes[-1][..., channels].flatten(1), experiments.generator)

    found: bool | None
    if not suspects.any():
        found = False
    elif means[-1, worst] + noise[-1, worst] <= floor[worst]:
        found = True  # The points do not interact, so the output is tied to their own weights.
    elif p_value <= SIGNIFICANCE:
        found = bool(lasts(bias, 0.25)[channels].any())
    else:
        # Thinning clears the model only if it would have shown the suspected bias.
        limit = means[-1, worst] + 3 * noise[-1, worst] / math.sqrt(len(changes[0]))
        found = False if limit < effect[worst] / 2 or not can_split[worst] else None
    levels = [
        Level(count, float(b), float(n), float(s) if s.isfinite() else None)
        for count, b, n, s in zip(
            counts, bias[:, worst], noise[:, worst], split[:, worst], strict=True
        )
    ]
    return Dependence(name, found, levels[-1].bias, p_value, levels)


def sign_flip_test(draws: Tensor, generator: torch.Generator) -> float:
    """The p-value of a zero mean, for independent `draws` (draw, value) of correlated values.

    It is the share of random signs for the draws that make their sum as long as it is.
    """
    gram = draws @ draws.T
    signs = 2 * torch.randint(2, (_FLIPS, len(draws)), generator=generator).to(gram) - 1
    longer = ((signs @ gram) * signs).sum(1) >= gram.sum() * (1 - 1e-12)
    return (1 + int(longer.sum())) / (1 + _FLIPS)
