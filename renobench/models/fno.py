"""The Fourier neural operator (eq. 4.2)."""

from collections.abc import Iterable
from typing import cast

from torch import Tensor, nn

from renobench.models.fourier import FourierNetwork, Layer
from renobench.models.layers import Affine, activated
from renobench.support.options import option


class FourierLayer(Layer):
    def forward(self, v: Tensor) -> Tensor:
        return activated(self.activation, self.affine, v)


@option("model", "fno")
class FNO(FourierNetwork):
    """v ← σ(A v), with no σ after the last layer."""

    def first_gain(self, depth: int) -> float:
        # At gain 1 a layer about halves the signal. No stack may lose more than four layers do.
        return 2 ** max(1 - 4 / depth, 0)

    def layer(self, affine: Affine, activation: nn.Module, last: bool) -> nn.Module:
        return FourierLayer(affine, nn.Identity() if last else activation)

    def _network(self, x: Tensor) -> Tensor:
        """The lifting and the first A are both affine, so A may act on the few channels of `x`."""
        if not self._folds(x.shape[1]):
            return super()._network(x)
        first, *later = cast(Iterable[FourierLayer], self.layers)
        v = first.activation(first.affine.after(self.lifting, x))
        for layer in later:
            v = layer(v)
        return self.projection(v)

    def _folds(self, channels: int) -> bool:
        """Whether that pays, and a user has not changed or hooked what it would skip."""
        first = next(self.layers.children(), None)
        return (
            type(first) is FourierLayer
            and type(first.affine) is Affine
            and self.may_fold_lifting(channels)
            and channels <= self.lifting.out_features / 4
        )


@option("model", "fno_alias_free")
class AliasFreeFNO(FNO):
    """v ← P_K σ(A v)."""

    alias_free = True
