"""The training loop. Stopped at any moment and run again, it ends with the same bits."""

import math
import random
import time

import numpy as np
import torch
from torch import Tensor

from renobench.data.source import Dataset, Layout
from renobench.kernels.chunks import chunks
from renobench.measures.batch import Batch
from renobench.measures.errors import errors
from renobench.measures.samples import Samples, Split
from renobench.runs.folder import Run
from renobench.support import signals, storage
from renobench.support.csv_files import write_csv
from renobench.support.errors import Interrupted, UserError
from renobench.support.limits import memory
from renobench.support.terminal import progress, say
from renobench.training.checkpoint import Checkpoint, Progress
from renobench.training.normalised import normalised_in
from renobench.training.objective import Objective
from renobench.training.recipe import Recipe

_HISTORY_COLUMNS = ("epoch", "train_loss", "test_error", "lr")
_WORK_PER_CHECKPOINT = 50  # Saving then takes at most 2% of the time, however slow the disk.
_MAX_RESIDENT_BYTES = 2**30
_WEIGHTS, _ORDER, _STEP = range(3)  # The random streams of a seed.


class Training:
    """A run's model and optimizer, at the step that its checkpoint has reached."""

    def __init__(self, run: Run, dataset: Dataset, device: torch.device) -> None:
        self.run, self.dataset, self.device = run, dataset, device
        self.recipe = Recipe(run.settings)
        self.train = _resident(dataset.train, device)
        self.test = None if dataset.test is None else _resident(dataset.test, device)
        self.layout = Layout(
            self.train.frame, self.train.input.shape[1], self.train.target.shape[1]
        )
        self.objective = Objective.on(self.train, self.recipe.loss, self.recipe.cure)
        self._reseed(_WEIGHTS, 0)
        self.model = self.recipe.model(self.layout).to(device)
        self.normalised = normalised_in(self.model)
        self.optimizer = self.recipe.optimizer(self.model)
        self.peak_lr = self.optimizer.param_groups[0]["lr"]
        self.batches = math.ceil(len(self.train) / self.recipe.trainer.batch_size)
        self.progress = Progress(steps=self.batches * self.recipe.trainer.epochs)
        self.order: Tensor | None = None
        storage.remove_leftovers(run.checkpoint_file)
        if run.checkpoint_file.exists():
            self._restore(Checkpoint.read(run.checkpoint_file))
        else:
            self.normalised.fit(self.train)
        self.epoch_loss = torch.tensor(self.progress.epoch_loss, dtype=torch.float64, device=device)

    def finish(self, label: str) -> float:
        """Take the remaining steps, and return the error on the training set."""
        state, trainer = self.progress, self.recipe.trainer
        due = 0.0 if state.step == 0 else time.monotonic() + trainer.checkpoint_seconds
        self.model.train()
        with (
            signals.deferring() as stops,
            progress(f"Training {label}", state.steps, state.step) as advance,
        ):
            while state.step < state.steps:
                started, stopping = time.monotonic(), bool(stops)
                # Weights are saved only once the step after them has shown a finite loss.
                snapshot = self._snapshot() if stopping or started >= due else None
                cost = time.monotonic() - started
                self._step()
                if snapshot is not None:
                    self._require_finite(float(self.epoch_loss))
                    cost += self._save(*snapshot)
                    wait = max(trainer.checkpoint_seconds, _WORK_PER_CHECKPOINT * cost)
                    due = time.monotonic() + wait
                if stopping:
                    raise Interrupted(stops[0])
                advance(note=self._end_epoch() if state.step % self.batches == 0 else None)
                state.seconds += time.monotonic() - started
            error = self._require_finite(errors(self.model, self.train, self.objective.scale).error)
            self._save(*self._snapshot())
        return error

    def _step(self) -> None:
        state, recipe = self.progress, self.recipe
        lr = self.peak_lr * recipe.schedule((state.step + 0.5) / state.steps)
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        batch = self._batch(*divmod(state.step, self.batches))
        stream = self._reseed(_STEP, state.step)
        self.epoch_loss += self.objective.backpropagate(
            self.model, batch, *self.objective.draw_frames(batch.frame, stream)
        )[1]
        self.optimizer.step()
        self.model.zero_grad()
        state.step += 1

    def _batch(self, epoch: int, number: int) -> Batch:
        if number == 0 or self.order is None:
            order = self._reseed(_ORDER, epoch).permutation(len(self.train))
            self.order = torch.from_numpy(order).to(getattr(self.train.input, "device", "cpu"))
        size = self.recipe.trainer.batch_size
        chosen = self.order[number * size : (number + 1) * size]
        return self.train[chosen].map(lambda values: values.to(self.device))

    def _end_epoch(self) -> str:
        epoch = self.progress.step // self.batches
        loss = self._require_finite(float(self.epoch_loss) / len(self.train))
        row = {"epoch": epoch, "train_loss": loss, "lr": self.optimizer.param_groups[0]["lr"]}
        note = f"epoch {epoch}/{self.recipe.trainer.epochs}, loss {loss:.3g}"
        if self.test is not None:
            row["test_error"] = self._require_finite(
                errors(self.model, self.test, self.objective.scale).error
            )
            note += f", test {row['test_error']:.3g}"
        self.progress.history.append(row)
        self.epoch_loss.zero_()
        return note

    def _reseed(self, stream: int, number: int) -> np.random.Generator:
        """Make all randomness from here on, a user's included, a function of seed and `number`."""
        generator = np.random.default_rng([number, stream, self.run.settings["seed"]])
        seed = int(generator.integers(2**32))
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed_all(seed)
        return generator

    def _require_finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            kept = " The last good checkpoint is kept." * self.run.checkpoint_file.exists()
            raise UserError(
                f"The loss became {'NaN' if math.isnan(loss) else 'infinite'} by step "
                f"{self.progress.step}. Lower optimizer.lr.{kept}"
            )
        return loss

    def _snapshot(self) -> tuple[bytes, list[dict[str, float]]]:
        self.progress.epoch_loss = float(self.epoch_loss)
        states = self.model.state_dict(), self.optimizer.state_dict()
        described = self.run.settings, self.dataset.identity, self.layout
        return Checkpoint(*described, *states, self.progress).to_bytes(), [*self.progress.history]

    def _save(self, checkpoint: bytes, history: list[dict[str, float]]) -> float:
        """Store a snapshot, and return the seconds that it took."""
        started = time.monotonic()
        with storage.atomic(self.run.checkpoint_file) as temporary:
            temporary.write_bytes(checkpoint)
        write_csv(self.run.history_file, _HISTORY_COLUMNS, history)
        return time.monotonic() - started

    def _restore(self, checkpoint: Checkpoint) -> None:
        self.run.require_same(checkpoint.settings, self.run.settings)
        self.dataset.require_identity(checkpoint.data)
        checkpoint.restore(self.model)
        self.optimizer.load_state_dict(checkpoint.optimizer)
        self.progress = checkpoint.progress
        say(f"Continuing from step {self.progress.step} of {self.progress.steps}.")
        if self.progress.threads != (threads := torch.get_num_threads()):
            say(f"It began on {self.progress.threads} threads, not {threads}: round-off differs.")


def _resident(split: Split, device: torch.device) -> Split:
    """The split on `device` if it is small. A larger one is read batch by batch."""
    size = 4 * (math.prod(split.input.shape) + math.prod(split.target.shape))
    if size > min(_MAX_RESIDENT_BYTES, memory() / 8):
        return split

    def load(samples: Samples) -> Tensor:
        whole = torch.empty(*samples.shape, device=device)
        for part in chunks(len(samples), split.frame.shape, scale=32):
            whole[part] = samples[part]
        return whole

    return Split(load(split.input), load(split.target), split.frame)
