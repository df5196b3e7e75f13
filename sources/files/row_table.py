"""The rows of a table, with the files that were found for them, to a FileTable."""

import math
from collections.abc import Collection, Generator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from recordmill.features.class_ids import plain_classes
from recordmill.formats.draws import draw
from recordmill.formats.lists import with_columns
from recordmill.reporting import events
from recordmill.reporting.findings import Finding
from recordmill.reporting.rejects import Reject
from recordmill.schemas.features import Feature
from recordmill.schemas.manifest import Label, class_names
from recordmill.schemas.settings import setting_of
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.files.cells import encode_rows, group_names
from recordmill.sources.files.links import encode_ids
from recordmill.sources.files.table import FileTable, encode_labels, files_column, to_table
from recordmill.sources.links import id_columns
from recordmill.sources.tables.columns import Column
from recordmill.sources.tables.converting import BlockRows
from recordmill.sources.tables.reading import as_text
from recordmill.sources.tables.splits import block_columns
from recordmill.sources.tables.stats import ParsedBlock
from recordmill.store.builds import BuildContext


class RowPlan(NamedTuple):
    """All that converting a block needs, besides the draft of the schema."""

    columns: dict[str, Column]
    """Those that hold no files, by the name of their feature."""
    group: str | None
    labelled: Collection[str | None]
    """The predefined splits that have labels."""


def rows_with_files(
    block: ParsedBlock,
    keys: Mapping[int, str],
    files: Sequence[Mapping[int, SourceFile | str]],
    context: BuildContext,
) -> Generator[Finding, None, FileTable]:
    """Return the rows that can be examples, and yield a reject for each other.

    `files` has, for each column of files and by line, the file or else why it was not found.
    """
    plan: RowPlan = context.plan.details
    recipe, schema, origin = context.recipe, context.plan.schema, block.origin
    lines, cells = block.load()
    rows = BlockRows(cells, len(lines), block.style)
    features = rows.convert(plan.columns, schema)
    values = [features[name].to_pylist() for name in schema.cells]
    is_labelled = schema.label and (origin.split in plan.labelled or not origin.held_out)
    labels: list[Label] = [None] * len(lines)
    if is_labelled:
        labels = _labels(features[str(schema.label)], schema[str(schema.label)])
    groups = group_names(
        as_text(rows.cells(plan.group or "")).to_pylist(), setting_of(recipe.source, "na")
    )
    needed = {f"key in {schema.key}": [keys.get(it) for it in lines.tolist()]} if schema.key else {}
    needed |= {f"label in {schema.label}": labels} if is_labelled else {}  # type: ignore[dict-item]
    needed |= {f"group in {plan.group}": groups} if plan.group and not origin.held_out else {}
    # A row's place counts only where a split may keep the table's order.
    keeps_order = origin.split == "test" or recipe.test_ratio or not recipe.shuffle
    kept, joined, found_files = [], [], []
    for row, line in enumerate(lines.tolist()):
        own = [column.get(line) for column in files]
        faults = [
            rows.faults.get(row),
            *(it for it in own if isinstance(it, str)),
            *(f"it has no {what}" for what, found in needed.items() if found[row] in (None, "")),
            None if any(own) else "it has no file",
        ]
        if fault := next(filter(None, faults), None):
            yield Reject(
                origin.key(line), fault, split=origin.split, classes=tuple(class_names(labels[row]))
            )
            continue
        kept.append(row)
        found_files.append([it if isinstance(it, SourceFile) else None for it in own])
        joined.append(_joined(keys[line], origin.split, found_files[-1]))
    events.send(events.Advanced(len(lines)))
    table = with_columns(
        to_table(joined),
        files=files_column([[it[n] for it in found_files] for n in range(len(files))]),
        label=encode_labels(labels[row] for row in kept),
        group=pa.array([groups[row] for row in kept], pa.string()),
        cells=pa.array([encode_rows([[it[row] for it in values]]) for row in kept], pa.binary()),
    )
    if (
        folds := block_columns(origin, cells).take("--fold-column", recipe.fold_column)
    ) is not None:
        table = with_columns(table, fold_name=folds.take(pa.array(kept, pa.int64())))
    label = plan.columns[schema.label].name if schema.label else None
    ids = {
        n: as_text(it).take(pa.array(kept, pa.int64())).to_pylist()
        for n, it in id_columns(cells, label).items()
    }
    table = with_columns(table, ids=pa.array(encode_ids(ids), pa.binary())) if ids else table
    if not keeps_order:
        return table
    return with_columns(
        table, table=pa.repeat(origin.file, len(kept)), line=pa.array(lines[kept], pa.int64())
    )


def _labels(column: pa.Array, feature: Feature) -> list[Label]:
    """Return numbers as they are, and classes as text, which is how a version lists them."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            found = tuple(map(plain, value))
            return None if None in found or "" in found else found
        if isinstance(value, float) and not math.isfinite(value):
            return None
        if value is None or feature.class_names is None:
            return int(value) if isinstance(value, bool) else value
        return str(plain_classes([value])[0])

    return list(map(plain, column.to_pylist()))


def _joined(key: str, split: str | None, files: list[SourceFile | None]) -> SourceFile:
    found = [file for file in files if file]
    states = [
        file and (file.size, file.revision, file.start is None and file.key) for file in files
    ]
    size, revision = sum(file.size for file in found), draw(0, "files", ascii(states)) >> 1
    return SourceFile(key, found[0].path, key, size, revision, split)
