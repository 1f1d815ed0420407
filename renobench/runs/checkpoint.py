"""checkpoint.pt: all that is needed to continue a run, or to use its model."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from renobench.data.source import Layout
from renobench.frames import Frame
from renobench.runs.folder import damaged_checkpoint, require_whole
from renobench.runs.migrations import Content, migrated
from renobench.runs.settings import RunSettings
from renobench.runs.state import State, read_without_code, serialised
from renobench.support.errors import UserError, one_line
from renobench.support.sections import parse, to_section
from renobench.support.storage import FORMAT_VERSION


@dataclass
class Progress:
    """Where training stands.

    The learning rate, the data order and every random draw are functions of the seed and `step`,
    so these two are their whole state.
    """

    steps: int  # in all
    step: int = 0  # done
    epoch_loss: float = 0.0  # summed over the current epoch's samples so far
    seconds: float = 0.0
    threads: int = field(default_factory=torch.get_num_threads)
    best_epoch: int | None = None  # by the validation error, with `trainer.patience`
    history: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    settings: RunSettings
    data: str  # the data set's identity
    layout: Layout
    model: State
    optimizer: State
    progress: Progress
    best: State | None = None  # the model at `progress.best_epoch`, until training ends

    def to_bytes(self) -> bytes:
        plain = {
            "settings": to_section(self.settings, RunSettings),
            "layout": vars(self.layout) | {"frame": self.layout.frame.to_plain()},
            "progress": vars(self.progress),
        }
        return serialised({"format_version": FORMAT_VERSION, **vars(self), **plain})

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        if not path.exists():
            raise UserError(f"{path.parent} has no checkpoint. Name the folder of a trained run.")
        require_whole(path)
        try:
            content = migrated("checkpoint", read_without_code(path), path)
            frame = Frame.from_plain(content["layout"].pop("frame"))
            typed: Content = {
                "settings": parse(RunSettings, content["settings"]),
                "layout": Layout(frame, **content["layout"]),
                "progress": Progress(**content["progress"]),
            }
            return cls(**content | typed)
        except UserError, PermissionError:
            raise
        except Exception as error:  # The unpickler raises whatever the damage leads it to.
            raise damaged_checkpoint(path, one_line(error)) from error
