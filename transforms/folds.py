"""Folds for cross-validation. They divide train and val together, as splits divide all examples."""

from collections import defaultdict
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import AsSingleton, PCollection
from numpy.typing import NDArray

from recordmill.errors import DataError
from recordmill.formats.lists import Mask, mask_of, with_columns
from recordmill.formats.ranges import Positions
from recordmill.reporting.findings import Code, Finding, Guess
from recordmill.reporting.rejects import Reject
from recordmill.reporting.stats import Merged
from recordmill.schemas.recipe import MAX_FOLDS
from recordmill.schemas.settings import setting_of
from recordmill.sources.files.cells import group_names
from recordmill.store import upgrade
from recordmill.store.builds import BuildContext
from recordmill.store.codes import codes_of
from recordmill.store.layout import DRAWN_SPLITS
from recordmill.store.parts import stage_rejects
from recordmill.text import counted, natural_order, printable, quoted, some
from recordmill.transforms.groups import (
    GroupCounts,
    Shares,
    count_groups,
    deal,
    earlier_parts,
    find_groups,
    warn_of_torn,
)
from recordmill.transforms.index import Index
from recordmill.transforms.leaks import LeftOut, check_left_out, leave_out
from recordmill.transforms.previous import keeps_old_rule
from recordmill.transforms.stages import Result, Stage, flat_map, once, summed

_TORN = (
    "Groups that span folds, because examples keep their earlier folds (--resplit assigns folds "
    "afresh)"
)
_RESPLIT = "Undo the change, or pass --resplit to assign splits and folds afresh."
_CODE = "fold:"


class AssignFolds(Stage):
    """Gives examples their folds: stratified, whole in groups and copies, and lasting."""

    def expand(self, buckets: PCollection[Index]) -> Result[Index]:
        kept = buckets | flat_map(keep_folds, self.context)
        shares = once(buckets.pipeline, share_folds, self.context, summed("Groups", kept.stats))
        dealt = kept.main | flat_map(deal_folds, self.context, AsSingleton(shares.main))
        return Result(dealt.main, (kept.findings, shares.findings, dealt.findings))


def with_fold_names(
    name: str, index: pa.RecordBatch, values: pa.RecordBatch, context: BuildContext
) -> Generator[Finding, None, tuple[pa.RecordBatch, pa.RecordBatch, list[str]]]:
    """Return a batch without the examples that lack their `--fold-column`, and its values there."""
    if not (column := context.recipe.fold_column):
        return index, values, []
    named = Index.of(index)
    needs_fold = mask_of(pc.equal(index["predefined"].cast(pa.string()).fill_null("val"), "val"))
    cells = pc.if_else(needs_fold, named.column("fold_name"), None).dictionary_encode()
    names = group_names(cells.dictionary.to_pylist(), setting_of(context.recipe.source, "na"))
    folds = pa.array(names, pa.string()).take(cells.indices)
    stays = mask_of(folds.is_valid()) | ~needs_fold
    why = f"it has no fold in {column}"
    rejects = [Reject(named.key(row), why) for row in np.flatnonzero(~stays).tolist()]
    yield from stage_rejects(rejects, f"{name} fold", context.scratch)
    index = with_columns(index, fold_name=folds)
    return index.filter(stays), values.filter(stays), list(filter(None, names))


def check_fold_names(context: BuildContext) -> Iterator[Finding]:
    """Say what the values of `--fold-column` become. Raises unless they are as they were."""
    column, names = context.recipe.fold_column, context.totals.folds
    if not (column and context.totals.rows):
        return
    found = f"--fold-column: {quoted(column)} holds {some(names, 10) or 'nothing'}"
    codes = codes_of(context.version.manifest) if context.previous else ()
    before = {code.removeprefix(_CODE) for code in codes if code.startswith(_CODE)}
    if before and before != set(names):
        raise DataError(
            f"{found}, but held {some(sorted(before, key=natural_order), 10)} for "
            f"{context.previous}, and examples keep their folds. {_RESPLIT}"
        )
    if not 2 <= len(names) <= MAX_FOLDS:
        raise DataError(
            f"{found}, expected 2 to {MAX_FOLDS} different values. To keep the examples of each "
            "value together in drawn folds, pass it to --group-by, with --folds."
        )
    val = some(names[_first_of_val(context) :])
    yield from (Code(_CODE + name) for name in names)
    yield Guess(
        {"fold_column": column},
        f"In {quoted(column)}, {some(names, 10)} are the folds 0 to {len(names) - 1}."
        + f" Examples with {val} go to val, unless they have a split already." * bool(val),
    )


def splits_by_fold(index: Index, context: BuildContext) -> NDArray[np.int16]:
    """Return the split of each example's given fold, or -1. Drawing val would tear those apart."""
    folds, splits = _given_folds(index, context), np.full(len(index), -1, np.int16)
    splits[folds >= 0] = DRAWN_SPLITS.index("train")
    splits[folds >= _first_of_val(context)] = DRAWN_SPLITS.index("val")
    return splits


