"""The BFNO's shortcut: carry g = βh/ln 2, in which softplus is the quick log₂(1 + 2ᵍ).

The change of units goes into the lifting, the biases and the projection, and so costs no pass.
"""

from collections.abc import Sequence
from typing import cast

from torch import Tensor

from renobench.frames.modes import mode_transform
from renobench.frames.operations import is_transformed
from renobench.frames.products import OverChannels
from renobench.frames.residual import LN2, softplus_step
from renobench.models.activations import Softplus
from renobench.models.fourier import FourierNetwork, Layer, Projection
from renobench.models.layers import Affine, Pointwise
from renobench.models.watching import is_watched

_MAX_BETA = 8  # In float32 2ᵍ overflows where βh > 88, which a larger β would make common.


def in_base_two(model: FourierNetwork, bregman: type[Layer], x: Tensor) -> Tensor | None:
    """A network of `bregman` layers on `x`, or None where the shortcut does not serve."""
    if is_transformed() or not (x.is_cpu and len(x) and _is_plain(model, bregman, x.shape[1])):
        return None
    lifting, projection = model.lifting, cast(Projection, model.projection)
    layers = cast(Sequence[Layer], model.layers)
    beta = cast(Softplus, layers[0].activation).beta
    unit, grid = beta / LN2, x.shape[2:]
    g = OverChannels.run(x, unit * lifting.weight, unit * lifting.bias, None)
    for layer in layers:
        k, w = layer.affine.spectral, layer.affine.pointwise
        transform = mode_transform(grid, k.wavenumbers, k.periods, k.real.dtype, x.device)
        if transform.shape != grid:
            return None
        if (g := softplus_step(g, k.real, k.imaginary, w.weight, beta * w.bias, transform)) is None:
            return None
    hidden = OverChannels.run(g, projection.hidden.weight / unit, projection.hidden.bias, None)
    return projection.output(projection.activation(hidden))


def _is_plain(model: FourierNetwork, bregman: type[Layer], channels: int) -> bool:
    """Whether all parts are as built, with one softplus, and nothing needs to see them called."""
    layers, projection = cast(Sequence[Layer], model.layers), model.projection
    return (
        model.may_fold_lifting(channels)
        and type(projection) is Projection
        and type(projection.hidden) is Pointwise
        and not is_watched(projection)
        and all(
            type(layer) is bregman
            and type(layer.affine) is Affine
            and layer.affine.pointwise.bias is not None
            and type(layer.activation) is Softplus
            and layer.activation.beta <= _MAX_BETA
            for layer in layers
        )
        and len({layer.activation.beta for layer in layers}) == 1
    )
