"""Models from (batch, channel, *grid) to (batch, channel, *grid), in one to three dimensions."""

from renobench.models.bfno import BFNO, AliasFreeBFNO
from renobench.models.cnn import CNN
from renobench.models.cno import CNO
from renobench.models.deeponet import DeepONet
from renobench.models.fno import FNO, AliasFreeFNO
from renobench.models.layers import SpectralConv
from renobench.models.resfno import ResFNO
from renobench.models.sno import SNO
from renobench.models.unet import UNet

__all__ = [
    "BFNO",
    "CNN",
    "CNO",
    "FNO",
    "SNO",
    "AliasFreeBFNO",
    "AliasFreeFNO",
    "DeepONet",
    "ResFNO",
    "SpectralConv",
    "UNet",
]
