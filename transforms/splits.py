"""Giving each example its split."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from apache_beam.pvalue import AsSingleton, PCollection
from numpy.typing import NDArray

from recordmill.formats.lists import Mask
from recordmill.reporting.findings import (
    TORN_GROUP,
    DatasetWarning,
    Finding,
    Guess,
)
from recordmill.reporting.stats import Merged
from recordmill.store import upgrade
from recordmill.store.builds import BuildContext
from recordmill.store.layout import DRAWN_SPLITS
from recordmill.text import counted
from recordmill.transforms.folds import splits_by_fold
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
from recordmill.transforms.leaks import (
    TRAIN,
    LargestGroup,
    LeftOut,
    check_left_out,
    check_moves,
    check_ratios,
    find_largest,
    leave_out,
)
from recordmill.transforms.previous import keeps_old_rule
from recordmill.transforms.quotas import Stratum, apportion, warn_of_quotas
from recordmill.transforms.stages import Result, Stage, flat_map, once, summed

_FEW = 0.1


class AssignSplits(Stage):
    """Gives examples their splits: exact in count, stratified, and whole in groups.

    An example keeps any split that an earlier version gave it, and new ones restore the ratios.
    """

    def expand(self, buckets: PCollection[Index]) -> Result[Index]:
        kept = buckets | flat_map(keep_splits, self.context)
        shares = once(buckets.pipeline, share_splits, self.context, summed("Groups", kept.stats))
        dealt = kept.main | flat_map(deal_splits, self.context, AsSingleton(shares.main))
        return Result(dealt.main, (kept.findings, shares.findings, dealt.findings))


def keep_splits(index: Index, context: BuildContext) -> Iterator[Any]:
    """Yield a bucket with the splits that are settled already, and count its groups."""
    fixed, own, fallback = _earlier_splits(index, context)
    is_pooled = fixed < 0
    # What is linked with a predefined split must not be drawn. It is left out, or stays in train.
    beside = np.where(is_pooled | context.recipe.allow_leaks, -1, TRAIN)
    own, fallback = np.where(is_pooled, own, -1), np.where(is_pooled, fallback, -1)
    splits = earlier_parts(index, is_pooled, own, beside, own, fallback, context=context)
    index = index.with_columns(split=np.where(is_pooled, splits, fixed))
    index = yield from leave_out(index, "split", context)
    yield count_groups(index, find_groups(index, is_pooled, "split", context), index["split"])
    yield from find_largest(index, context)
    yield index.staged(context.scratch)
    was_stored = index["was_stored"]
    yield Counter(
        groups=len(np.unique(index["group"][_is_grouped(index, context) & is_pooled])),
        stored=int(was_stored.sum()),
        gone=int((was_stored & index["gone"]).sum()),
    )


def share_splits(context: BuildContext, stats: Merged) -> Iterator[Shares | Finding]:
    """Share out the free groups, so that each split and class is as near its ratio as can be."""
    counts = stats[GroupCounts]
    if not context.totals.rows:
        yield Shares({}, {})
        return
    check_left_out(stats[LeftOut], context)
    yield from _findings_of_splits(context, stats[Counter])
    placed = Counter(
        {(label, context.splits[split]): n for (label, split), n in counts.placed.items()}
    )
    # Train needs every class, also one that is only ever in a group with a rarer one.
    has_stratum = {stratum.label for stratum, _ in counts.free}
    reserved = {
        group
        for label, group in counts.last_with.items()
        if label not in has_stratum and not placed[label, "train"]
    }
    for _, stratum, bucket in reserved:
        counts.free[stratum, bucket] -= 1
        placed[stratum.label, "train"] += stratum.size
    free = counts.by_stratum()
    quotas = apportion(free, placed, context.ratios, context.recipe.seed)
    # A class is not short of examples if most are in groups that count as a rarer class's.
    counted_as = Counter[int]()
    for stratum, groups in free.items():
        counted_as[stratum.label] += stratum.size * groups
    scarce = {it for it in quotas.held_back if context.totals.classes[it] <= 2 * counted_as[it]}
    yield from warn_of_quotas(quotas._replace(held_back=scarce), placed, context.schema.classes)
    val, test = (quotas.groups.get(split, Counter()) for split in ("val", "test"))
    sizes: dict[Stratum, Sequence[int]] = {
        it: (val[it], test[it], n - val[it] - test[it]) for it, n in free.items()
    }
    examples = Counter[str]()
    for (_, split), count in placed.items():
        examples[split] += count
    for stratum, groups_of_split in sizes.items():
        examples.update(
            {s: n * stratum.size for s, n in zip(DRAWN_SPLITS, groups_of_split, strict=True)}
        )
    if not (context.recipe.split_by_time or context.recipe.fold_column):
        check_ratios(stats[LargestGroup], examples, context)
    yield Shares.of(sizes, counts, {group.draw: TRAIN for group in reserved})


def deal_splits(index: Index, context: BuildContext, shares: Shares) -> Iterator[Index | Finding]:
    """Yield a bucket in which every example has its split."""
    groups = find_groups(index, index["split"] < 0, "split", context)
    index = index.with_columns(split=deal(index, groups, index["split"], shares))
    check_moves(index, context)
    if context.recipe.group_by:
        is_grouped = _is_grouped(index, context)
        yield from warn_of_torn(TORN_GROUP, index, is_grouped, index["group"], index["split"])
    yield index.staged(context.scratch)


def _is_grouped(index: Index, context: BuildContext) -> Mask:
    """Return which of the examples that are kept are in a group that the user asked for."""
    has_name = (
        np.asarray(index.column("group_name").is_valid())
        if index.lists_files
        else bool(context.recipe.group_by)
    )
    return np.asarray(~index["dropped"] & has_name)


def _earlier_splits(index: Index, context: BuildContext) -> tuple[NDArray[Any], ...]:
    """Return each example's predefined split, the one it keeps, and one its group may overrule."""
    fixed, own, fallback = index["predefined"], index["previous_split"], index["fallback_split"]
    predefined = [context.splits.index(split) for split in context.totals.predefined]
    has_left = index["was_predefined"] & np.isin(np.where(own < 0, fallback, own), predefined)
    fixed = np.where(index["gone"] & has_left, own, fixed)
    if "by_time" in index:
        own = fallback = np.where(index["gone"], own, index["by_time"])
        return fixed, own, fallback
    by_fold = splits_by_fold(index, context)
    if keeps_old_rule(context) and context.version.has(upgrade.SHARES):
        hashes = index.get("group", index.own_hashes)
        listed, fallback = upgrade.splits_by_rule(context.version, context.recipe.seed, hashes)
        own, by_fold = np.where(own < 0, listed, own), np.where(fallback < 0, by_fold, -1)
    return fixed, np.where(has_left | (own < 0), by_fold, own), np.where(has_left, -1, fallback)


def _findings_of_splits(context: BuildContext, counts: Counter[str]) -> Iterator[Finding]:
    """Yield what the version records of its splits, and what there is to say of them."""
    ratios, recipe = context.ratios, context.recipe
    yield Guess(
        {
            f"{split}_ratio": float(ratios[split])
            for split in sorted(ratios.keys() - recipe.first_times.keys())
        }
    )
    if counts["groups"]:
        yield Guess({}, f"--group-by found {counted(counts['groups'], 'group')}.")
    if keeps_old_rule(context) and not recipe.forget_removed:
        yield from upgrade.rule_parts(context.version)
    is_known_by_values = not (recipe.source.file_features or context.plan.new_ids)
    if is_known_by_values and counts["gone"] > _FEW * counts["stored"]:
        yield DatasetWarning(
            f"About {counts['gone'] / counts['stored']:.0%} of the previous version's examples are "
            "gone, or have other values now. An example that changed is treated as new, so it may "
            "have moved from val to train. With --key, an example is new only if its key changes."
        )
