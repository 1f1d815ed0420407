"""Audit other libraries' models, unmodified and with random weights, for docs/audited-models.md.

    python -m benchmarks.audited_models [[LIBRARY:]PART_OF_A_NAME]

With a name, it prints those models' whole audits. The libraries pin other versions of torch and
Python, so they go in a folder of their own, without their pins:

    pip install --no-deps --ignore-requires-python --target build/audited \\
        -r benchmarks/audited_models.txt
    export PYTHONPATH=build/audited
"""

import sys
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import renobench


class Case(NamedTuple):
    name: str
    build: Callable[[], nn.Module]
    inputs: Any
    options: dict[str, Any] = {}  # noqa: RUF012


def field(channels: int, *grid: int) -> Tensor:
    """Two random functions with the lower half of the grid's wavenumbers."""
    noise = torch.randn(2, channels, *(n // 2 + 1 for n in grid), generator=torch.manual_seed(0))
    return renobench.resample(noise, grid)


def neuraloperator() -> Iterator[Case]:
    from neuralop.models import FNO, TFNO, UNO
    from neuralop.models.local_no import LocalNO

    x, sizes = field(1, 32, 32), ((12, 12), 1, 1, 16)
    yield Case("FNO", lambda: FNO(*sizes), x)
    yield Case("FNO, `domain_padding=0.1`", lambda: FNO(*sizes, domain_padding=0.1), x)
    yield Case("FNO, 1D", lambda: FNO((12,), 1, 1, 16), field(1, 64))
    yield Case("FNO, `complex_data`", lambda: FNO(*sizes, complex_data=True), x + 1j * x.flip(0))
    yield Case("TFNO", lambda: TFNO(*sizes), x)
    scalings = [[1, 1], [0.5, 0.5], [1, 1], [2, 2]]
    levels = {"uno_out_channels": [16] * 4, "uno_n_modes": [[8, 8]] * 4, "uno_scalings": scalings}
    yield Case("UNO", lambda: UNO(1, 1, 16, channel_mlp_skip="linear", **levels), x)
    yield Case("LocalNO", lambda: LocalNO(*sizes, (32, 32), disco_layers=False), x)


def nvidia_physicsnemo() -> Iterator[Case]:
    from physicsnemo.models.afno import AFNO
    from physicsnemo.models.fno import FNO
    from physicsnemo.models.pix2pix import Pix2Pix
    from physicsnemo.models.srrn import SRResNet
    from physicsnemo.models.transolver import Transolver
    from physicsnemo.models.unet import UNet

    x = field(1, 32, 32)
    yield Case("FNO", lambda: FNO(1, 1, latent_channels=16, num_fno_modes=8), x)
    yield Case("AFNO", lambda: AFNO([32, 32], 1, 1, [4, 4], 48, 2, num_blocks=4), x)
    line = torch.linspace(0, 1, 32)
    call = x.flatten(2).mT, torch.cartesian_prod(line, line).expand(2, -1, -1)
    small = {"n_layers": 2, "n_hidden": 32, "n_head": 4, "slice_num": 8, "use_te": False}
    yield Case("Transolver", lambda: Transolver(1, 1, 2, **small), call, {"grid": (32, 32)})
    yield Case("Pix2Pix", lambda: Pix2Pix(1, 1, 2, 8, n_downsampling=2, n_upsampling=2), x)
    cube = field(1, 12, 12, 12)
    yield Case("SRResNet", lambda: SRResNet(1, 1, 3, 3, 4, 1, scaling_factor=2), cube)
    depths = {"model_depth": 2, "feature_map_channels": [4, 4, 8, 8]}
    yield Case("UNet", lambda: UNet(1, 1, gradient_checkpointing=False, **depths), cube)


def the_well() -> Iterator[Case]:
    from the_well.benchmark import models

    x, sizes = field(2, 32, 32), (2, 2, 2, (32, 32))
    yield Case("UNetClassic", lambda: models.UNetClassic(*sizes, init_features=8), x)
    yield Case("UNetConvNext", lambda: models.UNetConvNext(*sizes, stages=2, init_features=8), x)
    yield Case("DilatedResNet", lambda: models.DilatedResNet(*sizes, blocks=2, hidden_dim=8), x)
    x, sizes, last = field(2, 64, 64).movedim(1, -1), (2, 2, 2, (64, 64)), {"channels_last": True}
    yield Case("AFNO", lambda: models.AFNO(*sizes, hidden_dim=48, n_blocks=2), x, last)
    yield Case("ReFNO", lambda: models.ReFNO(*sizes, hidden_dim=8, blocks=2), x, last)
    yield Case("AViT", lambda: models.AViT(*sizes, 48, 4, processor_blocks=2), x, last)


def diffusers() -> Iterator[Case]:
    from diffusers import AutoencoderKL, UNet2DModel

    x, small = field(3, 32, 32), {"layers_per_block": 1, "norm_num_groups": 4}
    blocks = {
        "down_block_types": ("DownBlock2D", "AttnDownBlock2D"),
        "up_block_types": ("AttnUpBlock2D", "UpBlock2D"),
        "block_out_channels": (16, 32),
    }
    yield Case("UNet2DModel", lambda: UNet2DModel(**blocks, **small), (x, torch.tensor([10, 500])))
    yield Case(
        "AutoencoderKL", lambda: AutoencoderKL(block_out_channels=(16,), **small), field(3, 16, 16)
    )


def main(wanted: str | None = None) -> None:
    print("| Model | Verdict | First finding | Cause | Error | Effect | Other causes |")
    print("|---|---|---|---|--:|--:|---|")
    for library in (neuraloperator, nvidia_physicsnemo, the_well, diffusers):
        package = library.__name__.replace("_", "-")
        if wanted and ":" in wanted and wanted.partition(":")[0] not in package:
            continue
        print(f"| **{package} {version(package)}** |")
        for case in library():
            if wanted and wanted.rpartition(":")[2] not in case.name:
                continue
            torch.manual_seed(0)
            result = renobench.audit(case.build(), case.inputs, **case.options)
            print(result if wanted else _row(case.name, result))


def _row(name: str, result: Any) -> str:
    if not result.findings:
        return f"| {name} | {result.verdict.word}: {result.verdict.reason} |"
    first = result.findings[0]
    place = f"`{first.operation}` at {'/'.join(Path(first.file).parts[-2:])}:{first.line}"
    sizes = ("–" if size is None else f"{size:.2g}" for size in (first.error, first.effect))
    others = ", ".join([*dict.fromkeys(finding.cause for finding in result.findings)][1:])
    cells = name, result.verdict.word, place, first.cause, *sizes, others
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main(*sys.argv[1:])
