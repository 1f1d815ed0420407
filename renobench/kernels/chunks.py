"""How many samples are worked on at once. It follows from sizes alone, so every run repeats it."""

import math
from collections.abc import Iterable, Iterator, Sequence

from torch import nn

# Hidden tensors of about this many grid points stay in a CPU's cache.
_CPU_POINTS, _GPU_POINTS = 2**15, 2**20
_FINEST_SCALE = 32  # On the finest grid of an evaluation, a batch has so many times as many.
_PLAIN_MODULES = (nn.Sequential, nn.Identity, nn.Linear, nn.GroupNorm)


def chunk_size(shape: Sequence[int], device_type: str = "cpu", scale: int = 1) -> int:
    """The samples on a grid of `shape` that fit the cache, or `scale` times as many."""
    points = _CPU_POINTS if device_type == "cpu" else _GPU_POINTS
    return max(scale * points // math.prod(shape), 1)


def even_slices(count: int, size: int) -> Iterator[slice]:
    """Cut `count` samples into the fewest parts of at most `size`, as evenly as possible."""
    number = math.ceil(count / size)
    return (slice(i * count // number, (i + 1) * count // number) for i in range(number))


def chunks(
    count: int, shape: Sequence[int], device_type: str = "cpu", scale: int = 1
) -> Iterator[slice]:
    """Cut `count` samples into even parts of `chunk_size`."""
    return even_slices(count, chunk_size(shape, device_type, scale))


def batch_size(shape: Sequence[int], others: Iterable[Sequence[int]], device_type: str) -> int:
    """The batch size with which a model on a grid of `shape` is measured, on all the `others`."""
    limits = (chunk_size(other, device_type, _FINEST_SCALE) for other in others)
    return min([chunk_size(shape, device_type), *limits])


def pieces(model: nn.Module, count: int, shape: Sequence[int], device_type: str) -> list[slice]:
    """The parts in which `model` is given a batch of `count` samples on a grid of `shape`.

    Our models treat each sample by itself, and are faster on parts that stay in the cache. Any
    other may mix its samples, as BatchNorm does, and so gets the batch whole.
    """
    modules = list(model.modules())
    scales = [scale for module in modules if (scale := getattr(module, "piece_scale", None))]
    kinds = set(map(type, modules)).difference(_PLAIN_MODULES)
    if not scales or not all(kind.__module__.startswith("renobench.") for kind in kinds):
        return [slice(None)]
    return list(chunks(count, shape, device_type, scales[0]))
