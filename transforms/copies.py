"""Finding, dropping and reporting examples that repeat another."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from apache_beam.pvalue import PCollection

from recordmill.formats.draws import Hashes
from recordmill.formats.hashing import repeats, tied
from recordmill.formats.lists import Distinct, Mask
from recordmill.formats.ranges import Positions
from recordmill.reporting.findings import (
    CONFLICT,
    DUPLICATE_ACROSS_SPLITS,
    DUPLICATES,
    Finding,
    Increment,
    counted_warnings,
)
from recordmill.reporting.rejects import Reject
from recordmill.schemas.profile import LISTED, Duplicate, Example
from recordmill.schemas.settings import setting_of
from recordmill.sources.origin import repeated_key_error
from recordmill.store.builds import BuildContext
from recordmill.store.layout import DRAWN_SPLITS
from recordmill.store.parts import stage_rejects
from recordmill.transforms.index import SORTS_LAST, Index
from recordmill.transforms.order import source_order
from recordmill.transforms.stages import AllFindings, Result, Stage, flat_map


class FindCopies(Stage):
    """Numbers the examples that share an id and, for `--dedupe`, marks the copies as dropped."""

    def expand(self, buckets: PCollection[Index]) -> Result[Index]:
        found = buckets | flat_map(find_copies, self.context)
        return Result(found.main, (found.findings,))


class ReportCopies(Stage):
    """Counts the examples that have their splits, and leak across those or contradict a label."""

    def expand(self, buckets: PCollection[Index]) -> AllFindings:
        return ((buckets | flat_map(report_copies, self.context)).findings,)


def find_copies(index: Index, context: BuildContext) -> Iterator[Index | Finding]:
    """Yield a bucket with its copies marked. Raises if two rows have the same `--key`."""
    rows = tied_rows(index, "id")
    contents = index.contents if len(rows) else index["id"]
    originals = first_alike(rows, index["id"], contents)
    is_copy = rows != originals
    if is_copy.any() and "key" not in index and (key := setting_of(context.recipe.source, "key")):
        raise repeated_key_error(
            key,
            index.key(rows[is_copy][0]),
            index.key(originals[is_copy][0]),
            bool(context.previous),
        )
    dropped, occurrences = index["dropped"].copy(), np.zeros(len(index), np.uint64)
    # A predefined split shifts no other row's number.
    pooled = rows[index["predefined"][rows] < 0]
    pooled = pooled[np.argsort(contents[pooled], kind="stable")]
    occurrences[pooled] = repeats(index["id"][pooled])
    if context.recipe.dedupe:
        # A copy follows its original's split, to have it if the original is deleted.
        dropped[rows[is_copy]], occurrences[rows] = True, occurrences[originals]
        yield from _reject(index, rows[is_copy], originals[is_copy], context)
    yield (
        index.with_columns(dropped=dropped, occurrence=occurrences).staged(context.scratch)
        if len(rows)
        else index
    )


def tied_rows(index: Index, name: str) -> Positions:
    """Return the valid examples that share a column's value with another, those to prefer first.

    That is one in test, so that predictions line up, then one in another predefined split, then
    one that was stored before, and then the first in the source.
    """
    valid = np.flatnonzero(~(index["rejected"] | index["gone"]))
    rows = valid[tied(index[name][valid])]
    if len(rows):
        rows = rows[
            source_order(index.take(rows, ("key",) if index.lists_files else ("file", "line")))
        ]
    predefined = index["predefined"][rows]
    return rows[
        np.lexsort(
            (~index["was_stored"][rows], predefined < 0, predefined != DRAWN_SPLITS.index("test"))
        )
    ]


def first_alike(rows: Positions, *columns: Hashes) -> Positions:
    """Return, for each of `rows`, the first of them that has the same values in some columns."""
    distinct = Distinct.by(*(column[rows] for column in columns))
    return rows[distinct.firsts][distinct.of_row]


def _reject(
    index: Index, copies: Positions, originals: Positions, context: BuildContext
) -> Iterator[Finding]:
    rejects = [
        Reject(index.key(row), f"a duplicate of {index.key(original)}", False, "duplicate")
        for row, original in zip(copies.tolist(), originals.tolist(), strict=True)
    ]
    return stage_rejects(rejects, f"{SORTS_LAST}{index.bucket:09d}", context.scratch)


def report_copies(index: Index, context: BuildContext) -> Iterator[Finding]:
    """Count a bucket's copies, and any that are in several splits or contradict a label."""
    by_inputs = context.rows_are_distinct and not index.lists_files
    rows = tied_rows(index, inputs := "inputs_hash" if by_inputs else "id")
    rows = rows[index[inputs][rows] > 0]
    if not len(rows):
        return
    splits, names = np.where(index["dropped"], -1, index["split"]), [*context.splits, ""]
    labels = index.label_texts(context.schema.classes)

    def example(row: int) -> Example:
        return Example(index.key(row), names[splits[row]], str(labels[row]))

    def report(topic: str, kind: Any, chosen: Mask, others: Positions) -> Iterator[Finding]:
        first = np.flatnonzero(chosen)[:LISTED]
        pairs = [Duplicate(kind, example(rows[n]), example(others[n])) for n in first]
        yield from pairs
        if topic:
            shown = [f"{pair.copy.key} = {pair.original.key}" for pair in pairs]
            yield from counted_warnings(topic, shown, int(chosen.sum()))

    originals, kept = first_alike(rows, index["id"], index.contents), splits[rows] >= 0
    copies = rows != originals
    yield Increment(DUPLICATES, int((copies & kept).sum()))
    if not context.rows_are_distinct:
        yield from report("", "plain", copies, originals)
        return
    answers = index["label_hash"]
    labelled_first = np.argsort(answers[rows] == 0, kind="stable")
    alike = np.empty_like(rows)
    alike[labelled_first] = first_alike(rows[labelled_first], index[inputs])
    conflicts = (answers[rows] != answers[alike]) & (answers[rows] != 0)
    yield from report(CONFLICT, "conflicting_labels", conflicts, alike)
    # Any that differ only in their keys or labels leak as much as whole copies do.
    firsts = rows.copy()
    firsts[kept] = first_alike(rows[kept], index[inputs])
    across = splits[rows] != splits[firsts]
    yield from report("", "across_splits", across & ~conflicts, firsts)
    shown = [f"{index.key(rows[n])} = {index.key(firsts[n])}" for n in np.flatnonzero(across)[:3]]
    yield from counted_warnings(DUPLICATE_ACROSS_SPLITS, shown, int(across.sum()))
    yield from report("", "plain", copies & ~across & ~conflicts, originals)
