"""Plant one fault in a generated program, and count how often the audit names it.

python -m benchmarks.planted [PROGRAMS [FIRST_SEED]]
"""

import importlib.util
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import torch

import renobench
from renobench.frames import Frame, change_frame

WIDTH = 3
# Each block maps the field x to a field. `n` is its size, `d` its dimension, `axes` its grid axes.
SOUND = [
    "x = self.mix(x)",
    "x = x + 0.5 * self.mix(x)",
    "x = self.linear(x.movedim(1, -1)).movedim(-1, 1)",
    "x = self.linear(x.flatten(2).transpose(1, 2)).transpose(1, 2).reshape(x.shape)",
    "total = x.sum(axes, keepdim=True)\ncount = n**d\nx = x + total / count",
    "x = x * n\nx = x.flip(1) - 0.5 * x\nx = x / n",
    "x = x * torch.sigmoid(self.linear(x.mean(axes)))[(..., *[None] * d)]",
    "y = x.clone()\ny[:, :1] *= 2\ny[:, 1:].add_(x[:, :1])\nx = y",
    "a, b = x.split([1, 2], dim=1)\nx = torch.cat([b, a], dim=1)",
    "x = x.roll(2, -1)\nx = self.mix(x)\nx = x.roll(-2, -1)",
    "y = F.pad(x, (2, 2) * d)\nx = y[(..., *[slice(2, -2)] * d)]",
    "y = renobench.resample(x, 36)\ny = F.gelu(y)\n"
    "x = x + renobench.resample(renobench.resample(y, 7), n)",
    "if self.periodic:\n    z = torch.fft.fftn(x, dim=axes)\n"
    "    k = torch.fft.fftfreq(n, 1 / n)\n"
    "    x = torch.fft.ifftn(z * torch.exp(-0.02 * k**2), dim=axes).real",
    "if self.periodic:\n    z = torch.fft.rfft(x)\n    out = torch.zeros_like(z)\n"
    "    out[..., :4] = z[..., :4] * (1 - 0.5j * torch.arange(4))\n"
    "    x = x + torch.fft.irfft(out, n)",
]
ON_ANY_FRAME = [block for block in SOUND if "resample" not in block]
# The lines that may be blamed end in "#".
FAULTS = {
    "pointwise": [
        "x = F.gelu(x) #",
        "x = x - x.mean(axes, keepdim=True)\nx[:, :1].relu_() #",
        "y = self.mix(x)\nx = x * y #",
        "x = torch.where(x > x.mean(axes, keepdim=True), x, 0.1 * x) #",
        "x = x + F.layer_norm(x.movedim(1, -1), [3]).movedim(-1, 1) #",
        "x = x + x.softmax(1) #",
    ],
    "stencil": [
        "x = self.zero_padded(x) #",
        "x = self.circular(x) #",
        "y = F.pad(x, (1, 1) * d, mode='circular')\nx = self.valid(y) #",
        "x = getattr(F, f'avg_pool{d}d')(x, 3, 1, 1) #",
        "y = x.roll(1, -1) #\nx = x + y",
        "y = x.roll(-1, -1) - x.roll(1, -1) #\ny = y * n / 2\nx = x + 0.05 * y",
        "x = torch.cat([x[..., 1:], x[..., :1]], -1) #",
        "k = torch.fft.rfftfreq(n) #\nz = torch.fft.rfft(x) * torch.exp(-30 * k**2)\n"
        "x = torch.fft.irfft(z, n)",
    ],
    "padding": [
        "y = F.pad(x, (4, 4)) #\nz = torch.fft.rfft(y)\nz[..., 5:] = 0\n"
        "y = torch.fft.irfft(z, n + 8)\nx = y[..., 4:-4]",
        "y = x[..., 1:-1] #\nx = F.pad(y, (1, 1))",
    ],
    "resampling": [
        "y = getattr(F, f'avg_pool{d}d')(x, 2) #\nx = F.interpolate(y, x.shape[2:]) #",
        "y = x[(..., *[slice(None, None, 2)] * d)] #\nx = x + renobench.resample(y, n)",
        "y = self.patches(x) #\nx = x + renobench.resample(y, n)",
    ],
    "fixed_grid": [
        "x = x - self.mean #",
        "table = self.table[:n] #\nx = x + table",
        "x = x.reshape(len(x), 3, self.mean.numel()).reshape(x.shape) #",
    ],
    "scale": [
        "x = x * 16 / n #",
        "total = x.sum(axes, keepdim=True) #\nx = x + total / 16**d",
        "z = torch.fft.rfft(x, norm='ortho')\nx = 4 * torch.fft.irfft(z, n) #",
        "k = torch.fft.rfftfreq(n) #\nx = x + torch.fft.irfft(torch.fft.rfft(x) * 3j * k, n)",
    ],
    "parity": [
        "z = torch.fft.fftshift(torch.fft.fft(x), dim=-1)\nz = torch.fft.fftshift(z, dim=-1) #\n"
        "x = torch.fft.ifft(z).real",
    ],
    "nyquist": [
        "x = F.instance_norm(x) #",
        "x = F.group_norm(x, 1) #",
        "energy = x.var(axes, correction=0, keepdim=True) #\nx = x / energy",
    ],
    "position": [
        "ramp = torch.linspace(0, 1, n) #\nx = x + ramp",
        "j = torch.arange(n) #\nwave = torch.sin(j / 2)\nx = x + wave",
    ],
    "boundary": [
        "z = torch.fft.rfft(x)\nz[..., 4:] = 0\nx = x + torch.fft.irfft(z, n) #",
    ],
}
_HEAD = """\
import torch, renobench
from torch import nn
from torch.nn import functional as F

class Block(nn.Module):
    def __init__(self, d, n, periodic):
        super().__init__()
        conv = getattr(nn, f"Conv{d}d")
        self.mix, self.linear, self.periodic = conv(3, 3, 1), nn.Linear(3, 3), periodic
        self.zero_padded, self.valid = conv(3, 3, 3, padding=1), conv(3, 3, 3)
        self.circular = conv(3, 3, 3, padding=1, padding_mode="circular")
        self.patches = conv(3, 3, 2, 2)
        self.register_buffer("mean", torch.randn([n] * d))
        self.table = nn.Parameter(torch.randn(64))
"""
_CLASS = """
class Block{}(Block):
    def forward(self, x):
        n, d, axes = x.shape[-1], x.ndim - 2, tuple(range(2, x.ndim))
{}
        return x
"""


