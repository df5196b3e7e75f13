"""Finding, dropping and reporting examples that repeat another."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import DataError
from recordmill.formats.pieces import load
from recordmill.planning.blocks import Block, Totals
from recordmill.planning.buckets import IndexBucket, block_and_slices
from recordmill.planning.context import BuildContext
from recordmill.planning.index import (
    DROPPED,
    Assignments,
    IndexSlice,
    Mask,
    Positions,
    buckets_of,
    index_of,
    slice_index,
    with_index,
)
from recordmill.planning.results import Keyed
from recordmill.reporting.findings import (
    CONFLICT,
    DUPLICATE_ACROSS_SPLITS,
    DUPLICATES,
    Finding,
    Findings,
    Increment,
    counted_warnings,
)
from recordmill.reporting.rejects import Reject
from recordmill.schemas.profile import LISTED, Duplicate, Example
from recordmill.store.parts import stage_rejects
from recordmill.text import printable, quoted

_SETTLED = (
    "Copies with conflicting labels, of which --dedupe kept one (to keep the other copy, exclude "
    "the kept one with --corrections)"
)
_LEAK = "Examples whose inputs are also in another split, under another key or without a label"


def slice_by_id(block: Block, context: BuildContext) -> Iterator[Keyed]:
    """Stage the index so that copies meet."""
    index = index_of(block)
    buckets = buckets_of(index["id"], context.totals)
    return slice_index(block.origin, index, buckets, context.scratch)


def find_copies(slices: list[IndexSlice], context: BuildContext) -> Iterator[Any]:
    """Reject a bucket's copies, and tell their blocks."""
    bucket = IndexBucket(slices)
    refuse_repeated_keys(bucket, context)
    index, (rows, originals) = bucket.index, bucket.copies()
    chosen = np.isin(np.arange(len(index)), rows) & ~index.dropped
    rejects, conflicts = [], []
    for row, original in zip(
        rows[chosen[rows]].tolist(), originals[chosen[rows]].tolist(), strict=True
    ):
        reason = f"a duplicate of {bucket.key(original)}"
        lost, kept = (
            str(index.batch["label_text"][it]) if "label_text" in index else ""
            for it in (row, original)
        )
        if lost and kept and lost != kept:
            reason += f", whose label {quoted(kept)} was kept in place of {quoted(lost)}"
            conflicts.append(f"{bucket.key(original)} as {kept}, not {bucket.key(row)} as {lost}")
        rejects.append(Reject(bucket.key(row), reason, False, "duplicate"))
    yield from counted_warnings(_SETTLED, sorted(conflicts)[:LISTED], len(conflicts))
    number = buckets_of(index["id"][:1], context.totals)[0]
    yield from stage_rejects(rejects, f"\U0010ffff{number:09d}", context.scratch)
    yield Totals(dropped=index.count_classes(chosen & ~bucket.held_out))
    yield from bucket.send_back(index.batch.select(["line"]), chosen, context.scratch)


def mark_copies(items: list[Block | IndexSlice], context: BuildContext) -> Iterator[Block]:
    """Yield a block with its copies marked as dropped."""
    block, pieces = block_and_slices(items)
    index = index_of(block)
    dropped = index.dropped | np.isin(index["line"], load(*pieces)["line"] if pieces else [])
    yield with_index(block, index.with_column("dropped", dropped), context.scratch)


def refuse_repeated_keys(bucket: IndexBucket, context: BuildContext) -> None:
    """Raise if examples are known by a key, and two in this bucket have the same."""
    if (key := getattr(context.recipe.source, "key", None)) is None:
        return
    rows, originals = bucket.copies()
    if len(rows):
        raise repeated_key_error(key, bucket.key(rows[0]), bucket.key(originals[0]))


def repeated_key_error(column: str, row: str, earlier_row: str) -> DataError:
    """Return the error for two rows that have the same value in the column of `--key`."""
    name, again, first = map(printable, (column, row, earlier_row))
    return DataError(
        f"--key {name}: {again} has the same {name} as {first}, but a key must be unique. "
        f"To keep such rows in one split, use --group-by {name}."
    )


def slice_by_inputs(block: Block, context: BuildContext) -> Iterator[Keyed]:
    """Stage the index and the splits so that examples with the same inputs meet."""
    if "inputs" in (index := index_of(block)):
        buckets = np.where(index["inputs"] == 0, -1, buckets_of(index["inputs"], context.totals))
        index = index.with_column("split", Assignments.of(block).splits)
        yield from slice_index(block.origin, index, buckets, context.scratch)


def report_same_inputs(
    slices: list[IndexSlice], context: BuildContext, findings: Iterable[Findings]
) -> Iterator[Finding]:
    """Report on a bucket of `slice_by_inputs`, less the examples that `findings` reject."""
    bucket = IndexBucket(slices)
    rows = bucket.tied("inputs")
    if rejected := {reject.key for each in findings for reject in each.rejects}:
        rows = rows[np.array([bucket.key(row) not in rejected for row in rows], bool)]
    yield from report_duplicates(bucket, rows, bucket.index["split"], context)


def report_duplicates(
    bucket: IndexBucket, rows: Positions, splits: NDArray[Any], context: BuildContext
) -> Iterator[Finding]:
    """Count the copies among some rows, and any that leak across splits or contradict a label."""
    index, names = bucket.index, (*context.totals.splits, "")

    def example(row: int) -> Example:
        if "label_text" in index:
            label = str(index.batch["label_text"][row])
        else:
            label = context.totals.class_names.get(index["label"][row], "")
        return Example(bucket.key(row), names[splits[row]], label)

    def report(topic: str, kind: Any, chosen: Mask, others: Positions) -> Iterator[Finding]:
        first = np.flatnonzero(chosen)[:LISTED]
        pairs = [Duplicate(kind, example(rows[n]), example(others[n])) for n in first]
        yield from pairs
        if topic:
            shown = [f"{pair.copy.key} = {pair.original.key}" for pair in pairs]
            yield from counted_warnings(topic, shown, int(chosen.sum()))

    originals, kept = bucket.originals(rows, "id", "content"), splits[rows] != DROPPED
    copies, conflicts = rows != originals, np.zeros(len(rows), bool)
    yield Increment(DUPLICATES, int((copies & kept).sum()))
    if "inputs" in index:
        answers = index["answer"]
        labelled_first = np.argsort(answers[rows] == 0, kind="stable")
        alike = np.empty_like(rows)
        alike[labelled_first] = bucket.originals(rows[labelled_first], "inputs")
        conflicts = (answers[rows] != answers[alike]) & (answers[rows] != 0)
        conflicts &= kept | (answers[rows] != answers[originals])
        yield from report(CONFLICT, "conflicting_labels", conflicts, alike)
        differs = np.any([index[n][rows] != index[n][alike] for n in ("id", "content")], axis=0)
        leaks = kept & differs & ~conflicts & (splits[rows] != splits[alike])
        yield from report(_LEAK, "across_splits", leaks, alike)
    across = copies & kept & (splits[rows] != splits[originals])
    yield from report(DUPLICATE_ACROSS_SPLITS, "across_splits", across & ~conflicts, originals)
    shown = np.flatnonzero(across & conflicts)
    texts = [f"{bucket.key(rows[n])} = {bucket.key(originals[n])}" for n in shown[:LISTED]]
    yield from counted_warnings(DUPLICATE_ACROSS_SPLITS, texts, len(shown))
    yield from report("", "plain", copies & ~across & ~conflicts, originals)
