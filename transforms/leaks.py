"""What to do where links and splits disagree: leave out train's side, or stop."""

from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import DataError
from recordmill.formats.hashing import tied
from recordmill.formats.lists import Distinct
from recordmill.reporting.findings import LEAKS, Finding, Increment
from recordmill.reporting.rejects import Reject
from recordmill.reporting.stats import Stats
from recordmill.schemas.settings import setting_of
from recordmill.store.builds import BuildContext
from recordmill.store.layout import DRAWN_SPLITS
from recordmill.store.links import GROUP, NEAR, SEGMENTS, link_text
from recordmill.store.parts import stage_rejects
from recordmill.text import counted, printable, some
from recordmill.transforms.copies import first_alike
from recordmill.transforms.index import SORTS_LAST, Index
from recordmill.transforms.links import links_of

TRAIN = DRAWN_SPLITS.index("train")
_MOST_LEFT_OUT, _MOST_SHARE = 10, 0.05
"""A build leaves out the larger of this many and this share of train, but never half of it."""
_ROUNDING = 2


class LeftOut(Stats):
    """The examples that are left out of train, among those that it would have."""

    count: int = 0
    train: int = 0
    first: str = ""

    def update(self, other: "LeftOut") -> None:
        self.count += other.count
        self.train += other.train
        self.first = min(filter(None, (self.first, other.first)), default="")


class LargestGroup(Stats):
    """The largest group that the user did not ask for: its size, an example, and its main link."""

    found: tuple[int, str, str] = (0, "", "")

    def update(self, other: "LargestGroup") -> None:
        self.found = max(self.found, other.found)


