"""Blocks of examples to rows that can be split and written."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from recordmill.features.flat import Flat
from recordmill.features.kinds import codec_for
from recordmill.formats.hashing import hash_rows
from recordmill.formats.images.fingerprints import fingerprint_bytes, image_hash, thumbnail_of
from recordmill.formats.ranges import running_total
from recordmill.reporting import events
from recordmill.reporting.findings import Finding
from recordmill.reporting.stats import Stats
from recordmill.schemas.arrays import Tensors
from recordmill.schemas.features import images_among
from recordmill.sources.corrections import Corrections
from recordmill.sources.examples.plan import ExamplePlan
from recordmill.sources.examples.splits import as_texts
from recordmill.sources.examples.stats import ExampleStats, Loaded, stats_of_block
from recordmill.sources.links import may_group
from recordmill.sources.origin import Origin
from recordmill.sources.row_blocks import ExampleBatch, index_rows
from recordmill.sources.row_links import Hints


def survey_block(
    origin: Origin, loaded: Loaded, source: Tensors, scratch: str
) -> Iterator[ExampleStats | Finding]:
    """Yield a block's stats, and its rejects."""
    kept = {name: each for name, each in loaded.values.items() if name not in (source.drop or ())}
    yield from origin.reject(loaded.rejects, scratch, "1")
    inventory = stats_of_block(origin, loaded._replace(values=kept), source.label)
    inventory.dropped = loaded.values.keys() - kept.keys() | loaded.roles.dropped
    yield inventory
    events.send(events.Advanced(len(loaded.lines)))


def convert_block(
    origin: Origin, loaded: Loaded, plan: ExamplePlan, corrections: Corrections, scratch: str
) -> Iterator[ExampleBatch | Stats | Finding]:
    """Yield a block's rows, and a reject for each that cannot be one."""
    if count := len(loaded.lines):
        flats = flatten(loaded, plan)
        values = {name: flat.hashable() for name, flat in flats.items()}
        labelled = origin.split in plan.labelled
        for name, stored in zip(plan.sources, plan.schema.features, strict=True):
            if stored == plan.schema.label and origin.held_out and not labelled:  # It may be -1.
                flats[name] = Flat([None] * count, plan.schema[stored])
        columns = feature_columns(flats, plan)
        # A second hash of a key tells one that is repeated from two that collide.
        known_by = ((name, values[name]) for name in plan.identity)
        ids, *second = hash_rows(known_by, count, 2 if plan.schema.key else 1)
        groups = hash_rows([("", values[plan.group])], count, 1)[0] if plan.group else None
        faults = {
            row: f"{name}: found an empty image"
            for name in images_among(
                dict(zip(plan.sources, plan.schema.features.values(), strict=True))
            )
            for row in np.flatnonzero(flats[name].sizes == 0).tolist()
            if name in loaded.values and loaded.values[name][row] is not None
        }
        group = (plan.group, groups) if plan.group and groups is not None else None
        yield from index_rows(
            origin,
            loaded.lines,
            columns,
            plan.schema,
            ids,
            group,
            labelled,
            faults,
            corrections,
            scratch,
            Hints(_ids(loaded, plan)),
            loaded.folds,
            {
                **dict(zip(["content"], second, strict=False)),
                **_of_first_image(flats, columns, plan),
                **_blanks(flats, plan),
                **loaded.links,
            },
        )
    events.send(events.Advanced(count))


def flatten(loaded: Loaded, plan: ExamplePlan) -> dict[str, Flat]:
    """Return the values of each of the plan's features, whether or not this block has any."""
    nothing: list[None] = [None] * len(loaded.lines)
    features = zip(plan.sources, plan.schema.features.values(), strict=True)
    return {
        name: Flat(loaded.values.get(name, list(nothing)), each, loaded.jpegs.get(name, {}))
        for name, each in features
    }


def feature_columns(flats: Mapping[str, Flat], plan: ExamplePlan) -> dict[str, pa.Array]:
    """Return the columns of the plan's features."""
    columns: dict[str, pa.Array] = {}
    for source, (name, feature) in zip(plan.sources, plan.schema.features.items(), strict=True):
        columns |= codec_for(feature).to_columns(name, flats[source], plan.ids.get(source))
    return columns


def _ids(loaded: Loaded, plan: ExamplePlan) -> dict[str, pa.Array]:
    """Return the features of single values that may be groups, whether or not they are stored."""
    label = dict(zip(plan.schema.features, plan.sources, strict=True)).get(plan.schema.label or "")
    single = {
        n: it for n, it in loaded.values.items() if n != label and np.asarray(it[0]).size == 1
    }
    return {
        n: as_texts(it) for n, it in single.items() if may_group(n, as_texts(it[:1])[0].as_py())
    }


def _blanks(flats: Mapping[str, Flat], plan: ExamplePlan) -> dict[str, Any]:
    """Return the index's `is_blank`, if some example's only inputs are blank pictures."""
    schema = plan.schema
    others = schema.features.keys() - schema.with_pixels - {schema.key, "height", "width"}
    names = zip(plan.sources, schema.features, strict=True)
    pictures = [flats[source] for source, name in names if name in schema.with_pixels]
    if not pictures or not all(map(schema.is_target, others)):
        return {}
    is_blank = np.any([it.sizes > 0 for it in pictures], axis=0)
    for flat in pictures:
        rows = np.flatnonzero(flat.sizes)
        starts = running_total(flat.sizes)[rows]
        least, most = (it.reduceat(flat.items, starts) for it in (np.minimum, np.maximum))
        is_blank[rows] &= least == most
    return {"is_blank": is_blank} if is_blank.any() else {}


def _of_first_image(
    flats: Mapping[str, Flat], columns: Mapping[str, pa.Array], plan: ExamplePlan
) -> dict[str, Any]:
    """Return the index's columns for an image, if examples have any."""
    if (name := next(iter(plan.schema.images), None)) is None:
        return {}
    flat = flats[plan.sources[list(plan.schema.features).index(name)]]
    thumbnails = [thumbnail_of(each, *each.shape[1::-1]) for each in flat.images()]
    places = pa.array(np.cumsum(flat.sizes > 0) - 1, mask=flat.sizes == 0)
    hashes = [image_hash(each.as_buffer() if each.is_valid else b"") for each in columns[name]]
    return {
        "fingerprint": pa.array(fingerprint_bytes(thumbnails), pa.binary()).take(places),
        "image_hash": np.array(hashes, np.uint64),
    }
