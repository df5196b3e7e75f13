"""The hashes by which a block's rows are linked with others, and by which an edit is noticed."""

import re
from collections.abc import Generator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.draws import Hashes
from recordmill.formats.hashing import hash_rows
from recordmill.formats.lists import is_list, items, with_items
from recordmill.formats.minhash import signatures
from recordmill.formats.ranges import Positions
from recordmill.schemas.features import Nested, Time
from recordmill.schemas.schema import TOOLS, Schema
from recordmill.sources.link_stats import Facts, LinkStats, Sample, count_steps, label_numbers
from recordmill.sources.links import ID, LONG_TEXT, find_links, path_links
from recordmill.sources.origin import Origin
from recordmill.store.links import INPUTS, KINDS

_MOST_COLUMNS = 100
"""Rows of more columns than this are not equal by chance."""
_FIELDS = r'(?:"(?:[^"\\]|\\.)*"|[^{}"])*'
_NOT_SAID = rf'\{{{_FIELDS}"(?:role|from)": "(?:system|developer)"{_FIELDS}\}}|"\w+": |\\.'
"""In JSON: a chat's instructions, which many chats share, and keys and escapes."""
_TIME = re.compile(r"(?i)(.*_)?(timestamp|datetime|date)|time|day|t")


class Hints(NamedTuple):
    """What a block shows besides its features, by the names of the source's columns."""

    ids: Mapping[str, pa.Array]
    """The columns that may be groups."""
    dates: Mapping[str, pa.Array] = {}


def link_rows(
    origin: Origin, lines: Positions, columns: Mapping[str, pa.Array], schema: Schema, hints: Hints
) -> Generator[LinkStats, None, dict[str, Hashes]]:
    """Return those columns of the index, and yield their stats."""
    count, files = len(lines), origin.locate_all(lines)[0]
    # A column such as `label/shape` is part of the feature that it is named for.
    features = {it: it if it in schema.features else it.rpartition("/")[0] for it in columns}
    inputs = {n: it for n, it in columns.items() if features[n] not in (schema.key, schema.label)}
    label_hash = np.zeros(count, np.uint64)
    label_hash += sum(_hashed(n, it) for n, it in columns.items() if features[n] == schema.label)
    inputs_hash, cells = np.zeros(count, np.uint64), []
    is_narrow = len(inputs) <= _MOST_COLUMNS and all(map(_is_single, inputs.values()))
    for name, column in inputs.items():
        inputs_hash += (hashes := _hashed(name, column))
        if is_narrow:
            is_whole = pa.types.is_integer(column.type)
            cells.append((np.asarray(column.fill_null(0)) if is_whole else hashes).astype(np.int32))

    links = {n: it[files] for n, it in path_links(pa.array(origin.files)) if it.any()}
    links.pop(ID, None)  # --group-by takes no pattern for the files of rows.
    # A pipeline's examples may be files, whose keys are their paths.
    keys = columns.get(schema.key or "", pa.nulls(count))
    are_paths = keys.type == pa.string() and "." in (keys[0].as_py() or "")
    paths = keys if are_paths else pa.nulls(count, pa.string())
    found = find_links(hints.ids, inputs if len(inputs) > 1 else {}, paths)
    links |= {name: it for name, it in found.items() if name != ID}

    labels = label_numbers(columns[schema.label]) if schema.label else np.zeros(count)
    facts = Facts(labels, inputs_hash)
    stats = LinkStats.of(links, facts, np.full(count, not origin.held_out))
    if inputs_hash.any():
        stats.samples[INPUTS] = Sample.of(inputs_hash, facts, np.array(cells).T if cells else None)
    for name, times in () if origin.held_out else _times(columns, schema, hints).items():
        stats.steps.update(count_steps(name, times, labels))
    yield stats
    links = {name: it for name, it in links.items() if name.startswith(KINDS)}
    return links | {INPUTS: inputs_hash, "label_hash": label_hash}


def text_signatures(columns: Mapping[str, pa.Array], schema: Schema) -> pa.Array | None:
    """Return the MinHash signature of each row's long texts together, unless no row has one."""
    texts = (
        pc.replace_substring_regex(columns[name], _NOT_SAID, " ")
        if isinstance(schema[name], Nested)
        else columns[name]
        for name in schema.texts
        if name not in (schema.label, TOOLS)
    )
    masked = ((it, pc.greater_equal(pc.binary_length(it), LONG_TEXT)) for it in texts)
    long = [pc.if_else(mask, it, None).cast(pa.string()) for it, mask in masked if mask.true_count]
    if len(long) > 1:
        long = [pc.binary_join_element_wise(*long, " ", null_handling="replace")]
    found = signatures(long[0]) if long else pa.nulls(0)
    return found if found.null_count < len(found) else None


def _hashed(name: str, column: pa.Array) -> Hashes:
    if pa.types.is_floating((values := items(column)).type):
        # As numbers, 0.0 and -0.0 would have one hash, and an edit would go unnoticed.
        column = with_items(column, values.view(f"int{values.type.bit_width}"))
    return np.asarray(hash_rows([(name, column)], len(column), 1)[0])


def _is_single(column: pa.Array) -> bool:
    return not (is_list(column) or column.type in (pa.binary(), pa.large_binary()))


def _times(columns: Mapping[str, pa.Array], schema: Schema, hints: Hints) -> dict[str, pa.Array]:
    """Return the columns that may say when each row was recorded."""
    found = dict(hints.dates)
    for name, feature in schema.features.items():
        is_number = pa.types.is_integer(columns[name].type) or pa.types.is_floating(
            columns[name].type
        )
        if (
            is_number
            and name != schema.label
            and (isinstance(feature, Time) or _TIME.fullmatch(name))
        ):
            found[schema.columns[name].name if name in schema.columns else name] = columns[name]
    return found