def leave_out(index: Index, part: str, context: BuildContext) -> Generator[Any, None, Index]:
    """Drop each example of train that has a link with one in another `part`: "split" or "fold".

    A removed example only keeps new ones out, which then get no split.
    """
    parts, gone, is_train = index[part], index["gone"], index["split"] == TRAIN
    rows = np.flatnonzero((parts >= 0) & (gone | ~index["dropped"]))
    rows = rows[:0] if context.recipe.allow_leaks else rows[tied(index["joined"][rows])]
    rows = rows[np.lexsort((parts[rows], gone[rows], is_train[rows]))]
    # A file or a text links rows whichever of their columns it is in.
    links = links_of(index, context) if len(rows) else {}
    hashes = np.array([it[rows] for it in reversed(links.values())], np.uint64).T.ravel()
    places = np.flatnonzero(hashes)
    ours, theirs = (rows[it // max(len(links), 1)] for it in (places, first_alike(places, hashes)))
    leaks = is_train[ours] & (parts[ours] != parts[theirs]) & ~gone[ours]
    leaks &= ~gone[theirs] | (index["previous_split"][ours] < 0)
    splits, dropped, rejects = index["split"].copy(), index["dropped"].copy(), []
    splits[ours[leaks & gone[theirs]]] = -1
    for place, row, other in zip(places[leaks], ours[leaks], theirs[leaks], strict=True):
        if not dropped[row]:
            link = link_text(list(links)[-1 - place % len(links)])
            whose = "an example that was" if gone[other] else index.key(other)
            where = context.splits[parts[other]] if part == "split" else f"fold {parts[other]}"
            reason = f"it has {link} as {whose} in {where}"
            rejects.append(Reject(index.key(row), reason, False, "leak"))
            dropped[row] = True
    yield from stage_rejects(rejects, f"{SORTS_LAST}{part}{index.bucket:09d}", context.scratch)
    yield Increment(LEAKS, len(rejects))
    first = min((f"{it.key} ({it.reason})" for it in rejects), default="")
    is_pooled = is_train | (index["split"] < 0)
    yield LeftOut(len(rejects), int((is_pooled & ~index["dropped"]).sum()), first)
    return index.with_columns(dropped=dropped, split=splits) if rejects else index


def check_left_out(found: LeftOut, context: BuildContext) -> None:
    """Raise if too much of train would be left out."""
    if found.count <= min(max(_MOST_LEFT_OUT, _MOST_SHARE * found.train), found.train / 2):
        return
    ways = ["--resplit draws new splits"] if context.previous else []
    ways += (
        ["--no-split-by-name mixes splits that come from names"]
        if context.totals.predefined
        else []
    )
    ways += ["--near-duplicates report only lists those"] if link_text(NEAR) in found.first else []
    raise DataError(
        f"{found.count:,} of the {counted(found.train, 'example')} to train on would leak into "
        f"the scores, such as {printable(found.first)}. That is too many to leave out. "
        f"{''.join(f'{it}. ' for it in ways)}--allow-leaks keeps the splits as they are."
    )


def find_largest(index: Index, context: BuildContext) -> Iterator[LargestGroup | Finding]:
    """Yield the largest of a bucket's groups, outside the predefined splits."""
    rows = np.flatnonzero(~index["dropped"] & (index["predefined"] < 0))
    if context.recipe.allow_leaks or not len(rows := rows[tied(index["joined"][rows])]):
        return
    groups = Distinct.by(index["joined"][rows])
    rows = rows[groups.of_row == np.argmax(groups.counts)]
    joins = {name: _joins(it[rows]) for name, it in links_of(index, context).items()}
    if joins.pop(GROUP, 0) < len(rows) - 1 and joins:
        main = max(joins, key=lambda name: (joins[name], name == SEGMENTS))
        yield LargestGroup((len(rows), index.key(rows[0]), main))


def check_ratios(largest: LargestGroup, sizes: Mapping[str, int], context: BuildContext) -> None:
    """Raise if links keep a split far from its ratio. `sizes` has the splits that are drawn."""
    (size, example, link), total = largest.found, sum(sizes.values())
    overflows = size > total * (1 - sum(context.ratios.values()))
    for split, ratio in context.ratios.items():
        found, wanted = sizes.get(split, 0), ratio * total
        is_far = overflows or not wanted / 2 <= found <= wanted * 2
        if is_far and size > wanted > 0 and abs(found - wanted) > _ROUNDING:
            is_guessed = setting_of(context.recipe.source, "labels") == "auto"
            of_classes = (
                f" If {some(context.schema.classes, 3)} are not classes, pass --labels none."
                if is_guessed and context.schema.classes
                else ""
            )
            of_images = (
                " If they are only alike, as X-rays or form letters are, raise "
                "--near-duplicate-threshold, or pass --near-duplicates report with --group-by or "
                "--split-by-time."
            )
            raise DataError(
                f"{size:,} of the {total:,} examples, such as {printable(example)}, are one group, "
                f"mostly because they have {link_text(link)}. So {split} would get {found:,} "
                f"instead of {float(wanted):,.0f}. Add examples that are not linked, or choose the "
                f"split yourself with --split {split}=PATH.{of_images if link == NEAR else ''} To "
                f"make no {split}, pass --{split}-ratio 0.{of_classes} To split at random, pass "
                "--allow-leaks."
            )


def check_moves(index: Index, context: BuildContext) -> None:
    """Raise if an example is not in its earlier split, unless the user moved its file."""
    before, splits = index["previous_split"], index["split"]
    is_moved = ~index["dropped"] & (before >= 0) & (before != splits) & ~index["was_moved"]
    if not (index.lists_files or context.schema.key or context.rows_are_distinct):
        return  # Another row may have taken the place of one with the same values.
    for row in np.flatnonzero(is_moved)[:1].tolist():
        others = f", and so would at least {is_moved.sum() - 1:,} more" * int(is_moved.sum() > 1)
        raise DataError(
            f"{printable(index.key(row))} would move from {context.splits[before[row]]} to "
            f"{context.splits[splits[row]]}{others}. Scores would then not be comparable, and a "
            "model could be tested on what it was trained on. Undo the change to the source's "
            "splits or times, or pass --resplit to assign all splits afresh. If the new split "
            "comes from a name or a list, --no-split-by-name ignores that."
        )


def _joins(hashes: NDArray[Any]) -> int:
    """Return by how much a link lowers the number of groups."""
    return sum(count - 1 for count in Counter(hashes[hashes > 0].tolist()).values())
