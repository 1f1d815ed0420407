"""The samples that are chosen for training or for a test, and what one pass over them finds."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from torch import Tensor

import renobench
from renobench.data.files.checking import checked_digest, require_open_ends
from renobench.data.files.contents import Contents
from renobench.data.files.copies import Fingerprints, find_copies
from renobench.data.files.views import View
from renobench.data.source import identity_of
from renobench.frames import Frame
from renobench.measures.samples import Split
from renobench.support import storage
from renobench.support.terminal import progress, say


@dataclass(frozen=True)
class Selection:
    """The samples with these `numbers`, counted through several `files`."""

    files: Sequence[Contents]
    numbers: Sequence[int]

    @property
    def frame(self) -> Frame:
        return self.files[0].frame

    @property
    def path(self) -> Path:
        return self.files[0].file.path

    @property
    def views(self) -> tuple[View, View]:
        """The inputs and the targets, on the files' own frame."""
        counts, fields = [c.count for c in self.files], [c.inputs for c in self.files]
        inputs = View(fields, counts, self.numbers, self.frame, self.frame)
        return inputs, replace(inputs, fields=[contents.targets for contents in self.files])

    def split(self, frame: Frame) -> Split:
        inputs, targets = self.views
        return Split(replace(inputs, frame=frame), replace(targets, frame=frame), frame)

    def without(self, places: Sequence[int]) -> Selection:
        dropped = set(places)
        return replace(self, numbers=[n for i, n in enumerate(self.numbers) if i not in dropped])

    def __str__(self) -> str:
        numbers = self.numbers
        if isinstance(numbers, range):
            return f"samples {numbers[0]} to {numbers[-1]} of {self.files[0]}"
        return f"{len(numbers)} random samples of {self.files[0]}"


@dataclass(frozen=True)
class Selections:
    """The samples for each purpose. There is a test set for each resolution."""

    train: Selection
    val: Selection | None
    tests: Sequence[Selection]

    @property
    def held_out(self) -> list[Selection]:
        """The test sets, and then the validation set if there is one."""
        return [*self.tests, *filter(None, [self.val])]


@dataclass(frozen=True)
class Survey:
    """What one pass over all the selections finds."""

    identity: str  # A hash of the values and the frames, and of which samples are left out.
    with_copies: str  # The identity if none were left out.
    copies: list[list[int]]  # In each held-out set, the places of the samples to leave out.


def survey(name: str, selections: Selections, frame: Frame, cache: Path) -> Survey:
    """Check the `selections` for training on `frame`, unless `cache` has the result.

    A result serves for as long as the files look untouched.
    """
    views = [view for each in (selections.train, *selections.held_out) for view in each.views]
    frames = [each.to_plain() for each in (frame, *(view.native for view in views))]
    fields = [[(f.file.path, f.file.stamp, f) for fs in view.fields for f in fs] for view in views]
    numbers = len(selections.tests), [view.numbers for view in views]
    facts = renobench.__version__, name, frames, fields, numbers
    note = cache / f".{identity_of('checked', facts)}.json"
    if not note.exists():
        digests, copies = _read_once(name, selections)
        with_copies = identity_of(name, [digests, frames])
        identity = identity_of(name, [digests, frames, copies]) if any(copies) else with_copies
        storage.make_folder(cache)
        storage.write_json(note, asdict(Survey(identity, with_copies, copies)))
    return Survey(**storage.read_json(note, *Survey.__dataclass_fields__))


def _read_once(name: str, selections: Selections) -> tuple[list[str], list[list[int]]]:
    """The hash of each set's inputs and of its targets, and the copies in each held-out set."""
    train, val, tests = selections.train, selections.val, selections.tests
    for role, chosen in (("Training", [train]), ("Validating", [val]), ("Testing", tests)):
        for selection in filter(None, chosen):
            say(f"{role} on {selection}")
            require_open_ends(*selection.views)
    everything = [train, *selections.held_out]
    frames, digests, prints = [selection.frame for selection in everything], [], []
    with progress(f"Checking {name}", 2 * sum(len(s.numbers) for s in everything)) as advance:

        def observe(fingerprints: Fingerprints, values: Tensor) -> None:
            fingerprints.add(values)
            advance(len(values))

        for selection in everything:
            prints.append([Fingerprints(view, frames) for view in selection.views])
            for view, fingerprints in zip(selection.views, prints[-1], strict=True):
                digests.append(checked_digest(view, partial(observe, fingerprints)))
    of_train, of_tests, of_val = prints[:1], prints[1 : 1 + len(tests)], prints[1 + len(tests) :]
    copies = [find_copies(of_train + of_val, test) for test in of_tests]
    return digests, copies + [find_copies(of_train, each) for each in of_val]
