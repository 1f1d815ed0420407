"""Running out of memory is no finding about a model."""

import re
from collections.abc import Callable

import torch

from renobench.support.errors import UserError

# Only torch's own GPU allocator raises a special class. The CPU's, CUDA itself, cuFFT, cuBLAS and
# cuDNN raise a RuntimeError.
_MESSAGES = re.compile(r"out of memory|ALLOC(ATION)?_FAILED|DefaultCPUAllocator|bad_alloc")


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation has failed, on any device."""
    kinds = MemoryError | torch.OutOfMemoryError
    return isinstance(error, kinds) or bool(_MESSAGES.search(str(error)))


def in_batches_that_fit[T](work: Callable[[int], T], size: int) -> T:
    """`work(size)`, started again with half the batch size whenever it runs out of memory."""
    while True:
        try:
            return work(size)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if size == 1:
                raise UserError(
                    "The model ran out of memory on a single sample. "
                    "Choose coarser resolutions, or a larger device."
                ) from error
        size //= 2
