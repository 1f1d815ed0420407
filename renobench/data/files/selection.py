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
        return f"samples {self.numbers[0]} to {self.numbers[-1]} of {self.files[0]}"


@dataclass(frozen=True)
class Survey:
    """What one pass over a training set and its test sets finds."""

    identity: str  # A hash of the values and the frames, and of which samples are left out.
    with_copies: str  # The identity if none were left out.
    copies: list[list[int]]  # In each test set, the places of the samples that also train.


def survey(name: str, selections: Sequence[Selection], frame: Frame, cache: Path) -> Survey:
    """Check a training set on `frame` and its test sets, unless `cache` has the result.

    A result serves for as long as the files look untouched.
    """
    views = [view for selection in selections for view in selection.views]
    frames = [each.to_plain() for each in (frame, *(view.native for view in views))]
    fields = [[(f.file.path, f.file.stamp, f) for fs in view.fields for f in fs] for view in views]
    facts = renobench.__version__, name, frames, fields, [view.numbers for view in views]
    note = cache / f".{identity_of('checked', facts)}.json"
    if not note.exists():
        digests, copies = _read_once(name, selections)
        with_copies = identity_of(name, [digests, frames])
        identity = identity_of(name, [digests, frames, copies]) if any(copies) else with_copies
        storage.make_folder(cache)
        storage.write_json(note, asdict(Survey(identity, with_copies, copies)))
    return Survey(**storage.read_json(note, *Survey.__dataclass_fields__))


def _read_once(name: str, selections: Sequence[Selection]) -> tuple[list[str], list[list[int]]]:
    """The hash of each set's inputs and of its targets, and the copies in each test set."""
    train, *tests = selections
    for selection in selections:
        say(f"{'Training' if selection is train else 'Testing'} on {selection}")
        require_open_ends(*selection.views)
    digests, prints = [], []
    with progress(f"Checking {name}", 2 * sum(len(s.numbers) for s in selections)) as advance:

        def observe(fingerprints: Fingerprints, values: Tensor) -> None:
            fingerprints.add(values)
            advance(len(values))

        for selection in selections:
            others = [other.frame for other in (tests if selection is train else [train])]
            prints.append([Fingerprints(view, others) for view in selection.views])
            for view, fingerprints in zip(selection.views, prints[-1], strict=True):
                digests.append(checked_digest(view, partial(observe, fingerprints)))
    return digests, [find_copies(prints[0], test) for test in prints[1:]]
