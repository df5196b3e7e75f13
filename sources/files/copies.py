"""Which files could be copies of another, and so must be read before the split."""

from collections import Counter

import numpy as np
import pyarrow.compute as pc

from recordmill.planning.file_table import FileTable, read_digests, with_columns
from recordmill.planning.index import Positions


def size_classes(files: FileTable) -> Positions:
    """Return what each file's size is counted as. Folding sizes bounds the memory of the count."""
    return np.asarray(files["size"], np.int64) % 2**20


def shared_sizes(sizes: Counter[int]) -> Positions:
    """Return the sizes that several files have."""
    return np.array([size for size, count in sizes.items() if count > 1], np.int64)


def with_digests(files: FileTable, sizes: Positions) -> FileTable:
    """Give a digest to each file of a shared size, as only those can be copies."""
    digests = read_digests(files, np.isin(size_classes(files), sizes))
    return with_columns(files, digest=pc.coalesce(digests, files["digest"]))
