"""Files that are one example each, with their folders as classes."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from recordmill.errors import DataError
from recordmill.reporting.findings import Finding
from recordmill.reporting.rejects import Reject
from recordmill.schemas.source_file import SourceFile
from recordmill.schemas.specs import MAX_EXAMPLE_BYTES
from recordmill.sources.arrays.files import ArrayFile
from recordmill.sources.arrays.stored import Strided
from recordmill.sources.examples.stats import Loaded, Roles, Values, rows_in_a_block
from recordmill.sources.origin import Origin
from recordmill.storage.files import concurrently
from recordmill.text import printable

ARRAY = "array"
"""The feature's name where neither a file nor an entry gives it one."""

_FILES_A_BLOCK = 512


class Files(NamedTuple):
    """Consecutive files that are one example each."""

    origin: Origin
    files: list[tuple[SourceFile, str, Strided]]
    """Each with its folder and its array."""
    labelled: bool

    def load(self) -> Loaded:
        """Read the files."""
        items, folders, arrays = zip(*self.files, strict=True)
        keys = [item.key for item in items]
        values: dict[str, Values] = {
            ARRAY: list(concurrently(Strided.read_whole, arrays, arrays[0].path)),
            **({"label": np.array(folders, object)} if self.labelled else {}),
            "key": np.array(keys, object),
        }
        return Loaded(
            np.arange(len(keys)), values, Roles("label" if self.labelled else None, "key")
        )


def one_example_each(
    files: list[ArrayFile], blocks: Mapping[str, str]
) -> Iterator[Files | Finding]:
    """Yield blocks of files that are in order, and a reject for each that is no example.

    Files that `blocks` gives the same name stay together, except in test, which keeps their order.
    """
    usable: dict[SourceFile, Strided] = {}
    for file in files:
        if not isinstance(array := file.arrays.get(None), Strided):
            yield Reject(
                file.input.key,
                file.fault or "it is not one array of one shape",
                split=file.input.split,
            )
        elif file.input.size > MAX_EXAMPLE_BYTES:
            yield Reject(
                file.input.key,
                f"it is over the limit of {MAX_EXAMPLE_BYTES:,} bytes",
                split=file.input.split,
            )
        else:
            usable[file.input] = array
    _check_alike(usable)
    by_split = defaultdict(list)
    for item in usable:
        by_split[item.split].append(item)
    # A folder that all are in, such as `data`, is no class.
    pooled = [item.name.split("/")[:-1] for item in usable if not item.held_out]
    shared = len(list(itertools.takewhile(lambda n: len(set(n)) == 1, zip(*pooled, strict=False))))
    for split, items in by_split.items():
        folders = ["".join(item.name.split("/")[:-1][shared : shared + 1]) for item in items]
        labelled, found = any(folders), defaultdict(list)
        for item, folder in zip(items, folders, strict=True):
            if labelled and not folder:
                yield Reject(item.key, "it is in no class's folder", split=split)
            else:
                found[split != "test" and blocks.get(item.key)].append((item, folder, usable[item]))
        step = min(rows_in_a_block(max(item.size for item in items)), _FILES_A_BLOCK)
        for run in found.values():
            for block in (run[start : start + step] for start in range(0, len(run), step)):
                yield Files(Origin(block[0][0].key, 0, split), block, labelled)


def _check_alike(arrays: dict[SourceFile, Strided]) -> None:
    kinds = {(np.dtype(a.dtype).name, len(a.shape)): (i, a) for i, a in reversed(arrays.items())}
    if len(kinds) > 1:
        first, second = (
            f"{printable(item.key)} is {np.dtype(array.dtype).name} {array.shape}"
            for item, array in itertools.islice(kinds.values(), 2)
        )
        raise DataError(
            f"{first}, but {second}. As examples they need one dtype and one number of axes. "
            "If they are not one example each, pass --npy feature or --npy rows."
        )
