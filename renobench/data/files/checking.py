"""One pass over a file's chosen samples, which hashes them and refuses what would mislead."""

import hashlib
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from renobench.data.files.field import GRID_AXES
from renobench.data.files.views import View
from renobench.support.errors import UserError

_MAX_CAST_ERROR = 0.03  # as a share of the variation; 101325 + O(1) has 0.002
_FLOAT64_ZERO = 500 * torch.finfo(torch.float64).eps  # A solver's constant varies by about this.


def checked_digest(view: View, observe: Callable[[Tensor], object] | None = None) -> str:
    """A hash of the view's values in float32, which must hold them.

    `observe` is given the same values, (sample, channel, *grid), a few samples at a time.
    """
    fields = [field for fields in view.fields for field in fields]
    is_exact = all(np.can_cast(field.array.dtype, np.float32) for field in fields)
    digest, cast = hashlib.sha256(repr(view.shape).encode()), _CastError()
    for _, values in view.pieces(view.numbers, np.float32 if is_exact else np.float64):
        rounded = values.float()
        digest.update(rounded.numpy().data)
        if not is_exact:
            cast.add(values, rounded)
        if observe:
            observe(rounded)
    owners = [field for field in view.fields[0] for _ in range(field.channels)]
    for channel, share in cast.shares().items():
        if share > _MAX_CAST_ERROR:
            raise UserError(
                f"Computing in float32 would round away {min(share, 1):.0%} of the variation of "
                f"{owners[channel].name} in {owners[channel].file.path}. Subtract its offset or "
                "change its unit, or save it as float32 if it is meant to be constant."
            )
    return digest.hexdigest()


class _CastError:
    """How much of each channel's variation, in space and among the samples, a cast loses."""

    def __init__(self) -> None:
        self.first: Tensor | None = None
        self.squares = torch.zeros((), dtype=torch.float64)

    def add(self, values: Tensor, rounded: Tensor) -> None:
        both = torch.stack([values, rounded - values]).flatten(3)  # (2, sample, channel, point)
        if self.first is None:
            self.first = both[:, :1].clone()
        parts = both, both - both.mean(3, keepdim=True), both - self.first
        self.squares = self.squares + torch.stack([part.square().sum((1, 3)) for part in parts])

    def shares(self) -> dict[int, float]:
        if self.first is None:
            return {}
        norms = self.squares.sqrt()
        size, variation, error = norms[0, 0], norms[1:, 0], norms[1:, 1]
        shares = (error / variation).where(variation > _FLOAT64_ZERO * size, 0)
        return dict(enumerate(shares.amax(0).tolist()))


def require_open_ends(*views: View) -> None:
    """Refuse periodic nodes whose last point repeats the first, as `linspace(0, 1, n)` makes."""
    for dim, axis in enumerate(views[0].native.axes, start=2):
        if axis.kind == "periodic" and axis.size > 2:
            lines = [view[:4].movedim(dim, 0) for view in views]
            if all((v[-1] - v[0]).norm() < 1e-3 * (v[1] - v[0]).norm() for v in lines):
                raise UserError(
                    f"In {views[0].fields[0][0].file.path}, the last point along "
                    f"{GRID_AXES[dim - 2]} repeats the first, but periodic "
                    "values lie at j/n. Save them without it, or read them with data.frame=nodes."
                )
