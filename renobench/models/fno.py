"""The Fourier neural operator (eq. 4.2)."""

from torch import Tensor, nn

from renobench.models.fourier import FourierNetwork, Layer
from renobench.models.layers import Affine
from renobench.support.options import option


class FourierLayer(Layer):
    """v ← σ(A v)."""

    def forward(self, v: Tensor) -> Tensor:
        return self.activation(self.affine(v))


@option("model", "fno")
class FNO(FourierNetwork):
    """v ← σ(A v), with no σ after the last layer."""

    def first_gain(self, depth: int) -> float:
        # At gain 1 a layer about halves the signal. No stack may lose more than four layers do.
        return 2 ** max(1 - 4 / depth, 0)

    def layer(self, affine: Affine, activation: nn.Module, last: bool) -> nn.Module:
        return FourierLayer(affine, nn.Identity() if last else activation)


@option("model", "fno_alias_free")
class AliasFreeFNO(FNO):
    """v ← P_K σ(A v)."""

    alias_free = True
