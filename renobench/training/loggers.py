"""Learning curves for other programs to show. Whatever goes wrong with them, training goes on."""

import importlib.util
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from renobench.runs.folder import RunFolder
from renobench.support.errors import UserError, one_line
from renobench.support.storage import write_text
from renobench.support.terminal import say

type Scalars = Mapping[str, float]
type Write = Callable[[int, Scalars], None]  # an epoch, and its values


@dataclass(frozen=True)
class Logger:
    """Logs nothing. A subclass says how to `connect`."""

    package: ClassVar[str | None] = None  # The one that it needs. Its folder has that name too.

    def __post_init__(self) -> None:
        if self.package and importlib.util.find_spec(self.package) is None:
            raise UserError(f"This logger needs {self.package}. Run: pip install {self.package}")

    @contextmanager
    def connect(self, run: RunFolder, folder: Path, epoch: int) -> Iterator[Write]:
        """Open the run's curves in `folder`, to go on from `epoch`."""
        yield lambda epoch, values: None


@dataclass(frozen=True)
class TensorBoard(Logger):
    package = "tensorboard"

    @contextmanager
    def connect(self, run: RunFolder, folder: Path, epoch: int) -> Iterator[Write]:
        from torch.utils.tensorboard import SummaryWriter

        # A killed job may have logged epochs that its checkpoint did not reach.
        with SummaryWriter(folder, purge_step=epoch) as writer:

            def write(epoch: int, values: Scalars) -> None:
                for name, value in values.items():
                    writer.add_scalar(name, value, epoch)
                writer.flush()

            yield write


@dataclass(frozen=True)
class WandB(Logger):
    project: str
    entity: str | None
    mode: Literal["online", "offline"] | None

    package = "wandb"

    @contextmanager
    def connect(self, run: RunFolder, folder: Path, epoch: int) -> Iterator[Write]:
        import wandb

        folder.mkdir(exist_ok=True)
        if not (id_file := folder / "run_id").exists():
            write_text(id_file, secrets.token_hex(8))
        remote = wandb.init(
            **vars(self),
            dir=run.folder,
            id=id_file.read_text(),
            name=run.folder.name,
            config=run.settings.flat(),
            resume="allow",
            reinit="create_new",
            settings=wandb.Settings(console="off", silent=True),
        )
        try:
            yield lambda epoch, values: remote.log(dict(values), step=epoch, commit=True)
        finally:
            remote.finish()


@contextmanager
def logging(run: RunFolder, done: int) -> Iterator[Callable[[Sequence[Scalars]], None]]:
    """Yield a function that logs what is new in the history of a run with `done` epochs."""
    logger = run.settings.logger.build(Logger)
    folder = run.folder / (logger.package or "logs")
    done = done if folder.exists() else 0
    connection, write = logger.connect(run, folder, done + 1), None
    with _survived():
        write = connection.__enter__()

    def log(history: Sequence[Scalars]) -> None:
        nonlocal done, write
        working, write = write, None
        if working:
            with _survived():
                for row in history[done:]:
                    working(int(row["epoch"]), {k: v for k, v in row.items() if k != "epoch"})
                done, write = len(history), working

    try:
        yield log
    finally:
        with _survived():
            connection.__exit__(None, None, None)


@contextmanager
def _survived() -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        say(f"The logger failed, and history.csv has it all: {one_line(error)}", style="yellow")
