"""Columns of a table that give the label away, are constant, or differ sharply between splits.

They are judged on a sample of each split: the rows with the lowest shuffle keys. So the sample is
the same however the rows were cut into blocks, or added over several nights.
"""

import math
from collections.abc import Iterator, Mapping

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.features.contents import Columns
from recordmill.formats.arrow_blobs import load, stage
from recordmill.formats.draws import Hashes
from recordmill.formats.lists import Mask, is_list
from recordmill.formats.scratch import Blob
from recordmill.reporting.findings import Finding, Increment, Part, flagged
from recordmill.schemas.flaws import Flag, Suspect
from recordmill.schemas.schema import Schema
from recordmill.store.builds import BuildContext
from recordmill.store.layout import SUSPECTS
from recordmill.text import find_column, quoted

_ORDER = "\0order"
_MOST_CELLS = 200_000
_LEAST_ROWS, _MOST_ROWS = 200, 4000
_CHARACTERS = 64


def sample_rows(
    columns: Columns, chosen: Mask, keys: Hashes, total: int, context: BuildContext
) -> list[Blob]:
    """Stage those of some rows that may be in the sample of a split of `total` rows."""
    names = [name for name in columns if _is_single(name, columns[name], context.schema)]
    # Rows with higher keys than these have next to no chance to be in the whole split's sample.
    rows = np.flatnonzero(chosen & (keys <= 2.0**64 * 2 * _sample_size(len(names)) / total))
    if not len(rows):
        return []
    sample = pa.record_batch({**{n: columns[n] for n in names}, _ORDER: keys}).take(rows)
    return stage(
        [pa.record_batch([*map(_shortened, sample.columns)], schema=sample.schema)], context.scratch
    )


def flag_columns(
    samples: Mapping[str, list[Blob]], schema: Schema, group: str | None
) -> Iterator[Finding]:
    """Yield the lines of suspects.jsonl for the columns of a table, and their counts."""
    if not (schema.columns and samples.get("train")):
        return
    by_split = {split: _sample(blobs) for split, blobs in sorted(samples.items()) if blobs}
    label = schema.label
    # Rows of one group are expected to share their label and their split.
    skipped = {_ORDER, label, group and find_column(group, schema.columns)}
    names = [name for name in by_split["train"].schema.names if name not in skipped]
    labels = _ranks(by_split["train"][label]) if label in by_split["train"].schema.names else None
    lines = [
        Suspect(column=name, flag=flag, reason=reason)
        for name in names
        for flag, reason in _flaws(name, labels, by_split, schema)
    ]
    yield Part(SUSPECTS, "", msgspec.json.Encoder().encode_lines(lines))
    yield from (Increment(flagged(line.flag)) for line in lines)


def _is_single(name: str, column: pa.Array, schema: Schema) -> bool:
    is_plain = not (is_list(column) or pa.types.is_binary(column.type))
    return is_plain and name != schema.key and (name in schema.columns or name == schema.label)


def _shortened(column: pa.Array) -> pa.Array:
    is_text = pa.types.is_string(column.type)
    return pc.utf8_slice_codeunits(column, 0, _CHARACTERS) if is_text else column


def _sample_size(columns: int) -> int:
    return min(max(_MOST_CELLS // max(columns, 1), _LEAST_ROWS), _MOST_ROWS)


def _sample(blobs: list[Blob]) -> pa.RecordBatch:
    rows = load(*blobs)
    return rows.take(np.argsort(rows[_ORDER].to_numpy())[: _sample_size(rows.num_columns - 1)])


def _flaws(
    name: str,
    labels: NDArray[np.int64] | None,
    by_split: Mapping[str, pa.RecordBatch],
    schema: Schema,
) -> Iterator[tuple[Flag, str]]:
    train, found = by_split["train"], schema.statistics.get(name)
    if found and found.count > 1 and not train[name].null_count:
        words = found.vocabulary or ()
        if len(words) == 1 or (found.min is not None and found.min == found.max):
            value = quoted(words[0]) if words else "the same value"
            yield "constant", f"every row of train has {value}"
    if labels is not None and (label := schema.label):
        labels = labels[np.argsort(_ranks(train[name]), kind="stable")]
        if _follows(labels, is_class=bool(schema.classes) or pa.types.is_string(train[label].type)):
            yield "label_leak", f"it alone predicts {quoted(label)} almost without error"
    for split, other in by_split.items():
        has_words = bool(found and found.vocabulary)
        distance = _distance(train[name], other[name], has_words) if split != "train" else 0
        # Two samples of one distribution differ by the second of these once in 100,000 times.
        if distance > max(0.4, 2.5 * math.sqrt(1 / train.num_rows + 1 / other.num_rows)):
            yield (
                "drift",
                f"{distance:.0%} of its values in {split} would have to change to be like train's",
            )
            return


def _ranks(column: pa.Array) -> NDArray[np.int64]:
    """Return numbers that sort as the values do. Missing values share the highest."""
    column = column.cast(pa.int8()) if pa.types.is_null(column.type) else column
    return np.asarray(pc.rank(column, sort_keys="ascending", tiebreaker="dense"), np.int64)


def _follows(labels: NDArray[np.int64], is_class: bool) -> bool:
    """Whether labels, in the order of some column, change far less than in a random order."""
    if not is_class:
        by_chance = 2 * labels.var()
        return len(labels) >= 20 and bool(np.mean(np.diff(labels) ** 2.0) < 0.01 * by_chance)
    counts = np.unique(labels, return_counts=True)[1]
    needed = len(counts) - 1
    by_chance = len(labels) - np.sum(counts**2.0) / len(labels) - needed
    return by_chance >= 10 and bool(np.count_nonzero(np.diff(labels)) - needed < 0.05 * by_chance)


def _distance(train: pa.Array, other: pa.Array, has_words: bool) -> float:
    """Return the Kolmogorov-Smirnov statistic or, if that is more, the share of unknown words."""
    ours, theirs = np.split(_ranks(pa.concat_arrays([train, other])), [len(train)])
    size = max(ours.max(), theirs.max()) + 1
    shares = [np.bincount(each, minlength=size) / len(each) for each in (ours, theirs)]
    is_few = has_words and np.count_nonzero(shares[0]) * 5 <= len(ours)
    unknown = shares[1][shares[0] == 0].sum() if is_few else 0
    return float(max(np.abs(np.cumsum(shares[0] - shares[1])).max(), unknown))
