"""All pairs of near-duplicates: those that the search found, and those of the previous version."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.errors import RunError
from recordmill.formats.arrow_blobs import load
from recordmill.formats.hashing import hash_texts
from recordmill.formats.lists import concat_batches
from recordmill.formats.ranges import Positions
from recordmill.formats.scratch import Blob
from recordmill.reporting.findings import (
    NEAR_DUPLICATES_ACROSS_SPLITS,
    NEAR_DUPLICATES_FOUND,
    Finding,
    Increment,
    Part,
    counted_warnings,
)
from recordmill.schemas.flaws import NearDuplicate
from recordmill.store.builds import BuildContext
from recordmill.store.layout import NEAR_DUPLICATES
from recordmill.store.parts import stage_part
from recordmill.store.recorded import changed_settings
from recordmill.text import natural_order
from recordmill.transforms.near_duplicates.boilerplate import count_bins, without_boilerplate
from recordmill.transforms.near_duplicates.images import (
    ImageSlice,
    ImageTable,
    are_texts,
    fingerprints_in,
    no_images,
    shown_hashes,
    similarity,
    threshold,
)
from recordmill.transforms.near_duplicates.objects import ALIKE, boxes_agree

CANDIDATE = np.dtype([("a", "u8"), ("b", "u8"), ("distance", "f4")])
"""Two images by their ids, the lower first."""

_AT_ONCE = 2**15
_ACROSS = "Near-duplicates in different splits"
_CONFLICT = (
    "Near-duplicates with different labels, which were all kept (relabel or exclude them with "
    "--corrections)"
)


class Pairs(NamedTuple):
    """The images that are in any pair, in the order of their keys, and pairs of their rows."""

    images: ImageTable
    first: Positions
    second: Positions
    scores: NDArray[np.float64]

    def values(self, column: str) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return a column's values for the first and for the second image of each pair."""
        values = self.images[column].to_numpy(zero_copy_only=False)
        return values[self.first], values[self.second]

    def only(self, chosen: NDArray[np.bool_]) -> "Pairs":
        """Return some of the pairs."""
        return Pairs(self.images, self.first[chosen], self.second[chosen], self.scores[chosen])


class _Keys(msgspec.Struct, gc=False):
    a: str
    b: str


def continues_search(context: BuildContext) -> bool:
    """Whether the previous version's pairs still hold, so that old images need no comparing."""
    # Which phrases of texts are boilerplate depends on all of them.
    if are_texts(context) or not (context.reuses_files and context.version.has(NEAR_DUPLICATES)):
        return False
    changed = changed_settings(context.recipe, context.version)
    return not changed & {"near_duplicates", "near_duplicate_threshold"}


def load_pairs(
    context: BuildContext, candidates: Iterable[Blob], slices: Iterable[ImageSlice]
) -> Pairs:
    """Return the pairs whose objects agree. This holds only the images that are in a pair."""
    slices = list(slices)
    new = np.frombuffer(b"".join(map(Blob.read, candidates)), CANDIDATE)
    old = _previous_ids(context) if continues_search(context) else np.zeros((2, 0), np.uint64)
    ids = np.concatenate([np.stack([new["a"], new["b"]]), old], axis=1)
    images = _images_among(np.sort(pc.unique(ids.ravel())), slices)
    if are_texts(context) and images.num_rows:
        images = without_boilerplate(images, count_bins(slices))
    rows = pc.index_in(ids.ravel(), images["id"]).fill_null(-1).to_numpy().reshape(ids.shape)
    is_as_it_was = np.asarray(images["was_compared"]) & ~np.asarray(images["dropped"])
    holds = np.append(is_as_it_was, False)[rows].all(axis=0)
    holds[: len(new)] = True
    if (rows[:, holds] < 0).any():
        raise RunError(
            "The runner lost some images while near-duplicates were being listed. Run the build "
            "again."
        )
    lower, higher = np.sort(rows[:, holds].astype(np.int64), axis=0)
    first, second = np.divmod(np.sort(pc.unique(lower << 32 | higher)), 2**32)
    found, scores = fingerprints_in(images), np.zeros(len(first))
    for some in (slice(at, at + _AT_ONCE) for at in range(0, len(first), _AT_ONCE)):
        scores[some] = similarity(found[first[some]], found[second[some]], context)
    pairs = Pairs(images, first, second, scores)
    pairs = pairs.only(scores >= threshold(context))
    return pairs.only(boxes_agree(*pairs.values("boxes"), ALIKE))


def list_pairs(
    context: BuildContext,
    candidates: Iterable[Blob],
    slices: Iterable[ImageSlice],
) -> Iterator[Finding]:
    """Yield near_duplicates.jsonl, its counts and its warnings."""
    mode = context.recipe.near_duplicates
    slices = list(slices)
    if mode == "off" or not (slices or context.schema.images):
        return
    pairs = load_pairs(context, candidates, slices)
    pairs = pairs.only(np.not_equal(*pairs.values("image_hash")))  # Identical files are duplicates.
    pairs = pairs.only(~np.logical_or(*pairs.values("gone")))
    yield from _lines(pairs, context)
    written = pairs.only(~np.logical_or(*pairs.values("dropped")))
    across = written.only(np.not_equal(*written.values("split")))
    yield Increment(NEAR_DUPLICATES_FOUND, len(pairs.scores))
    yield Increment(NEAR_DUPLICATES_ACROSS_SPLITS, len(across.scores))
    yield from _warn(_ACROSS, across)
    if mode == "drop":
        ours, theirs = written.values("label")
        yield from _warn(_CONFLICT, written.only((ours != theirs) & (ours != "") & (theirs != "")))


def _previous_ids(context: BuildContext) -> NDArray[np.uint64]:
    lines = msgspec.json.Decoder(_Keys).decode_lines(context.version.read(NEAR_DUPLICATES))
    keys = [it.a for it in lines], [it.b for it in lines]
    return np.stack([hash_texts(pa.array(each, pa.string())) for each in keys])


def _images_among(ids: NDArray[np.uint64], slices: Iterable[ImageSlice]) -> ImageTable:
    tables = [no_images()]
    for table in (load(each.blob) for each in (slices if len(ids) else ())):
        own = table["id"].to_numpy()
        tables.append(table.filter(ids.take(ids.searchsorted(own), mode="clip") == own))
    images = concat_batches(tables)
    order = pa.array(map(natural_order, images["key"].to_pylist()), pa.string())
    return images.take(pc.sort_indices(order))


def _lines(pairs: Pairs, context: BuildContext) -> Iterator[Part]:
    keys, splits, labels = (pairs.images[name].to_pylist() for name in ("key", "split", "label"))
    hashes: list[Any] = shown_hashes(pairs.images, context)
    for start in range(0, len(pairs.scores) or 1, _AT_ONCE):
        rows = (each[start : start + _AT_ONCE].tolist() for each in pairs[1:])
        lines = (
            NearDuplicate(
                keys[a],
                keys[b],
                score,
                (splits[a], splits[b]),
                (labels[a], labels[b]),
                hashes[a] and (hashes[a], hashes[b]),
            )
            for a, b, score in zip(*rows, strict=True)
        )
        data = msgspec.json.Encoder().encode_lines(lines)
        yield stage_part(NEAR_DUPLICATES, f"{start:020d}", data, context.scratch)


def _warn(topic: str, pairs: Pairs) -> Iterator[Finding]:
    keys = pairs.images["key"]
    shown = [
        f"{keys[a]} ~ {keys[b]}" for a, b in zip(pairs.first[:3], pairs.second[:3], strict=True)
    ]
    return counted_warnings(topic, shown, len(pairs.scores))
