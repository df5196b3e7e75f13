"""Describing and checking TFRecords that have no manifest, as `info`, `head` and `verify` do."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from recordmill.errors import DataError
from recordmill.formats.record_files import detect_compression
from recordmill.schemas.schema import Schema
from recordmill.schemas.source_file import SourceFile
from recordmill.schemas.summary import Summary
from recordmill.sources import listing
from recordmill.sources.examples.plan import infer_features
from recordmill.sources.examples.stats import ExampleStats, are_present, stats_of_block
from recordmill.sources.origin import Origin
from recordmill.sources.records import is_record_file, read_blocks
from recordmill.storage.files import absolute
from recordmill.text import counted, natural_order, some

ALL = "all"
"""The name of the one split, unless folders name others."""


class Foreign(NamedTuple):
    """Files of records, and what reading every one of them found."""

    files: list[SourceFile]
    schema: Schema
    summary: Summary

    def examples(self, split: str) -> Iterator[dict[str, Any]]:
        """Yield a split's examples, without the features that they lack."""
        files = (file for file in self.files if (file.split or ALL) == split)
        for block in itertools.chain.from_iterable(read_blocks(file, {}) for file in files):
            present = {name: are_present(values) for name, values in block.values.items()}
            for row in range(len(block.lines)):
                found = (
                    (n, np.asarray(it[row])) for n, it in block.values.items() if present[n][row]
                )
                yield {name: it if self.schema[name].shape else it[0] for name, it in found}


def open_foreign(path: str) -> Foreign | None:
    """Read the TFRecords in a file, folder or glob. None if it holds none.

    Raises CorruptDataError at the first damaged record.
    """
    path = absolute(path)
    try:
        found = listing.list_source(path, is_record_file)
        files = sorted(found, key=lambda file: natural_order(file.key))
    except DataError:
        return None
    if not files:
        return None
    inventory = ExampleStats()
    records, per_file, present = Counter[str](), Counter[str](), Counter[str]()
    for file in files:
        before = inventory.rows
        for block in read_blocks(file, {}):
            inventory.update(stats_of_block(Origin(file.key, block.first_line), block, None))
            for name, values in block.values.items():
                present[name] += int(are_present(values).sum())
        records[file.split or ALL] += inventory.rows - before
        per_file[file.key] += inventory.rows - before
    missing = {
        name: inventory.rows - count for name, count in present.items() if count < inventory.rows
    }
    features = {
        name: msgspec.structs.replace(feature, optional=name in missing)
        for name, feature in infer_features(inventory.ordered_kinds()).items()
    }
    kinds = sorted({str(detect_compression(file.path)) for file in files})
    counts = some((f"{key} has {counted(count, 'record')}" for key, count in per_file.items()), 10)
    summary = Summary(
        path=path,
        version=None,
        splits=dict(records),
        missing=missing,
        shards=dict(Counter(file.split or ALL for file in files)),
        size=sum(file.size for file in files),
        compression=" and ".join(kinds),
        features=features,
        guesses=(f"{counts}.", "The schema is inferred, since these files have none."),
    )
    return Foreign(files, Schema(features=features), summary)