def keep_folds(index: Index, context: BuildContext) -> Iterator[Any]:
    """Yield a bucket with the folds that are settled already, and count its groups."""
    own = index["previous_fold"]
    if keeps_old_rule(context) and context.version.has(upgrade.FOLDS):
        rows, own = (own < 0) & ~index["gone"], own.copy()
        own[rows] = upgrade.folds_by_rule(
            context.version, context.recipe.seed, index.take(rows).select()
        )
    chosen = _has_fold(index)
    if context.recipe.fold_column:
        _check_folds_stay(index, given := _given_folds(index, context), context)
        own = np.where(given < 0, own, given)
    offers = (np.where(chosen, it, -1) for it in (own, index["fallback_fold"]))
    index = index.with_columns(fold=earlier_parts(index, chosen, own, *offers, context=context))
    index = yield from leave_out(index, "fold", context)
    yield count_groups(index, find_groups(index, chosen, "fold", context), index["fold"])
    yield index.staged(context.scratch)


def share_folds(context: BuildContext, stats: Merged) -> Iterator[Shares | Finding]:
    """Share out the free groups, the largest first, so that each class is as even as can be."""
    check_left_out(stats[LeftOut], context)
    counts, count = stats[GroupCounts], context.folds or 0
    by_class = defaultdict[int, Positions](lambda: np.zeros(count, np.int64))
    for (label, fold), examples in counts.placed.items():
        by_class[label][fold] = examples
    free, sizes, totals = counts.by_stratum(), {}, sum(by_class.values(), np.zeros(count, np.int64))
    for stratum in sorted(free, key=lambda it: (-it.size, it.label)):
        taken = _share_out(free[stratum], stratum.size, by_class[stratum.label], totals)
        by_class[stratum.label] += stratum.size * taken
        totals += stratum.size * taken
        sizes[stratum] = taken.tolist()
    if context.totals.rows and not counts.placed and not totals.all():
        raise DataError(
            f"--folds {count}: train and val have only {counted(free.total(), 'example')}, "
            "counting each group or set of copies once. Each fold needs at least one, so lower "
            "--folds."
        )
    shown = " to ".join(f"{size:,}" for size in sorted({totals.min(), totals.max()}))
    yield from (
        Shares.of(sizes, counts),
        Guess({}, f"Each of the {count} folds has {shown} examples."),
    )


def deal_folds(index: Index, context: BuildContext, shares: Shares) -> Iterator[Index | Finding]:
    """Yield a bucket in which every example of train and val has its fold."""
    groups = find_groups(index, _has_fold(index) & (index["fold"] < 0), "fold", context)
    folds = deal(index, groups, index["fold"], shares)
    yield from warn_of_torn(
        _TORN, index, _has_fold(index) & ~index["dropped"], index["joined"], folds
    )
    yield index.with_columns(fold=folds).staged(context.scratch)


def _given_folds(index: Index, context: BuildContext) -> NDArray[np.int16]:
    names = pa.array(context.totals.folds, pa.string())
    return np.asarray(pc.index_in(index.column("fold_name"), names).fill_null(-1), np.int16)


def _first_of_val(context: BuildContext) -> int:
    count, ratio = len(context.totals.folds), context.ratios.get("val")
    return max(count - max(round(count * ratio), 1), 1) if ratio else count


def _check_folds_stay(index: Index, folds: NDArray[np.int16], context: BuildContext) -> None:
    if not (index.lists_files or context.schema.key or context.rows_are_distinct):
        return  # Another row may have taken the place of one with the same values.
    before, names = index["previous_fold"], context.totals.folds
    is_moved = ~index["dropped"] & (before >= 0) & (folds >= 0) & (before != folds)
    for row in np.flatnonzero(is_moved)[:1].tolist():
        raise DataError(
            f"{printable(index.key(row))} has {quoted(names[folds[row]])} in "
            f"{quoted(context.recipe.fold_column)}, but had {quoted(names[before[row]])} for "
            f"{context.previous}, and examples keep their folds. {_RESPLIT}"
        )


def _has_fold(index: Index) -> Mask:
    return np.isin(index["split"], [DRAWN_SPLITS.index("train"), DRAWN_SPLITS.index("val")])


def _share_out(groups: int, size: int, of_class: Positions, totals: Positions) -> Positions:
    """Return how many groups each fold takes. Each goes to the fold with least of its class."""
    taken = np.zeros(len(totals), np.int64)
    while left := groups - taken.sum():
        levels = of_class + size * taken
        if left >= len(taken) and np.ptp(levels) <= size:
            taken += left // len(taken)
        else:
            taken[np.lexsort((totals + size * taken, levels))[0]] += 1
    return taken
