"""Finding, dropping and reporting examples that repeat another."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import PCollection

from recordmill.formats.draws import Hashes
from recordmill.formats.hashing import repeats, tied
from recordmill.formats.lists import Distinct, Mask, Positions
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
from recordmill.sources.origin import repeated_key_error
from recordmill.store.builds import BuildContext
from recordmill.store.layout import DRAWN_SPLITS
from recordmill.store.parts import stage_rejects
from recordmill.text import natural_order, quoted
from recordmill.transforms.index import SORTS_LAST, Index, IndexSlice, buckets_of, slices_by_key
from recordmill.transforms.stages import AllFindings, Result, Stage, flat_map

_SETTLED = (
    "Copies with conflicting labels, of which --dedupe kept one (to keep the other copy, exclude "
    "the kept one with --corrections)"
)
_LEAK = "Examples whose inputs are also in another split, under another key or without a label"


class FindCopies(Stage):
    """Numbers the examples that share an id and, for `--dedupe`, marks the copies as dropped."""

    def expand(self, buckets: PCollection[Index]) -> Result[Index]:
        found = buckets | flat_map(find_copies, self.context)
        return Result(found.main, (found.findings,))


class ReportCopies(Stage):
    """Counts the examples that have their splits, and leak across those or contradict a label."""

    def expand(self, buckets: PCollection[Index]) -> AllFindings:
        sliced = buckets | flat_map(slice_by_inputs, self.context)
        reported = sliced.main | beam.GroupByKey() | flat_map(report_same_inputs, self.context)
        return (sliced.findings, reported.findings)


def find_copies(index: Index, context: BuildContext) -> Iterator[Index | Finding]:
    """Yield a bucket with its copies marked. Raises if two rows have the same `--key`."""
    rows = tied_rows(index, "id")
    originals = first_alike(rows, index["id"], index.contents)
    is_copy = rows != originals
    if (
        is_copy.any()
        and "key" not in index
        and (key := getattr(context.recipe.source, "key", None))
    ):
        raise repeated_key_error(key, index.key(rows[is_copy][0]), index.key(originals[is_copy][0]))
    dropped, occurrences = index["dropped"].copy(), np.zeros(len(index), np.uint64)
    # A predefined split shifts no other row's number.
    pooled = rows[index["predefined"][rows] < 0]
    pooled = pooled[np.argsort(index.contents[pooled], kind="stable")]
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
    one that was stored before, then one with a label, and then the first in the source.
    """
    valid = np.flatnonzero(~(index["rejected"] | index["gone"]))
    rows = valid[tied(index[name][valid])]
    if index.lists_files:
        orders = list(map(natural_order, index.column("key").take(rows).to_pylist()))
        rows = rows[np.array(sorted(range(len(rows)), key=orders.__getitem__), np.int64)]
        rows = rows[np.argsort(index["label_hash"][rows] == 0, kind="stable")]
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


def slice_by_inputs(index: Index, context: BuildContext) -> Iterator[Any]:
    """Stage a bucket so that equal inputs meet. A table's copies have met already."""
    if not index.lists_files and context.schema.columns:
        yield from _report(index, tied_rows(index, "id"), context)
        return
    names = ["id", "content", "inputs_hash", "label_hash", "key", "file", "line", "label"]
    names += ["class_ids", "split", "predefined", "was_stored", "dropped"]
    buckets = np.where(
        index["rejected"] | (index["inputs_hash"] == 0),
        -1,
        buckets_of(index["inputs_hash"], context),
    )
    yield from slices_by_key(f"{index.bucket:09d}", index.select(names), buckets, context.scratch)


def report_same_inputs(
    group: tuple[int, Iterable[IndexSlice]], context: BuildContext
) -> Iterator[Finding]:
    """Report on one bucket of `slice_by_inputs`."""
    index = Index.gather(group[1])
    return _report(index, tied_rows(index, "inputs_hash"), context)


def _reject(
    index: Index, copies: Positions, originals: Positions, context: BuildContext
) -> Iterator[Finding]:
    labels = index.label_texts(context.schema.classes) if "label" in index else None
    rejects, conflicts = [], []
    for row, original in zip(copies.tolist(), originals.tolist(), strict=True):
        reason = f"a duplicate of {index.key(original)}"
        lost, kept = (str(labels[row]), str(labels[original])) if labels else ("", "")
        if lost and kept and lost != kept:
            reason += f", whose label {quoted(kept)} was kept in place of {quoted(lost)}"
            conflicts.append(f"{index.key(original)} as {kept}, not {index.key(row)} as {lost}")
        rejects.append(Reject(index.key(row), reason, False, "duplicate"))
    yield from counted_warnings(_SETTLED, sorted(conflicts)[:LISTED], len(conflicts))
    yield from stage_rejects(rejects, f"{SORTS_LAST}{index.bucket:09d}", context.scratch)


def _report(index: Index, rows: Positions, context: BuildContext) -> Iterator[Finding]:
    """Count the copies among some rows, and any that leak across splits or contradict a label."""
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
    copies, conflicts = rows != originals, np.zeros(len(rows), bool)
    yield Increment(DUPLICATES, int((copies & kept).sum()))
    if index.lists_files or not context.schema.columns:
        answers = index["label_hash"]
        labelled_first = np.argsort(answers[rows] == 0, kind="stable")
        alike = np.empty_like(rows)
        alike[labelled_first] = first_alike(rows[labelled_first], index["inputs_hash"])
        conflicts = (answers[rows] != answers[alike]) & (answers[rows] != 0)
        conflicts &= kept | (answers[rows] != answers[originals])
        yield from report(CONFLICT, "conflicting_labels", conflicts, alike)
        differs = np.any([it[rows] != it[alike] for it in (index["id"], index.contents)], axis=0)
        leaks = kept & differs & ~conflicts & (splits[rows] != splits[alike])
        yield from report(_LEAK, "across_splits", leaks, alike)
    across = copies & kept & (splits[rows] != splits[originals])
    yield from report(DUPLICATE_ACROSS_SPLITS, "across_splits", across & ~conflicts, originals)
    shown = np.flatnonzero(across & conflicts)
    texts = [f"{index.key(rows[n])} = {index.key(originals[n])}" for n in shown[:LISTED]]
    yield from counted_warnings(DUPLICATE_ACROSS_SPLITS, texts, len(shown))
    yield from report("", "plain", copies & ~across & ~conflicts, originals)
