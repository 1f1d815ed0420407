"""The Bregman Fourier neural operator."""

from torch import Tensor, nn

from renobench.models.fourier import FourierNetwork, Layer
from renobench.models.layers import Affine
from renobench.support.options import option


class BregmanLayer(Layer):
    """v ← σ(σ⁻¹(v) + A v), carried as h = σ⁻¹(v), which needs no inverse and no clamping."""

    def forward(self, h: Tensor) -> Tensor:
        return h + self.affine(self.activation(h))


@option("model", "bfno")
class BFNO(FourierNetwork):
    """h ← h + A σ(h). A starts at zero, so each layer starts as the identity."""

    bregman = True

    def first_gain(self, depth: int) -> float:
        return 0.0

    def layer(self, affine: Affine, activation: nn.Module, last: bool) -> nn.Module:
        return BregmanLayer(affine, activation)


@option("model", "bfno_alias_free")
class AliasFreeBFNO(BFNO):
    """h ← h + A P_K σ(h).

    σ is the gradient of the conjugate Ψ*, so P_K σ is the gradient of Ψ* restricted to the band.
    The layer is a Bregman step for the conjugate of that restriction.
    """

    alias_free = True
