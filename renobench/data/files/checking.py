"""One pass over a file's chosen samples: it refuses bad values, and tells the data's identity."""

import hashlib
from collections.abc import Sequence

import numpy as np

from renobench.data.files.views import GRID_AXES, View
from renobench.kernels.chunks import chunks
from renobench.support.errors import UserError
from renobench.support.terminal import progress


def checked_digests(name: str, views: Sequence[View]) -> list[str]:
    """A hash of each view's values, all of which are finite."""
    digests = []
    with progress(f"Checking {name}", sum(map(len, views))) as advance:
        for view in views:
            digest = hashlib.sha256(repr(view.shape).encode())
            for part in chunks(len(view), view.shape[1:], scale=64):
                values = view[part].numpy()
                if not (finite := np.isfinite(values).reshape(len(values), -1).all(1)).all():
                    raise view.not_finite(part.start + int(finite.argmin()))
                digest.update(values.data)
                advance(len(values))
            digests.append(digest.hexdigest())
    return digests


def require_open_ends(*views: View) -> None:
    """Refuse periodic nodes whose last point repeats the first, as `linspace(0, 1, n)` makes."""
    for dim, axis in enumerate(views[0].native.axes, start=2):
        if axis.kind == "periodic" and axis.size > 2:
            lines = [view[:4].movedim(dim, 0) for view in views]
            if all((v[-1] - v[0]).norm() < 1e-3 * (v[1] - v[0]).norm() for v in lines):
                raise UserError(
                    f"In {views[0].parts[0][0].file.path}, the last point along "
                    f"{GRID_AXES[dim - 2]} repeats the first, but periodic "
                    "values lie at j/n. Save them without it, or read them with data.frame=nodes."
                )
