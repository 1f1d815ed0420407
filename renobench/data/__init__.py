"""Data sets: generators, readers of files, and `from_tensors`.

Each class takes the keys of its file in conf/data/ as keywords, with the defaults given there.
"""

from renobench.data.bandlimited import Bandlimited
from renobench.data.files.cno import CNOFile
from renobench.data.files.fno_mat import FNOMat
from renobench.data.files.generic import File
from renobench.data.files.pdebench import PDEBench
from renobench.data.files.tensors import from_tensors
from renobench.data.files.well import Well
from renobench.data.pde.advection import Advection
from renobench.data.pde.allen_cahn import AllenCahn
from renobench.data.pde.burgers import Burgers
from renobench.data.pde.darcy import Darcy
from renobench.data.pde.navier_stokes import NavierStokes
from renobench.data.pde.poisson import Poisson
from renobench.data.pde.wave import Wave
from renobench.data.random_pairs import RandomPairs
from renobench.data.source import Dataset, Source

__all__ = [
    "Advection",
    "AllenCahn",
    "Bandlimited",
    "Burgers",
    "CNOFile",
    "Darcy",
    "Dataset",
    "FNOMat",
    "File",
    "NavierStokes",
    "PDEBench",
    "Poisson",
    "RandomPairs",
    "Source",
    "Wave",
    "Well",
    "from_tensors",
]
