"""checkpoint.pt: all that is needed to continue a run, or to use its model."""

import io
import warnings
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from renobench.data.source import Layout
from renobench.frames import Frame
from renobench.runs.folder import Run
from renobench.runs.job import Settings
from renobench.support import storage
from renobench.support.errors import UserError, one_line
from renobench.training.recipe import Recipe
from renobench.training.state import load_state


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
    history: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    settings: Settings
    data: str  # the data set's identity
    layout: Layout
    model: dict[str, Any]
    optimizer: dict[str, Any]
    progress: Progress

    def to_bytes(self) -> bytes:
        layout = vars(self.layout) | {"frame": self.layout.frame.to_plain()}
        content = vars(self) | {"layout": layout, "progress": vars(self.progress)}
        buffer = io.BytesIO()
        torch.save({"format_version": storage.FORMAT_VERSION, **content}, buffer)
        return buffer.getvalue()

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        if not path.exists():
            raise UserError(f"{path.parent} has no checkpoint. Name the folder of a trained run.")
        try:
            with zipfile.ZipFile(path) as archive:  # torch.load does not verify the checksums.
                if archive.testzip():
                    raise ValueError("a checksum is wrong")
            content = torch.load(path, map_location="cpu", weights_only=True)
            storage.check_version(content.pop("format_version", None), path)
            frame = Frame.from_plain(content["layout"].pop("frame"))
            layout, progress = Layout(frame, **content["layout"]), Progress(**content["progress"])
            return cls(**content | {"layout": layout, "progress": progress})
        except UserError, PermissionError:
            raise
        except Exception as error:  # The unpickler raises whatever the damage leads it to.
            raise UserError(
                f"The checkpoint {path} is damaged ({one_line(error)[:80]}). "
                "Restore it, or delete it and train the run again."
            ) from error

    def restore(self, model: nn.Module) -> nn.Module:
        load_state(model, self.model, f"The stored weights of {self.settings['model']['_target_']}")
        return model

    def trained_model(self) -> nn.Module:
        with torch.random.fork_rng(devices=[]):  # The discarded first weights use random numbers.
            return self.restore(Recipe(self.settings).model(self.layout)).eval()


def load_model(run_dir: Path | str) -> nn.Module:
    """A run's model, from raw input to raw output, on the CPU and in eval mode."""
    path = Path(run_dir)
    checkpoint = Checkpoint.read(path if path.is_file() else Run(path).checkpoint_file)
    if (progress := checkpoint.progress).step < progress.steps:
        warnings.warn(
            f"{run_dir} has trained for only {progress.step} of {progress.steps} steps.",
            stacklevel=2,
        )
    return checkpoint.trained_model()
