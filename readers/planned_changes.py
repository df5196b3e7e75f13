"""What a dry run would add, change and remove, from blocks whose examples have their splits."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow.compute as pc

from recordmill.formats.pieces import load
from recordmill.planning.blocks import Block
from recordmill.planning.context import BuildContext
from recordmill.planning.file_blocks import assigned_files
from recordmill.planning.file_table import to_inputs
from recordmill.planning.index import DROPPED, Assignments, index_of
from recordmill.readers import example_changes as changes
from recordmill.reporting.findings import Findings
from recordmill.reporting.rejects import Reject
from recordmill.schemas.changes import Changes
from recordmill.sources.files.reader import FileReader
from recordmill.sources.kinds import reader_for
from recordmill.store.parts import all_rejects, source_record
from recordmill.store.writer import encode_cells


def planned_changes(
    context: BuildContext, blocks: Iterable[Block], findings: Findings
) -> Changes | None:
    """Return them, unless there is no previous version to go by, or comparing would take long."""
    if not context.previous or context.transformed or context.version.schema.transformed:
        return None
    old, reader, rejects = context.version, reader_for(context), all_rejects(findings)
    size = max(context.totals.rows, sum(it.records for it in old.manifest.splits.values()))
    if isinstance(reader, FileReader):
        if size > changes.MOST_FILES:
            return None
        files = [example for block in blocks for example in _files(block, reader, rejects)]
        return changes.compare_files(changes.listed_files(old), files, rejects).in_short()
    if size > changes.MOST_ROWS:
        return None
    rows = [record for block in blocks for record in _records(block, context)]
    records = changes.stored_records(old), lambda: iter(rows)
    return changes.compare_records((old.schema, context.schema), records, rejects).in_short()


def _files(
    block: Block, reader: FileReader[Any], rejects: list[Reject]
) -> Iterator[changes.Example]:
    """Yield the files that would be written. Those that would not are added to `rejects`."""
    files = assigned_files(block, reader.context)
    files = files.filter(files["split"].is_valid())
    # Only decoding tells a file that was edited from one that was ruined.
    edited = files.filter(pc.and_(files["replaced"], files["previous"].is_valid()))
    ruined = {it.key: it for it in reader.try_loading(edited) if isinstance(it, Reject)}
    rejects += ruined.values()
    is_annotated = bool(reader.context.schema.annotations)
    for item in (it for it in to_inputs(files) if it.key not in ruined):
        yield changes.file_example(source_record(item), str(item.split), is_annotated)


def _records(block: Block, context: BuildContext) -> Iterator[tuple[str, str, bytes]]:
    splits, lines = Assignments.of(block).splits.tolist(), index_of(block)["line"].tolist()
    records = encode_cells(load(block.cells), context.schema).to_pylist()
    for split, line, record in zip(splits, lines, records, strict=True):
        if split != DROPPED:
            yield context.totals.splits[split], block.origin.key(line), record
