"""Whole commands, from start to exit."""

import json
import os
import statistics
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import h5py
import torch

from benchmarks.data import write_files
from benchmarks.harness import DEVICE, Cost, Line, command_cost, costs, process_cost
from renobench.experiment.datasets import open_data
from renobench.runs.folder import RunFolder
from renobench.support.devices import tune_process
from renobench.training import loop

PEER = Path(__file__).with_name("peer.py")
DARCY = "model=bfno model.width=32 model.max_wavenumber=5 trainer.batch_size=32 trainer.epochs=16"


def _for_peer(folder: Path, cache: str) -> list[str]:
    """The one generated data set in `cache`, as files for the peer's script."""
    with h5py.File(next((folder / cache).glob("*.h5"))) as file:
        for split in ("train", "test"):
            pair = {"x": file[split]["input"][:], "y": file[split]["target"][:]}
            torch.save(
                {key: torch.tensor(array) for key, array in pair.items()}, folder / f"{split}.pt"
            )
    return ["train.pt", "test.pt"]


def commands(folder: Path) -> Iterator[Line]:
    yield Line("renobench --help", command_cost("--help", folder))
    yield Line("renobench generate", command_cost("generate", folder))
    script = [PEER, *_for_peer(folder, "data"), "--twin", 24, 4, 12, "--epochs", 12, "--batch", 8]
    ours, (peer, error) = (
        command_cost("train hydra.run.dir=outputs/a", folder),
        process_cost(script, folder),
    )
    note = f"test error {RunFolder(folder / 'outputs/a').metrics().test_error:.2%}, peer {error}"
    yield Line("renobench train", ours, peer, note)
    for line in ("eval-resolution", "audit", "report", "run -m model=cnn,fno,sno,bfno"):
        yield Line(f"renobench {line}", command_cost(line, folder))


def memory(folder: Path) -> Iterator[Line]:
    """Each side's peak, less that of a process which has made the same imports and no more."""
    data = "data.resolution=256 data.n_train=16 data.n_val=0 data.n_test=1 paths.data=large"
    command_cost(f"generate {data}", folder)
    model = "model.width=32 model.max_wavenumber=16 trainer.epochs=2 trainer.batch_size=8"
    script = [PEER, *_for_peer(folder, "large"), "--twin", 32, 4, 16, "--epochs", 2, "--batch", 8]
    busy = command_cost(f"train {data} {model}", folder), process_cost(script, folder)[0]
    imports = "renobench.experiment.sweep, torch._dynamo", "neuralop.models, torch._dynamo"
    idle = [process_cost(["-c", f"import {names}"], folder)[0] for names in imports]
    ours, peer = (replace(b, bytes=b.bytes - i.bytes) for b, i in zip(busy, idle, strict=True))
    note = f"{ours.bytes / peer.bytes:.2f} of the peer's memory above idle"
    yield Line("renobench train 256², batch 8", ours, peer, note)


def training(folder: Path) -> Iterator[Line]:
    """The loop's own seconds, with one thing changed at a time."""
    write_files(folder)
    line = "train data=file data.path=d.h5 data.frame=periodic trainer.epochs=3"

    def seconds(overrides: str = "", prelude: str = "") -> float:
        script = (
            "import sys; from renobench.cli.main import main; from renobench.training import loop\n"
            f"{prelude}\nsys.exit(main(sys.argv[1:]))"
        )
        process_cost(["-c", script, *f"{line} {overrides}".split()], folder)
        newest = max((folder / "outputs").glob("*/metrics.json"), key=os.path.getmtime)
        return json.loads(newest.read_text())["train_seconds"]

    whole = statistics.median(seconds() for _ in range(3))
    ratio = whole / seconds(
        "data.n_train=72 data.n_val=8 data.n_test=20 hydra.run.dir=outputs/small"
    )
    yield Line("training, 10× the samples", note=f"{ratio:.1f}× the time")
    yield _streaming(RunFolder(folder / "outputs/small"))
    timed = (
        "import time, atexit; spent, now = [], time.perf_counter\n"
        "def timed(f):\n"
        "    def g(*a):\n"
        "        t = now(); r = f(*a); spent.append(now() - t); return r\n"
        "    return g\n"
        "T = loop.Training; T._save, T._snapshot = timed(T._save), timed(T._snapshot)\n"
        "atexit.register(lambda: open('spent', 'w').write(str(sum(spent))))"
    )
    total = seconds("trainer.epochs=10", timed)
    yield Line(
        "checkpoints", note=f"{float((folder / 'spent').read_text()) / total:.1%} of training"
    )


def _streaming(run: RunFolder) -> Line:
    """Epochs from memory and from the file in turn. Whole runs drift by more than they differ."""
    tune_process()
    dataset = open_data(run.settings.data, run.settings.paths.data, DEVICE)
    resident = loop.Training(run, dataset, DEVICE)
    with patch.object(loop, "_MAX_RESIDENT_BYTES", 0):
        streamed = loop.Training(run, dataset, DEVICE)

    def epoch(training: loop.Training) -> None:
        training.progress.step = 0
        for _ in range(training.batches):
            training._step()
        training._end_epoch()

    memory, file = costs(partial(epoch, resident), partial(epoch, streamed), budget=30)
    note = f"{file.seconds / memory.seconds:.2f}× the time from memory"
    return Line("training streamed from HDF5", note=note)


def darcy(folder: Path) -> Iterator[Line]:
    """neuraloperator's small Darcy files, if DARCY names their folder, against its default FNO."""
    if "DARCY" not in os.environ:
        yield Line("Darcy files", note="skipped: set DARCY to their folder")
        return
    names = ("train_16", "test_16", "test_32")
    train, *tests = (Path(os.environ["DARCY"], f"darcy_{name}.pt").resolve() for name in names)
    peer, errors = process_cost([PEER, train, *tests, "--epochs", 30, "--batch", 32], folder)
    data = (
        f"data=file data.frame=open_nodes data.path={train} data.test_path=[{tests[0]},{tests[1]}]"
    )
    for seed in range(3):
        run = RunFolder(folder / f"darcy-{seed}")
        overrides = f"seed={seed} eval.resolutions=[16,32] hydra.run.dir={run.folder}"
        cost: Cost = command_cost(f"run {data} {DARCY} {overrides}", folder)
        ours = " ".join(f"{row.test_error:.2%}" for row in run.rows())
        yield Line(
            f"renobench run on the Darcy files, seed {seed}", cost, peer, f"{ours}, peer {errors}"
        )
