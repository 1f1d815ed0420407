"""How many samples are worked on at once. It follows from sizes alone, so every run repeats it."""

import math
from collections.abc import Iterable, Iterator, Sequence

from torch import nn

# Hidden tensors of about this many grid points stay in a CPU's cache.
_CPU_POINTS, _GPU_POINTS = 2**15, 2**20
# So many chunks are read from a file at once, drawn by a solver to sort by their number of time
# steps, and stepped together.
READ_SCALE, DRAW_SCALE, STEP_SCALE = 32, 32, 8
_FINEST_SCALE = 32  # On the finest grid of an evaluation, a batch may be so many chunks.

# Modules that treat each sample by itself: our models' parts, our wrappers, and a few of torch's.
_MODELS = "renobench.models."
_OUR_PACKAGES = (_MODELS, "renobench.measures.", "renobench.training.")
_TORCH_MODULES = (nn.Sequential, nn.Identity, nn.Linear, nn.GroupNorm)
# A piece is this many chunks, or many more for the models without wide hidden tensors on the grid.
_PIECE_SCALE, _GRIDLESS_PIECE_SCALE = 2, 64
_GRIDLESS_MODELS = {"SNO", "DeepONet"}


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

    Our models treat each sample by itself, so parts keep their memory from growing with the batch.
    Any other may mix its samples, as BatchNorm does, and so gets the batch whole.
    """
    modules = list(model.modules())
    if not (any(map(_is_from_models, modules)) and all(map(_is_samplewise, modules))):
        return [slice(None)]
    is_gridless = any(type(module).__name__ in _GRIDLESS_MODELS for module in modules)
    scale = _GRIDLESS_PIECE_SCALE if is_gridless else _PIECE_SCALE
    return list(chunks(count, shape, device_type, scale))


def _is_samplewise(module: nn.Module) -> bool:
    """Whether the module's class is known, and it holds no function from elsewhere."""
    functions = filter(callable, vars(module).values())
    is_known = type(module) in _TORCH_MODULES or type(module).__module__.startswith(_OUR_PACKAGES)
    return is_known and all(map(_is_from_models, functions))


def _is_from_models(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).startswith(_MODELS)
