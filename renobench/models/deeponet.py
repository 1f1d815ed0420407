"""DeepONet: a branch network weighs the basis functions that a trunk network learns."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from renobench.frames import Frame
from renobench.measures.wrapper import Wrapped
from renobench.models.activations import make_activation
from renobench.models.layers import feed_forward
from renobench.models.model import FixedGridModel
from renobench.support.options import DEFAULT, option
from renobench.support.schema import Count, Depth, Dimension

_TRUNK_WAVENUMBER = 8


@option("model", "deeponet")
class DeepONet(FixedGridModel):
    """u(c)(x) = Σᵢ branchᵢ(c) trunkᵢ(x), over `width` terms.

    Args:
        width: The number of terms, and the size of the hidden layers of both networks.
        depth: The number of those layers.
        activation: The name of σ.
    """

    def __init__(
        self,
        dim: Dimension = 2,
        in_channels: Count = 1,
        out_channels: Count = 1,
        width: Count = DEFAULT,
        depth: Depth = DEFAULT,
        activation: str = DEFAULT,
        frame: Frame | None = None,
    ) -> None:
        super().__init__(dim, frame)
        self.wrapped = Wrapped(
            _Network(in_channels, out_channels, width, depth, activation, self.frame), self.frame
        )


class _Network(nn.Module):
    features: Tensor

    def __init__(
        self, inputs: int, outputs: int, width: int, depth: int, activation: str, frame: Frame
    ) -> None:
        super().__init__()
        # The trunk sees each coordinate through the first basis functions of its axis.
        indices = np.indices(frame.shape).reshape(frame.dim, -1)
        features = [
            axis.space.basis(axis.points(), axis.space.modes(_TRUNK_WAVENUMBER))[index]
            for axis, index in zip(frame.axes, indices, strict=True)
        ]
        self.register_buffer("features", torch.tensor(np.hstack(features)).float(), False)
        hidden, sigma = [width] * depth, make_activation(activation)
        self.points = math.prod(frame.shape)
        self.branch = feed_forward([inputs * self.points, *hidden, outputs * width], sigma)
        self.trunk = feed_forward([self.features.shape[1], *hidden, width], sigma)

    def forward(self, x: Tensor) -> Tensor:
        basis = self.trunk(self.features)
        # Adam moves all weights of a neuron at once, so a wide input must be scaled down.
        weights = self.branch(x.flatten(1) / self.points**0.25).unflatten(1, (-1, basis.shape[1]))
        return (weights @ basis.T).unflatten(2, x.shape[2:]) / math.sqrt(basis.shape[1])
