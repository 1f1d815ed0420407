"""The ε sweep, the audit and the report."""

import itertools
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import torch
import yaml
from neuralop.models import FNO as PeerFNO
from torch import Tensor, nn

from benchmarks.harness import DEVICE, Line, command_cost, costs
from benchmarks.peer import relative_error, twin
from renobench import audit
from renobench.frames import Frame
from renobench.measures.evaluation import EXTRAS, measure
from renobench.models import FNO

TRAINING = Frame.of("periodic", (61, 61))


def _by_fft(x: Tensor, size: int) -> Tensor:
    """Resampling as a user would write it. It drops the Nyquist mode of even grids."""
    k = (min(x.shape[-1], size) - 1) // 2
    spectrum = torch.fft.rfft2(x, norm="forward")
    kept = spectrum.new_zeros(*x.shape[:2], size, size // 2 + 1)
    for rows in (slice(k + 1), slice(-k, None)):
        kept[..., rows, : k + 1] = spectrum[..., rows, : k + 1]
    return torch.fft.irfft2(kept, (size, size), norm="forward")


@torch.no_grad()
def plain_loop(model: nn.Module, x: Tensor, sizes: Sequence[int]) -> list[float]:
    output = model(x)
    return [float(relative_error(_by_fft(model(_by_fft(x, n)), 61), output)) for n in sizes]


def sweep(_: Path) -> Iterator[Line]:
    ours, theirs = FNO(width=32, max_wavenumber=8).to(DEVICE), twin(2, 32, 4, 8).to(DEVICE).eval()
    x = torch.randn(8, 1, 61, 61, device=DEVICE)
    for name, sizes in (
        ("100 odd sizes, 23² to 221²", range(23, 222, 2)),
        ("100 sizes, 31² to 130²", range(31, 131)),
    ):
        frames = [TRAINING.at(n) for n in sizes]
        works = [partial(measure, ours, x, TRAINING, frames, extras=e) for e in ((), EXTRAS)]
        only_eps, every, peer = costs(*works, partial(plain_loop, theirs, x, sizes), least=1)
        yield Line(f"ε sweep, {name}", only_eps, peer)
        yield Line("  with shift error and out-of-band", every)
    frames = [TRAINING.at(n) for n in (62, 121)]
    inputs = (torch.randn(count, 1, 61, 61, device=DEVICE) for count in (32, 320))
    small, large = costs(*(partial(measure, ours, v, TRAINING, frames) for v in inputs), least=2)
    note = f"{large.seconds / small.seconds:.1f}× the time, "
    note += f"{large.bytes / small.bytes:.1f}× the memory"
    yield Line("ε sweep, 10× the samples", large, note=note)


def audits(_: Path) -> Iterator[Line]:
    x = torch.randn(4, 1, 61, 61)
    model = PeerFNO((16, 16), 1, 1, 32).to(DEVICE)
    yield Line("audit of neuraloperator's FNO", *costs(partial(audit, model, x), least=1))
    small, large = costs(
        *(partial(audit, FNO(width=8, depth=n).to(DEVICE), x) for n in (4, 40)), least=1
    )
    yield Line(
        "audit, 10× the layers", large, note=f"{large.seconds / small.seconds:.1f}× the time"
    )


def report(folder: Path) -> Iterator[Line]:
    """1,000 copies of one real run, with the settings of a sweep over three keys and five seeds."""
    command_cost(
        "run data.n_train=8 data.n_val=2 data.n_test=2 model.width=2 hydra.run.dir=one", folder
    )
    settings = yaml.safe_load((folder / "one/config.yaml").read_text())
    sweep_keys = itertools.product(("fno", "bfno"), range(1, 11), range(1, 11), range(5))
    for number, (model, width, depth, seed) in enumerate(sweep_keys):
        run = folder / "many" / str(number)
        shutil.copytree(folder / "one", run, ignore=shutil.ignore_patterns("*.p*"))
        settings["model"] |= {"name": model, "width": width, "depth": depth}
        (run / "config.yaml").write_text(yaml.safe_dump(settings | {"seed": seed}))
    yield Line("renobench report, 1,000 runs", command_cost("report runs=many", folder))