class Outcome(NamedTuple):
    planted: str | None  # The cause, or None in an equivalent program.
    code: str
    cause: str | None  # That of the first finding.
    right_line: bool
    alarm: bool  # Whether there is a finding, or a verdict other than "equivalent".


def trial(seed: int, cause: str | None, folder: Path) -> Outcome:
    """Audit a random program of two to four modules, with a fault of this `cause` in one."""
    chance = random.Random(seed)
    torch.manual_seed(seed)
    fault = chance.choice(FAULTS[cause]) if cause else ""
    kind = "centres" if cause == "boundary" else "periodic"
    dim = chance.choice([1, 2, 2])
    n = chance.choice([12, 16] if cause == "nyquist" else [12, 13, 15, 16, 17])
    sound = SOUND if kind == "periodic" else ON_ANY_FRAME
    modules = [chance.choices(sound, k=chance.randint(1, 3)) for _ in range(chance.randint(2, 4))]
    host = chance.choice(modules)
    host.insert(chance.randint(0, len(host)), fault)
    bodies = ("\n".join(blocks).replace("\n", "\n" + " " * 8) for blocks in modules)
    source = _HEAD + "".join(_CLASS.format(i, " " * 8 + body) for i, body in enumerate(bodies))
    path = folder / f"program_{cause}_{seed}.py"
    path.write_text(source)
    specification = importlib.util.spec_from_file_location(path.stem, path)
    assert specification and specification.loader
    specification.loader.exec_module(program := importlib.util.module_from_spec(specification))
    classes = (getattr(program, f"Block{i}") for i in range(len(modules)))
    model = torch.nn.Sequential(*(block(dim, n, kind == "periodic") for block in classes))

    # White noise, or for a third of the programs a function of the five lowest wavenumbers.
    frame = Frame.of(kind, [n] * dim)
    coarse = frame.at(11) if cause != "nyquist" and chance.random() < 1 / 3 else frame
    inputs = change_frame(0.5 + torch.randn(2, WIDTH, *coarse.shape), coarse, frame)
    result = renobench.audit(model, inputs, frame=kind)
    if not result.findings:
        return Outcome(cause, fault, None, False, not result.equivalent)
    first = result.findings[0]
    right_line = first.file == str(path) and source.splitlines()[first.line - 1].endswith("#")
    return Outcome(cause, fault, first.cause, right_line, True)


def main(programs: int = 500, first_seed: int = 0) -> None:
    seeds = range(first_seed, first_seed + programs)
    causes = [*FAULTS]
    with tempfile.TemporaryDirectory() as folder:
        faulty = [trial(seed, causes[seed % len(causes)], Path(folder)) for seed in seeds]
        sound = [trial(-1 - seed, None, Path(folder)) for seed in seeds[::5]]
    print("| Cause | Programs | Right line | Right cause | `unknown` | Other |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in [*causes, "all"]:
        found = [outcome for outcome in faulty if name in (outcome.planted, "all")]
        told = Counter("right" if o.cause == o.planted else o.cause for o in found)
        counts = sum(o.right_line for o in found), told["right"], told["unknown"]
        print(f"| {name}", len(found), *counts, f"{len(found) - sum(counts[1:])} |", sep=" | ")
    print(f"\nAlarms on {len(sound)} equivalent programs: {sum(o.alarm for o in sound)}")
    for seed, outcome in zip(seeds, faulty, strict=True):
        if not outcome.right_line or outcome.cause != outcome.planted:
            print(f"Seed {seed}: {outcome}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
