"""The residual FNO: the Bregman paper's control."""

from torch import Tensor, nn

from renobench.models.fourier import FourierNetwork, Layer
from renobench.models.layers import Affine
from renobench.support.options import option


class ResidualLayer(Layer):
    """v ← v + σ(A v)."""

    def forward(self, v: Tensor) -> Tensor:
        return v + self.activation(self.affine(v))


@option("model", "resfno")
class ResFNO(FourierNetwork):
    """v ← v + σ(A v)."""

    def first_gain(self, depth: int) -> float:
        return min(4 / depth, 1)  # The updates add up, and no stack may add more than four do.

    def layer(self, affine: Affine, activation: nn.Module, last: bool) -> nn.Module:
        return ResidualLayer(affine, activation)
