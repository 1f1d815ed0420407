"""New HDF5 files, which are whole or absent even if the disk fills."""

import io
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from renobench.support import storage
from renobench.support.errors import UserError


@contextmanager
def new_hdf5(path: Path, overwrite: bool = True) -> Iterator[tuple[h5py.File, Callable[[], None]]]:
    """Yield the open file, and a check to call between writes, which raises once one has failed."""

    def check() -> None:
        if output.error:
            raise UserError(
                f"Cannot write {path}: {output.error.strerror}. "
                "Free some space, or choose another folder."
            )

    with storage.atomic(path, overwrite) as temporary, _Output(temporary, "w+") as output:
        with h5py.File(output, "w") as file:
            file.attrs["format_version"] = storage.FORMAT_VERSION
            yield file, check
        check()


class _Output(io.FileIO):
    """A file that keeps its failures from HDF5, which crashes on closing after a failed write."""

    error: OSError | None = None

    def write(self, data: Buffer, /) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return size or 0
