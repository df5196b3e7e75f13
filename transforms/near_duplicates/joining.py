"""`--near-duplicates group` and `drop`: which examples share a split, and which are left out."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.errors import UsageError
from recordmill.formats.draws import Hashes
from recordmill.formats.hashing import hash_texts, places_among
from recordmill.formats.images.fingerprints import similarity
from recordmill.formats.lists import Positions
from recordmill.formats.scratch import Blob, load_value, stage_value
from recordmill.reporting.findings import Finding
from recordmill.reporting.rejects import Reject
from recordmill.store.builds import BuildContext
from recordmill.store.parts import stage_rejects
from recordmill.transforms.index import SORTS_LAST, Index
from recordmill.transforms.near_duplicates.images import ImageSlice, fingerprints_in, image_keys
from recordmill.transforms.near_duplicates.pairs import Pairs, labels_conflict, load_pairs


class Joins(NamedTuple):
    """Sorted groups beside the one that each is joined to, and the ids of the dropped images."""

    groups: Hashes
    joined: Hashes
    dropped: Hashes


def plan_joins(
    context: BuildContext, candidates: Iterable[Blob], slices: Iterable[ImageSlice]
) -> Iterator[Blob | Finding]:
    """Yield the staged Joins, and a reject for each image that is dropped."""
    if context.totals.rows and not context.schema.images:
        raise UsageError(
            f"--near-duplicates {context.recipe.near_duplicates} needs images. For arrays, name "
            "the array of images with --image."
        )
    pairs = load_pairs(context, candidates, slices)
    kept_for = _choose_dropped(pairs, context) if context.recipe.near_duplicates == "drop" else {}
    keys, dropped = pairs.images["key"].to_pylist(), np.array(sorted(kept_for), np.int64)
    rejects = [
        Reject(keys[row], f"a near-duplicate of {keys[kept_for[row]]}", False, "near_duplicate")
        for row in dropped.tolist()
    ]
    yield from stage_rejects(rejects, f"{SORTS_LAST} near-duplicates", context.scratch)
    groups, ends = np.unique(np.concatenate(pairs.values("group")), return_inverse=True)
    joined = groups[_components(ends.reshape(2, -1), len(groups))]
    ids = pairs.images["id"].to_numpy()[dropped]
    yield stage_value(Joins(groups, joined, np.sort(ids)), context.scratch)


def apply_joins(index: Index, context: BuildContext, staged: Blob) -> Iterator[Index]:
    """Yield a bucket with its groups joined and its dropped images marked."""
    joins, links = _loaded(staged), index.group_hashes
    places = places_among(links, joins.groups)
    joined = np.where(places < 0, links, np.append(joins.joined, np.uint64(0))[places])
    dropped = places_among(hash_texts(image_keys(index)), joins.dropped) >= 0
    yield index.with_columns(joined=joined, dropped=index["dropped"] | dropped).staged(
        context.scratch
    )


def _components(edges: Positions, count: int) -> Positions:
    """Return, for each node of a graph, the lowest one that it is connected with."""
    roots = np.arange(count)
    while np.not_equal(*(ends := roots[edges])).any():
        np.minimum.at(roots, ends.max(axis=0), ends.min(axis=0))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return roots


def _choose_dropped(pairs: Pairs, context: BuildContext) -> dict[int, int]:
    """Return each image to drop, with the one that is kept in its place.

    An image goes only for a better one that it looks like itself. Otherwise a whole video, each
    frame like the next, would come down to one.
    """
    images, found = pairs.images, fingerprints_in(pairs.images)
    labels, hashes, splits = (
        images[name].to_numpy(zero_copy_only=False) for name in ("label", "image_hash", "split")
    )
    ends = np.concatenate([pairs.first, pairs.second])
    others = np.concatenate([pairs.second, pairs.first])[np.argsort(ends, kind="stable")]
    neighbours = np.split(others, np.cumsum(np.bincount(ends, minlength=images.num_rows)))
    # A table may have several rows for one file, such as one for each caption.
    keeps_identical = context.recipe.source.files_grow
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
            scores = similarity(found[near], found[np.full(len(near), best)])
            near = near[scores >= context.recipe.near_duplicate_threshold]
            stays = labels_conflict(labels[near], labels[best]) | (splits[near] == "test")
            gone = near[~(stays | (keeps_identical & (hashes[near] == hashes[best])))]
            is_open[gone], reached = False, gone.tolist()
            kept_for |= dict.fromkeys(reached, best)
    return kept_for


def _best_first(pairs: Pairs) -> NDArray[Any]:
    images, found = pairs.images, fingerprints_in(pairs.images)
    splits = images["split"].fill_null("train").to_numpy(zero_copy_only=False)
    worse = (
        splits != "test",
        splits == "train",
        np.asarray(pc.equal(images["label"], "")),
        np.asarray(images["is_new"]),
        -found["width"].astype(np.int64) * found["height"],
        -images["file_size"].to_numpy(),
    )
    return np.lexsort(worse[::-1])


@functools.lru_cache(1)
def _loaded(blob: Blob) -> Joins:
    joins: Joins = load_value(blob)
    return joins
