"""The Fourier neural operator (eq. 4.2)."""

from collections.abc import Iterable
from typing import cast

from torch import Tensor, nn

from renobench.models.fourier import FourierNetwork, Layer
from renobench.models.layers import Affine, activated, is_watched


class FourierLayer(Layer):
    def forward(self, v: Tensor) -> Tensor:
        return activated(self.activation, self.affine, v)


class FNO(FourierNetwork):
    """v ← σ(A v), with no σ after the last layer."""

    def first_gain(self, depth: int) -> float:
        # At gain 1 a layer about halves the signal. No stack may lose more than four layers do.
        return 2 ** max(1 - 4 / depth, 0)

    def layer(self, affine: Affine, activation: nn.Module, last: bool) -> nn.Module:
        return FourierLayer(affine, nn.Identity() if last else activation)

    def hidden(self, x: Tensor) -> Tensor:
        """The lifting and the first A are both affine, so A may act on the few channels of `x`."""
        lifting, channels = self.lifting, x.shape[1]
        pays = channels == lifting.in_features and 4 * channels <= lifting.out_features
        if not pays or is_watched(lifting, self.layers):
            return super().hidden(x)
        first, *later = cast(Iterable[FourierLayer], self.layers)
        v = first.activation(first.affine.after(lifting, x))
        for layer in later:
            v = layer(v)
        return v


class AliasFreeFNO(FNO):
    """v ← P_K σ(A v)."""

    alias_free = True
