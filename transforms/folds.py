"""Folds for cross-validation. They divide train and val together, as splits divide all examples."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from apache_beam.pvalue import AsSingleton, PCollection

from recordmill.errors import DataError
from recordmill.formats.lists import Mask, Positions
from recordmill.reporting.findings import Finding, Guess
from recordmill.reporting.stats import Merged
from recordmill.store import upgrade
from recordmill.store.builds import BuildContext
from recordmill.store.layout import DRAWN_SPLITS
from recordmill.text import counted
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


class AssignFolds(Stage):
    """Gives examples their folds: stratified, whole in groups and copies, and lasting."""

    def expand(self, buckets: PCollection[Index]) -> Result[Index]:
        kept = buckets | flat_map(keep_folds, self.context)
        shares = once(buckets.pipeline, share_folds, self.context, summed("Groups", kept.stats))
        dealt = kept.main | flat_map(deal_folds, self.context, AsSingleton(shares.main))
        return Result(dealt.main, (kept.findings, shares.findings, dealt.findings))


def keep_folds(index: Index, context: BuildContext) -> Iterator[Any]:
    """Yield a bucket with the folds that are settled already, and count its groups."""
    own = index["previous_fold"]
    if keeps_old_rule(context) and context.version.has(upgrade.FOLDS):
        rows, own = (own < 0) & ~index["gone"], own.copy()
        own[rows] = upgrade.folds_by_rule(
            context.version, context.recipe.seed, index.take(rows).select()
        )
    chosen = _has_fold(index)
    offers = (np.where(chosen, it, -1) for it in (own, index["fallback_fold"]))
    index = index.with_columns(fold=earlier_parts(index, chosen, own, *offers, context=context))
    index = yield from leave_out(index, "fold", context)
    yield count_groups(index, find_groups(index, chosen, "fold", context), index["fold"])
    yield index.staged(context.scratch)


def share_folds(context: BuildContext, stats: Merged) -> Iterator[Shares | Finding]:
    """Share out the free groups, the largest first, so that each class is as even as can be."""
    check_left_out(stats[LeftOut], context)
    counts, count = stats[GroupCounts], context.recipe.folds or 0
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
