"""The report: the page as one file, with as many examples as fit."""

import math
import os

import numpy as np
import pyarrow.compute as pc

from recordmill.formats.hashing import repeats
from recordmill.formats.ranges import Positions
from recordmill.readers.dataset import Dataset, Openable, open
from recordmill.readers.previews import replaceable, write_preview
from recordmill.readers.report.catalog import Catalog
from recordmill.readers.report.items import MAX_COLUMNS, Room
from recordmill.readers.report.page import Page

_MOST_PICTURES, _MOST_SOUNDS, _MOST_ROWS, _MOST_CELLS = 5000, 1000, 20_000, 400_000
_MEDIA_BYTES, _TEXT_BYTES, _READ_BYTES = 24 * 2**20, 8 * 2**20, 2**31
_SIDE, _PIXELS_IN_A_BYTE = 400, 3
_IN_A_NOTEBOOK = 24


def report(
    dataset: Openable,
    output: str | os.PathLike[str] = "report.html",
    *,
    split: str | None = None,
    where: str | None = None,
    predictions: str | os.PathLike[str] | None = None,
) -> str:
    """Write one self-contained HTML page about a dataset, and return the page's path.

    Args:
        dataset: A dataset's folder, one version's folder, or a `Split`.
        output: The file to write.
        split: Shows only this split, or the examples of an expression such as `"train[:10%]"`.
        where: Shows only the examples that meet a condition such as `"label = 'cat'"`.
        predictions: A CSV file of a model's scores for each example. The page then shows the labels
            that are most likely wrong.
    """
    output, page = replaceable(output), Page(open(dataset, split=split, where=where), predictions)
    overview, items, manifest = page.overview(), page.items, page.version.manifest
    columns = max(min(len(items.columns), MAX_COLUMNS), 1)
    most = _MOST_SOUNDS if items.sounds else _MOST_PICTURES if items.pictures else _MOST_ROWS
    size = (
        sum(it.size for _, it in page.version.shards)
        // sum(it.records for it in manifest.splits.values())
        + 1
    )
    ids = _chosen(page.catalog, max(min(most, _MOST_CELLS // columns, _READ_BYTES // size), 1))
    count = max(len(ids), 1)
    each = _MEDIA_BYTES // (count * max(len(items.media) - len(items.sounds), 1))
    room = Room(min(_SIDE, math.isqrt(each * _PIXELS_IN_A_BYTE)), each)
    examples = items.described(ids, text=min(_TEXT_BYTES // (count * columns), 10_000), room=room)
    flagged = {name: len(it) for name, it in page.catalog.flagged.items()}
    command = page.command("DATASET", "corrections.csv")
    source = {"examples": examples, "flagged": flagged, "command": command}
    return write_preview(output, page.html(source, overview).encode())


def notebook_view(data: Dataset) -> str:
    """Return HTML with a dataset's counts, features and a few examples."""
    page = Page(data)
    ids = _chosen(
        page.catalog, _IN_A_NOTEBOOK if page.items.pictures else _IN_A_NOTEBOOK // 3, False
    )
    examples = page.items.described(ids, 40, 60, Room(_SIDE // 2, 2**15))
    examples.sort(key=lambda it: it["label"])
    return page.render("notebook.html", examples=examples, columns=page.items.columns[:40])


def _chosen(catalog: Catalog, most: int, by_flags: bool = True) -> Positions:
    """Return the ids of the first few of every class in every split, and of every flag."""
    classes = pc.list_slice(catalog.classes, 0, 1, return_fixed_size_list=True)
    kinds = np.asarray(pc.list_element(classes, 0).fill_null(-1), np.int64) * len(catalog.splits)
    kinds += np.repeat(np.arange(len(catalog.splits)), np.diff(catalog.starts))
    # Each is worth as much as the share of the room that its kind has taken before it.
    turns = repeats(kinds) * float(len(np.unique(kinds)))
    for ids in catalog.flagged.values() if by_flags else ():
        turns[ids] = np.minimum(turns[ids], np.arange(len(ids)) * len(catalog.flagged) - 1)
    own = turns.copy()
    for id_, flags in catalog.flags.items() if by_flags else ():
        for other in [it.other_id for it in flags if it.other_id >= 0][:2]:
            turns[other] = min(turns[other], own[id_] + 0.5)
    return np.sort(np.argsort(turns, kind="stable")[:most])
