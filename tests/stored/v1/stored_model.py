from torch import nn


class Net(nn.Sequential):
    def __init__(self, out_channels):
        super().__init__(nn.Conv1d(1, 2, 1), nn.Tanh(), nn.Conv1d(2, out_channels, 1))
