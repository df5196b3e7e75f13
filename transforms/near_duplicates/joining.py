"""`--near-duplicates group` and `drop`: which examples share a split, and which are left out."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import UsageError
from recordmill.formats.hashing import hash_texts
from recordmill.formats.scratch import Blob, stage_value
from recordmill.reporting.findings import Finding
from recordmill.reporting.rejects import Reject
from recordmill.store.builds import BuildContext
from recordmill.store.parts import stage_rejects
from recordmill.transforms.index import SORTS_LAST, Index
from recordmill.transforms.links import Components, load_once
from recordmill.transforms.near_duplicates.images import (
    ImageSlice,
    fingerprints_in,
    image_keys,
    similarity,
    threshold,
)
from recordmill.transforms.near_duplicates.objects import SAME, boxes_agree
from recordmill.transforms.near_duplicates.pairs import Pairs, load_pairs


class Joins(NamedTuple):
    """The staged Components of the images that look alike, and of those that are dropped."""

    alike: Blob
    dropped: Blob


def plan_joins(
    context: BuildContext, candidates: Iterable[Blob], slices: Iterable[ImageSlice]
) -> Iterator[Joins | Finding]:
    """Yield the Joins, and a reject for each image that is dropped."""
    drops = context.recipe.near_duplicates == "drop"
    if drops and context.totals.rows and not context.has_fingerprints:
        raise UsageError(
            "--near-duplicates drop needs images or text. For arrays, name the array of images "
            "with --image."
        )
    pairs = load_pairs(context, candidates, slices)
    kept_for = _choose_dropped(pairs, context) if drops else {}
    keys, dropped = pairs.images["key"].to_pylist(), np.array(sorted(kept_for), np.int64)
    rejects = [
        Reject(keys[row], f"a near-duplicate of {keys[kept_for[row]]}", False, "near_duplicate")
        for row in dropped.tolist()
    ]
    yield from stage_rejects(rejects, f"{SORTS_LAST} near-duplicates", context.scratch)
    ids = pairs.images["id"].to_numpy()[dropped]
    graphs = np.stack(pairs.values("id")), np.stack([ids, ids])
    yield Joins(*(stage_value(Components.of(edges), context.scratch) for edges in graphs))


def apply_joins(index: Index, context: BuildContext, joins: Joins) -> Iterator[Index]:
    """Yield a bucket with the link of its near-duplicates, and its dropped images marked."""
    if "fingerprint" not in index:
        yield index
        return
    ids, none = hash_texts(image_keys(index)), np.zeros(len(index), np.uint64)
    near, dropped = (load_once(blob).find(ids, none) for blob in joins)
    yield index.with_columns(near=near, dropped=index["dropped"] | (dropped > 0)).staged(
        context.scratch
    )


def _choose_dropped(pairs: Pairs, context: BuildContext) -> dict[int, int]:
    """Return each image to drop, with the one that is kept in its place.

    An image goes only for a better one that it looks like itself. Otherwise a whole video, each
    frame like the next, would come down to one. It stays if anything else of it differs.
    """
    pairs = pairs.only(~np.logical_or(*pairs.values("gone")))
    images, found = pairs.images, fingerprints_in(pairs.images)
    details, boxes, splits = (
        images[name].to_numpy(zero_copy_only=False) for name in ("details", "boxes", "split")
    )
    ends = np.concatenate([pairs.first, pairs.second])
    others = np.concatenate([pairs.second, pairs.first])[np.argsort(ends, kind="stable")]
    neighbours = np.split(others, np.cumsum(np.bincount(ends, minlength=images.num_rows)))
    is_open, kept_for = np.full(images.num_rows, True), dict[int, int]()
    for best in _best_first(pairs).tolist():
        reached, seen = [best] if is_open[best] else [], {best}
        is_open[best] = False
        while reached:
            near = np.array(
                list({n for it in reached for n in neighbours[it].tolist()} - seen), int
            )
            seen.update(near.tolist())
            near = near[is_open[near]]
            scores = similarity(found[near], found[np.full(len(near), best)], context)
            near = near[scores >= threshold(context)]
            near = near[(details[near] == details[best]) & (splits[near] != "test")]
            gone = near[boxes_agree(boxes[near], boxes[np.full(len(near), best)], SAME)]
            is_open[gone], reached = False, gone.tolist()
            kept_for |= dict.fromkeys(reached, best)
    return kept_for


def _best_first(pairs: Pairs) -> NDArray[Any]:
    images, found = pairs.images, fingerprints_in(pairs.images)
    splits = images["split"].fill_null("train").to_numpy(zero_copy_only=False)
    worse = (
        splits != "test",
        splits == "train",
        np.asarray(images["is_new"]),
        -found["width"].astype(np.int64) * found["height"],
        -images["file_size"].to_numpy(),
    )
    return np.lexsort(worse[::-1])
