"""The links of examples that are files, as far as their paths and their tables show them."""

from collections.abc import Generator, Mapping, Sequence

import msgspec
import numpy as np
import pyarrow as pa

from recordmill.formats.hashing import hash_texts
from recordmill.formats.lists import values_of, with_columns
from recordmill.schemas.schema import Schema
from recordmill.sources.files.cells import cell_columns
from recordmill.sources.files.table import FileTable, are_rows, decode_labels, held_out
from recordmill.sources.link_stats import Facts, LinkStats, label_numbers
from recordmill.sources.links import find_links
from recordmill.store.links import KINDS


def encode_ids(ids: Mapping[str, Sequence[str | None]]) -> list[bytes]:
    """Return the `ids` of some examples, given the columns that may be groups."""
    rows = zip(*ids.values(), strict=True)
    return [msgspec.msgpack.encode(dict(zip(ids, row, strict=True))) for row in rows]


def with_links(files: FileTable, schema: Schema) -> Generator[LinkStats, None, FileTable]:
    """Return labelled files with a column for each link, and yield the stats of those."""
    ids = {}
    if files["ids"].null_count < len(files):
        rows = pa.array([it and msgspec.msgpack.decode(it) for it in values_of(files["ids"])])
        ids = {field.name: it for field, it in zip(rows.type, rows.flatten(), strict=True)}
    texts = {name: it for name, it in schema.cells.items() if it.dtype == "string"}
    inputs = cell_columns(values_of(files["cells"]), schema.cells) if texts else {}
    paths = files["files"].flatten()[0].field("key") if are_rows(files) else files["name"]
    links = find_links(ids, inputs, paths)
    if links:
        labels = decode_labels(files["label"])
        is_number = [isinstance(it, int | float) for it in labels]
        values = pa.array([float(it) if isinstance(it, int | float) else 0 for it in labels])
        numbers = np.where(is_number, label_numbers(values), label_numbers(files["label"]))
        yield LinkStats.of(links, Facts(numbers, hash_texts(files["key"])), ~held_out(files))
    return with_columns(files, **{n: it for n, it in links.items() if n.startswith(KINDS)})
