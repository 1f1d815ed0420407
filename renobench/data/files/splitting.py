"""Which samples of the files train, validate and test."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from renobench.data.files.contents import Contents
from renobench.data.files.selection import Selection, Selections
from renobench.support.errors import UserError

_TEST_SHARE, _VALIDATION_SHARE = 0.2, 0.1

type Files = Sequence[Contents]


@dataclass(frozen=True)
class Splitter:
    """The settings of a `Reader` that choose its samples."""

    n_train: int | None
    n_val: int | None
    n_test: int | None
    split: Literal["ordered", "random"]
    seed: int

    def select(self, train: Files, val: Files, tests: Sequence[Files]) -> Selections:
        """Samples of the files for each purpose. The training files give those that have none.

        They give first the training samples, then those for validation, and last the test set.
        """
        total = _count(train)
        spare = total - (self.n_train or 0)
        n_test = 0 if tests else self.n_test or max(min(round(_TEST_SHARE * total), spare), 1)
        available = total - n_test
        n_val = 0 if val else self.n_val
        n_train = self.n_train or max(available - (n_val or 0), 1)
        if n_train + (n_val or 0) > available:
            raise train[0].file.unclear(
                f"{total} samples cannot give {n_train} for training, {n_val or 0} for validation "
                f"and {n_test} for tests",
                "Lower data.n_train, data.n_val or data.n_test, or check which axis counts the "
                "samples.",
            )
        if n_val is None:
            n_val = min(max(round(_VALIDATION_SHARE * n_train), 1), available - 1)
            n_train = min(n_train, available - n_val)
        validation = None
        if val:
            validation = self._first(val, self.n_val, "data.n_val")
        elif n_val:
            validation = self._between(train, n_train, n_train + n_val)
        return Selections(
            self._between(train, 0, n_train),
            validation,
            [self._first(files, self.n_test, "data.n_test") for files in tests]
            or [self._between(train, available, total)],
        )

    def _first(self, files: Files, wanted: int | None, key: str) -> Selection:
        if (wanted or 0) > (count := _count(files)):
            raise UserError(f"{files[0].file.path} has only {count} samples. Lower {key}.")
        return self._between(files, 0, wanted or count)

    def _between(self, files: Files, start: int, stop: int) -> Selection:
        if self.split == "ordered":
            return Selection(files, range(start, stop))
        # NumPy promises this generator's numbers for good, and a stored run depends on them.
        order = np.random.RandomState(np.random.MT19937(self.seed)).permutation(_count(files))
        return Selection(files, sorted(order[start:stop].tolist()))  # The file's order reads fast.


def _count(files: Files) -> int:
    return sum(contents.count for contents in files)
