"""The training loop. Stopped at any moment and run again, it ends with the same bits."""

import copy
import math
import time

import torch
from torch import Tensor, nn

from renobench.data.source import Dataset, Layout
from renobench.kernels.chunks import READ_SCALE, chunks
from renobench.measures.batch import Batch
from renobench.measures.errors import Errors, errors
from renobench.measures.precision import full_precision
from renobench.measures.samples import Samples, Split
from renobench.runs.checkpoint import Checkpoint, Progress
from renobench.runs.folder import RunFolder
from renobench.runs.rows import HISTORY_COLUMNS
from renobench.runs.state import State, load_state, model_state
from renobench.support import signals, storage
from renobench.support.csv_files import write_csv
from renobench.support.errors import Interrupted, UserError
from renobench.support.limits import memory
from renobench.support.terminal import progress, say
from renobench.training.building import build_model, build_optimizer
from renobench.training.loggers import logging
from renobench.training.losses import Norm
from renobench.training.normalised import normalised_in
from renobench.training.objective import Objective
from renobench.training.schedules import Schedule
from renobench.training.seeding import Stream, reseed

_WORK_PER_CHECKPOINT = 50  # Saving then takes at most 2% of the time, however slow the disk.
_MAX_RESIDENT_BYTES = 2**30


class Training:
    """A run's model and optimizer, at the step that its checkpoint has reached."""

    def __init__(
        self,
        run: RunFolder,
        dataset: Dataset,
        device: torch.device,
        checkpoint: Checkpoint | None = None,
        network: nn.Module | None = None,
    ) -> None:
        """`network` takes the place of the one that the run's settings would build."""
        self.run, self.settings, self.dataset, self.device = run, run.settings, dataset, device
        self.train = train = _resident(dataset.train, device)
        self.val = None if dataset.val is None else _resident(dataset.val, device)
        self.layout = Layout(train.frame, train.input.shape[1], train.target.shape[1])
        self.objective = Objective.on(train, self.settings.loss.build(Norm), self.settings.cure)
        reseed(self.settings.seed, Stream.WEIGHTS, 0, device)
        self.model = build_model(self.settings, self.layout, network).to(device)
        self.optimizer = build_optimizer(self.settings, self.model.parameters())
        self.schedule = self.settings.scheduler.build(Schedule)
        self.peak_lr = float(self.optimizer.param_groups[0]["lr"])
        self.batches = math.ceil(len(train) / self.settings.trainer.batch_size)
        self.progress = Progress(steps=self.batches * self.settings.trainer.epochs)
        self.order: Tensor | None = None
        self.best: State | None = None
        storage.remove_leftovers(run.checkpoint_file)
        if checkpoint:
            self._restore(checkpoint)
        else:
            normalised_in(self.model).fit(train)
        self.epoch_loss = torch.tensor(self.progress.epoch_loss, dtype=torch.float64, device=device)

    def finish(self, label: str) -> tuple[Errors, Errors | None]:
        """Take the remaining steps, and return the errors on the training set and the test set."""
        state, trainer = self.progress, self.settings.trainer
        due = 0.0 if state.step == 0 else time.monotonic() + trainer.checkpoint_seconds
        self.model.train()
        with (
            signals.deferring() as stops,
            full_precision(),
            logging(self.run, len(state.history)) as log,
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
                    log(snapshot[1])
                    cost += self._save(*snapshot)
                    wait = max(trainer.checkpoint_seconds, _WORK_PER_CHECKPOINT * cost)
                    due = time.monotonic() + wait
                if stopping:
                    raise Interrupted(stops[0])
                advance(note=self._end_epoch() if state.step % self.batches == 0 else None)
                state.seconds += time.monotonic() - started
            found = self._conclude()
            log(state.history)
            self._save(*self._snapshot())
        return found

    def _conclude(self) -> tuple[Errors, Errors | None]:
        """Settle on the final weights. Only these ever meet the test set."""
        state = self.progress
        if self.best is not None:
            load_state(self.model, self.best, "The best weights")
            self.best = None
            say(f"Keeping the weights of epoch {state.best_epoch} of {len(state.history)}.")
        train = self.errors(self.train)
        test = None if self.dataset.test is None else self.errors(self.dataset.test)
        if test:
            state.history[-1] |= {"test_error": test.error, "test_error_varying": test.varying}
        return train, test

    def errors(self, split: Split) -> Errors:
        found = errors(self.model, split, self.objective.scale)
        self._require_finite(found.error)
        return found

    def _step(self) -> None:
        state = self.progress
        for group in self.optimizer.param_groups:
            group["lr"] = self.peak_lr * self.schedule((state.step + 0.5) / state.steps)
        batch = self._batch(*divmod(state.step, self.batches))
        random = reseed(self.settings.seed, Stream.STEP, state.step, self.device)
        frames = self.objective.draw_frames(batch.frame, random)
        losses = []

        def closure() -> Tensor:  # Some optimizers, such as L-BFGS, call it several times.
            self.optimizer.zero_grad()
            objective, loss = self.objective.backpropagate(self.model, batch, *frames)
            losses.append(loss)
            return objective

        self.optimizer.step(closure)  # type: ignore[arg-type]
        self.epoch_loss += losses[0]
        state.step += 1

    def _batch(self, epoch: int, number: int) -> Batch:
        if number == 0 or self.order is None:
            random = reseed(self.settings.seed, Stream.ORDER, epoch, self.device)
            order = torch.from_numpy(random.permutation(len(self.train)))
            self.order = order.to(getattr(self.train.input, "device", "cpu"))
        size = self.settings.trainer.batch_size
        batch = self.train[self.order[number * size : (number + 1) * size]]
        return batch.map(lambda values: values.to(self.device))

    def _end_epoch(self) -> str:
        epoch = self.progress.step // self.batches
        loss = self._require_finite(float(self.epoch_loss) / len(self.train))
        row = {"epoch": epoch, "train_loss": loss, "lr": self.optimizer.param_groups[0]["lr"]}
        note = f"epoch {epoch}/{self.settings.trainer.epochs}, loss {loss:.3g}"
        self.progress.history.append(row)
        self.epoch_loss.zero_()
        if self.val is None:
            return note
        found = self.errors(self.val)
        row |= {"val_error": found.error, "val_error_varying": found.varying}
        if patience := self.settings.trainer.patience:
            self._stop_early(epoch, patience)
        return f"{note}, validation {found.error:.3g}"

    def _stop_early(self, epoch: int, patience: int) -> None:
        state = self.progress
        best = state.best_epoch
        if best is None or state.history[-1]["val_error"] < state.history[best - 1]["val_error"]:
            state.best_epoch, self.best = epoch, copy.deepcopy(model_state(self.model))
        elif epoch - best >= patience:
            state.steps = state.step

    def _require_finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            remark = (
                " The last good checkpoint is kept." if self.run.checkpoint_file.exists() else ""
            )
            raise UserError(
                f"The loss became {'NaN' if math.isnan(loss) else 'infinite'} by step "
                f"{self.progress.step}. Lower optimizer.lr.{remark}"
            )
        return loss

    def _snapshot(self) -> tuple[bytes, list[dict[str, float]]]:
        self.progress.epoch_loss = float(self.epoch_loss)
        states = model_state(self.model), self.optimizer.state_dict()
        described = self.settings, self.dataset.identity, self.layout
        return Checkpoint(*described, *states, self.progress, self.best).to_bytes(), [
            *self.progress.history
        ]

    def _save(self, checkpoint: bytes, history: list[dict[str, float]]) -> float:
        """Store a snapshot, and return the seconds that it took."""
        started = time.monotonic()
        with storage.atomic(self.run.checkpoint_file) as temporary:
            temporary.write_bytes(checkpoint)
        write_csv(self.run.history_file, HISTORY_COLUMNS, history)
        return time.monotonic() - started

    def _restore(self, checkpoint: Checkpoint) -> None:
        self.run.require_own_checkpoint(checkpoint.settings)
        load_state(self.model, checkpoint.model, "The stored weights")
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), **checkpoint.optimizer})
        self.progress, self.best = checkpoint.progress, checkpoint.best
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
        for part in chunks(len(samples), split.frame.shape, scale=READ_SCALE):
            whole[part] = samples[part]
        return whole

    return Split(load(split.input), load(split.target), split.frame)
