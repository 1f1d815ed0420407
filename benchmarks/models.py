"""Training steps and inference."""

import math
import statistics
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from benchmarks.harness import DEVICE, Cost, Line, Work, costs, grid_name, in_new_process
from benchmarks.peer import relative_error, twin
from renobench import models
from renobench.frames import Frame
from renobench.kernels.modes import ByProducts, mode_count, mode_transform
from renobench.kernels.products import multiply
from renobench.measures.batch import Batch
from renobench.measures.samples import Split
from renobench.runs.settings import Cure
from renobench.training.losses import Lp
from renobench.training.objective import Objective

WIDTH, DEPTH = 32, 4
# The grid, the batch and the largest wavenumber.
TUNED = [
    ((61, 61), 16, 8),
    ((61, 61), 8, 30),
    ((64, 64), 16, 8),
    ((16, 16), 16, 4),
    ((128, 128), 8, 8),
    ((256,), 32, 16),
    ((4096,), 8, 512),
    ((16384,), 4, 64),
    ((65536,), 2, 16),
    ((16, 16, 16), 4, 7),
    ((32, 32, 32), 2, 6),
    ((33, 33), 128, 8),
    ((256, 256), 2, 16),
    ((512, 512), 1, 12),
    ((64, 64, 64), 1, 8),
]
HELD_OUT = [
    ((1021,), 64, 32),
    ((6000,), 16, 24),
    ((45, 45), 48, 10),
    ((97, 97), 1, 16),
    ((200, 200), 3, 20),
    ((31, 31, 31), 4, 4),
    ((40, 40, 40), 2, 9),
]


def our_step(model: nn.Module, x: Tensor) -> Work:
    """Forward, backward and Adam, as `renobench train` does them."""
    optimizer = torch.optim.Adam(model.to(DEVICE).parameters(), 1e-4, fused=True)
    frame = Frame.of("periodic", x.shape[2:])
    objective = Objective.on(Split(x, x, frame), Lp(2), Cure())

    def step() -> None:
        objective.backpropagate(model, Batch(x, frame, x), frame)
        optimizer.step()
        model.zero_grad()

    return step


def plain_step(model: nn.Module, x: Tensor, fused: bool = False) -> Work:
    """A step of a plain loop. The peer's weights are complex, which fused Adam refuses."""
    optimizer = torch.optim.Adam(model.to(DEVICE).parameters(), 1e-4, fused=fused)

    def step() -> None:
        relative_error(model(x), x).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def inference(model: nn.Module, x: Tensor) -> Work:
    return torch.no_grad()(lambda: model(x))


def forward_operations(shape: tuple[int, ...], batch: int, m: int) -> float | None:
    """The floating-point operations in the FNO's matrix products, if it has one for each axis."""
    dim, points = len(shape), math.prod(shape)
    kind = mode_transform(shape, (m,) * dim, (1.0,) * dim, torch.float32, DEVICE)
    if not isinstance(kind, ByProducts):
        return None
    transform = sum((2 * m + 1) ** (i + 1) * math.prod(shape[i:]) for i in range(dim))
    mixing = WIDTH * (points + 4 * mode_count([m] * dim))
    layers = DEPTH * WIDTH * (2 * transform + mixing)
    return 2 * batch * (layers + points * WIDTH * (2 * WIDTH + 3))


def fno(_: Path) -> Iterator[Line]:
    square = torch.randn(2048, 2048, device=DEVICE)
    fastest = min(
        c.seconds
        for c in costs(lambda: square @ square, torch.no_grad()(lambda: multiply(square, square)))
    )
    rate = 2 * 2048**3 / fastest
    yield Line("matrix-product rate", note=f"{rate / 1e9:.0f} GFLOP/s")
    ratios: dict[str, list[float]] = {"step": [], "inference": []}
    for shape, batch, m in TUNED + HELD_OUT:
        x = torch.randn(batch, 1, *shape, device=DEVICE)
        ours = models.FNO(len(shape), 1, 1, WIDTH, DEPTH, m)
        theirs, operations = twin(len(shape), WIDTH, DEPTH, m), forward_operations(shape, batch, m)
        for kind, passes, works in (
            ("step", 3, (our_step(ours, x), plain_step(theirs, x))),
            ("inference", 1, (inference(ours, x), inference(theirs, x))),
        ):
            cost, peer = costs(*works, budget=6 if not ratios[kind] else 1.5)
            notes = (
                [f"{passes * operations / cost.seconds / rate:.0%} of rate"] if operations else []
            )
            if (shape, batch, m) in HELD_OUT:
                notes.append("held out")
            name = f"FNO {kind} {grid_name(shape)}, batch {batch}, k≤{m}"
            yield (line := Line(name, cost, peer, ", ".join(notes)))
            ratios[kind].append(line.ratio)
    for kind, values in ratios.items():
        whole, held = (statistics.geometric_mean(part) for part in (values, values[len(TUNED) :]))
        note = f"{whole:.1f}× (held out {held:.1f}×), least {min(values):.1f}×"
        yield Line(f"FNO {kind}, geometric mean", note=note)


def alone(_: Path) -> Iterator[Line]:
    """A user's own loop, each side in a process of its own, without and with `tune_process`."""
    for tuned, note in (False, "as Python starts"), (True, "after tune_process()"):
        rounds = [
            [in_new_process(_step_alone, ours, tuned) for ours in (True, False)] for _ in range(3)
        ]
        sides = (sorted(side, key=lambda cost: cost.seconds) for side in zip(*rounds, strict=True))
        yield Line("FNO step 61², batch 16, k≤8, in a user's loop", *(s[1] for s in sides), note)


def _step_alone(ours: bool, tuned: bool) -> Cost:
    model = models.FNO(2, 1, 1, WIDTH, DEPTH, 8) if ours else twin(2, WIDTH, DEPTH, 8)
    step = plain_step(model, torch.randn(16, 1, 61, 61, device=DEVICE), fused=ours)
    return costs(step, budget=3, tuned=tuned)[0]


def others(_: Path) -> Iterator[Line]:
    x = torch.randn(16, 1, 61, 61, device=DEVICE)
    for name in models.__all__:
        if name not in ("FNO", "SpectralConv"):
            sizes = {"width": WIDTH, "max_wavenumber": 8}
            model = getattr(models, name)(**sizes if "FNO" in name else {})
            baseline = (models.BFNO if name == "AliasFreeBFNO" else models.FNO)(**sizes)
            # Two at a time, because the work that follows the peer finds colder caches.
            step, base = costs(work := our_step(model, x), our_step(baseline, x), budget=6)
            note = f"{step.seconds / base.seconds:.2f} {type(baseline).__name__} steps"
            peer = None
            if "FNO" in name:
                step, peer = costs(work, plain_step(twin(2, WIDTH, DEPTH, 8), x), budget=3)
            yield Line(f"{name} step 61², batch 16", step, peer, note)
            yield Line(f"{name} inference 61², batch 16", *costs(inference(model, x), budget=0.3))


def scaling(_: Path) -> Iterator[Line]:
    for shapes in (((6554,), (65536,)), ((162, 162), (512, 512)), ((30,) * 3, (64, 65, 65))):
        inputs = (torch.randn(2, 1, *shape, device=DEVICE) for shape in shapes)
        steps = (our_step(models.FNO(x.ndim - 2, 1, 1, WIDTH, DEPTH, 8), x) for x in inputs)
        small, large = costs(*steps, least=3)
        note = f"{large.seconds / small.seconds:.1f}× the time"
        yield Line(f"FNO step, 10× the points of {grid_name(shapes[0])}", large, note=note)
