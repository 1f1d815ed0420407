"""Randomness without state: all of it follows from the seed and a step's number."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np
import torch


class Stream(IntEnum):
    WEIGHTS = 0
    ORDER = 1
    STEP = 2


def reseed(seed: int, stream: Stream, number: int, device: torch.device) -> np.random.Generator:
    """Seed every global generator, on which a user's model may draw, and return one of our own."""
    generator = np.random.default_rng([number, stream, seed])
    drawn = int(generator.integers(2**32))
    random.seed(drawn)
    np.random.seed(drawn)
    torch.default_generator.manual_seed(drawn)
    if device.type == "cuda":
        torch.cuda.manual_seed_all(drawn)
    return generator


@contextmanager
def own_randomness() -> Iterator[None]:
    """Leave the global generators as they were, for the caller's own draws."""
    python, numpy = random.getstate(), np.random.get_state()
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
