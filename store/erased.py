"""OUTPUT/erased.json: hashes of the examples that were erased, which no later build may store."""

import functools

import msgspec

from recordmill.errors import CorruptDataError
from recordmill.schemas.documents import from_json
from recordmill.storage.files import read_file, write_file
from recordmill.store.layout import ERASED


class Erased(msgspec.Struct, frozen=True):
    """All that was ever erased from a dataset."""

    erasures: int = 0
    ids: list[int] = []
    """The sum of each example's `id` and `content` in the index."""
    keys: list[int] = []
    """The `key_hash` of those that have a lasting key."""
    unfinished: list[str] = []
    """The versions whose files have yet to be replaced by those in their folder `erasing`."""

    def write(self, output: str) -> None:
        """Replace the dataset's file, in one step."""
        write_file(f"{output}/{ERASED}", msgspec.json.encode(self))


def read_erased(output: str) -> Erased:
    """Return what was erased from a dataset."""
    try:
        data = read_file(path := f"{output}/{ERASED}")
    except (FileNotFoundError, NotADirectoryError):
        return Erased()
    return from_json(data, Erased, path, CorruptDataError)


@functools.lru_cache(1)
def erased_before(output: str, run: str) -> Erased:
    """The same, read once for each run by each process."""
    return read_erased(output)
