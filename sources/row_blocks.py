"""The last step of converting any block: its rows get their index, or are rejected."""

from collections.abc import Generator, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.features.kinds import codec_for
from recordmill.formats.draws import Hashes
from recordmill.formats.lists import items, rows_of
from recordmill.reporting.findings import Finding
from recordmill.schemas.class_changes import class_key
from recordmill.schemas.schema import Schema
from recordmill.sources.corrections import Corrections, label_parser
from recordmill.sources.link_stats import LinkStats
from recordmill.sources.origin import Origin
from recordmill.sources.row_links import Hints, link_rows, text_signatures
from recordmill.store.corrections import Corrected, label_cell


class ExampleBatch(NamedTuple):
    """Consecutive examples: their index, and a column for each feature."""

    origin: Origin
    index: pa.RecordBatch
    values: pa.RecordBatch


def index_rows(
    origin: Origin,
    lines: NDArray[np.int64],
    columns: Mapping[str, pa.Array],
    schema: Schema,
    ids: Hashes,
    group: tuple[str, Hashes] | None,
    labelled: bool,
    faults: Mapping[int, str],
    corrections: Corrections,
    scratch: str,
    hints: Hints,
    folds: pa.Array | None,
    more: Mapping[str, Any] = {},
    is_series: bool = False,
) -> Iterator[ExampleBatch | LinkStats | Finding]:
    """Yield the rows that have no fault, and that have their label, key and group.

    `group` is a name and each row's hash of it, which is 0 without a value. A predefined split
    needs no groups and, unless it is `labelled`, no labels. `more` are further columns of the
    index. In a series, a row without a label is only a gap.
    """
    columns, needed = dict(columns), {}
    labels, more = np.full(len(lines), -1, np.int32), dict(more)
    stays, labelled = np.full(len(lines), True), labelled or not origin.held_out
    if corrections:
        keys = row_keys(origin, lines, columns, schema).fill_null("").to_pylist()
        corrected, stays = yield from _corrected(
            keys, columns, schema, labelled, corrections, scratch
        )
        if corrections.rows:  # Even a key may be only the number of a row.
            given = columns[str(schema.label)].to_pylist() if corrected else [None] * len(keys)
            examples = (
                Corrected(key, f"{id_:x}", label=label_cell(it))
                for key, id_, it in zip(keys, ids.tolist(), given, strict=True)
            )
            yield from corrections.follow(examples, by_line=True)
        columns |= corrected
    if not schema.images and (signatures := text_signatures(columns, schema)) is not None:
        more["fingerprint"] = signatures
    if "fingerprint" in more:
        more["image_key"] = row_keys(origin, lines, columns, schema)
    if folds is not None:
        more["fold_name"] = folds
    if group:
        groups = more["group"] = np.where(group[1] == 0, ids, group[1])
        if not origin.held_out:
            needed[f"group in {group[0]}"] = pa.array(groups, mask=group[1] == 0)
    if schema.key:
        needed[f"key in {schema.key}"] = columns[schema.key]
    if schema.label and labelled:
        label, kind = columns[schema.label], schema[schema.label]
        if kind.class_names is not None and not kind.is_file:
            places = pc.index_in(items(label), pa.array(kind.class_names, items(label).type))
            if kind.shape:
                blanks = rows_of(label, places.is_null()).tolist()
                faults = {
                    **dict.fromkeys(blanks, f"{schema.label}: one of its classes is blank"),
                    **faults,
                }
            else:
                label, labels = places, places.fill_null(-1).to_numpy()
        needed[f"label in {schema.label}"] = label
    elif schema.label:
        columns[schema.label] = pa.nulls(len(lines), columns[schema.label].type)
    lacking = {
        row: f"it has no {what}"
        for what, values in needed.items()
        if values.null_count
        for row in pc.indices_nonzero(values.is_null()).to_pylist()
    }
    more |= yield from link_rows(origin, lines, columns, schema, hints)
    cells = pa.record_batch(columns)
    files, in_file = origin.locate_all(lines)
    more["file"] = pa.array(origin.files).dictionary_encode().take(files)
    index = pa.record_batch({"line": in_file, "id": ids, "class_ids": labels, **more})
    faults = {row: why for row, why in {**lacking, **faults}.items() if stays[row]}
    if faults or not stays.all():
        reasons = {int(lines[row]): why for row, why in faults.items()}
        known = (row for row in faults if labels[row] >= 0)
        classes = {int(lines[row]): (class_key(schema.classes[labels[row]]),) for row in known}
        unlabelled = f"it has no label in {schema.label}"
        gaps = {line for line, why in reasons.items() if is_series and why == unlabelled}
        yield from origin.reject(reasons, scratch, "2", classes, gaps)
        stays[list(faults)] = False
        cells, index = cells.filter(stays), index.filter(stays)
    if cells.num_rows:
        yield ExampleBatch(origin, index, cells)


def row_keys(
    origin: Origin, lines: NDArray[np.int64], columns: Mapping[str, pa.Array], schema: Schema
) -> pa.Array:
    """Return what people call each row: its key as `head` shows it, or else its file and line."""
    if not schema.key:
        files, lines = origin.locate_all(lines)
        names = pa.array(origin.files).take(files)
        return pc.binary_join_element_wise(names, pa.array(lines).cast(pa.string()), ":")
    keys, feature = columns[schema.key], schema[schema.key]
    if pa.types.is_string(keys.type):
        return keys
    codec = codec_for(feature)
    values = keys.drop_null().to_numpy(zero_copy_only=False)
    values = values.astype(feature.dtype) if codec.is_numeric and not feature.packed else values
    places = pa.array(np.cumsum(keys.is_valid()) - 1, mask=np.asarray(keys.is_null()))
    return pa.array([str(codec.plain_value(it)) for it in values], pa.string()).take(places)


def _corrected(
    keys: list[str],
    columns: Mapping[str, pa.Array],
    schema: Schema,
    labelled: bool,
    corrections: Corrections,
    scratch: str,
) -> Generator[Finding, None, tuple[dict[str, pa.Array], NDArray[np.bool_]]]:
    """Return the corrected column of the label, if there is one, and which rows stay."""
    if not (labelled and (name := schema.label)):
        _, stays = yield from corrections.apply(keys, [None] * len(keys), None, scratch)
        return {}, np.array(stays, bool)
    column, parse = columns[name], label_parser(feature := schema[name])
    labels, stays = yield from corrections.apply(
        keys, column.to_pylist(), parse, scratch, may_add=not feature.shape
    )
    if feature.packed and not pa.types.is_floating(column.type):  # An array's float64 is bytes.
        labels = [
            np.array(it, feature.dtype).tobytes() if isinstance(it, int | float) else it
            for it in labels
        ]
    return {name: pa.array(labels, column.type)}, np.array(stays, bool)
