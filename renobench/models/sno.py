"""The spectral neural operator (eq. 4.3)."""

import math

from torch import Tensor, nn

from renobench.frames import Frame, change_frame
from renobench.models.activations import make_activation
from renobench.models.layers import SpectralConv, feed_forward
from renobench.models.model import Model
from renobench.support.options import DEFAULT, option
from renobench.support.schema import Count, Depth, Dimension, Natural


@option("model", "sno")
class SNO(Model):
    """Analysis, a network from coefficients to coefficients, and synthesis.

    On periodic data a linear map of each mode of the whole training band runs beside the dense
    network. Any frame is taken through eq. 3.6.

    Args:
        width: The size of the dense network's hidden layers.
        depth: The number of those layers.
        max_wavenumber: The largest wavenumber that it sees.
        activation: The name of σ.
    """

    def __init__(
        self,
        dim: Dimension = 2,
        in_channels: Count = 1,
        out_channels: Count = 1,
        width: Count = DEFAULT,
        depth: Depth = DEFAULT,
        max_wavenumber: Natural = DEFAULT,
        activation: str = DEFAULT,
        frame: Frame | None = None,
    ) -> None:
        super().__init__(dim, frame)
        bandlimits = [axis.bandlimit for axis in self.frame.axes]
        self.max_wavenumber = [min(max_wavenumber, k) for k in bandlimits]
        self.modes = self.frame.spectral(max_wavenumber)
        count = math.prod(self.modes.shape)
        sizes = [in_channels * count, *[width] * depth, out_channels * count]
        self.dense = feed_forward(sizes, make_activation(activation))
        # The coefficients of a function of unit norm are of this size; the network wants 1.
        self.scale = count**-0.5
        self.band = Frame.band(bandlimits)
        self.linear = None
        if self.frame.periodic:
            self.linear = SpectralConv(in_channels, out_channels, bandlimits)
            for parameter in self.linear.parameters():
                nn.init.zeros_(parameter)

    def forward(self, x: Tensor, frame: Frame | None = None) -> Tensor:
        frame = self.frame_of(x, frame)
        coefficients = change_frame(x, frame, self.modes).flatten(1)
        coefficients = self.scale * self.dense(coefficients / self.scale)
        y = change_frame(coefficients.unflatten(1, (-1, *self.modes.shape)), self.modes, frame)
        if self.linear is not None:
            y = y + change_frame(self.linear(change_frame(x, frame, self.band)), self.band, frame)
        return y.contiguous()
