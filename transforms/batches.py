"""Batches: the one form that the examples of every source have between reading and writing."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import PCollection

from recordmill.errors import UsageError
from recordmill.features.kinds import codec_for
from recordmill.features.tokens import refused_chats
from recordmill.formats.arrow_blobs import load, stage
from recordmill.formats.lists import Mask, columns_of, items, repeated, with_columns
from recordmill.formats.scratch import Blob, load_value
from recordmill.reporting.findings import ERASED, Code, Finding, Findings, Increment, with_findings
from recordmill.reporting.rejects import Reject
from recordmill.reporting.stats import Merged
from recordmill.schemas.features import Text
from recordmill.schemas.schema import Schema
from recordmill.sources.link_stats import LinkStats, judge_links
from recordmill.sources.listing import confirm_unchanged
from recordmill.store.builds import BuildContext, Totals
from recordmill.store.erased import erased_before
from recordmill.store.index import VALUE
from recordmill.store.links import CODE, KINDS
from recordmill.store.parts import for_each_file, stage_rejects
from recordmill.transforms.folds import check_fold_names, with_fold_names
from recordmill.transforms.index import Index
from recordmill.transforms.near_duplicates.objects import with_annotations
from recordmill.transforms.stages import AllFindings
from recordmill.transforms.times import with_times
from recordmill.transforms.unchanged import SkippedFileSet

STAGED = "\0staged"
"""The column of values that names the scratch file of each example's decoded files."""
_FEATURE_BYTES = 12
"""About what an Example spends on a feature, besides its name and value."""


class Batch(NamedTuple):
    """Some examples, as references to two Arrow batches that have a row for each.

    A batch of rejected files has only its index.
    """

    name: str
    """No other batch has it. Those of rows sort in the order of the source."""
    index: Blob  # type: ignore[assignment]
    values: Blob | None
    """A column for each feature. That of a file is empty, as its bytes wait in `files`."""
    file_set: str | None = None
    files: Blob | None = None
    """The decoded files, end to end. `encode.with_files` reads them when a record is written."""

    def load_values(self) -> pa.RecordBatch:
        """Return its values."""
        assert self.values
        values = load(self.values)
        return (
            with_columns(values, **{STAGED: repeated(self.files.path, values.num_rows)})
            if self.files
            else values
        )


class SourceExamples(NamedTuple):
    """A source's examples, and the context with their schema."""

    batches: PCollection[Batch]
    context: PCollection[BuildContext]
    findings: AllFindings
    skipped: tuple[PCollection[tuple[str, SkippedFileSet]], ...] = ()
    """The file sets that were not read, by name."""


def stage_batch(
    name: str, index: pa.RecordBatch, values: pa.RecordBatch, context: BuildContext, scratch: str
) -> Generator[Totals | Finding, None, Batch]:
    """Stage a source's examples with all that they are split by, and yield their totals."""
    index, values = yield from with_times(name, index, values, context)
    index, values = yield from _with_valid_chats(name, index, values, context)
    index, values, folds = yield from with_fold_names(name, index, values, context)
    yield Totals(folds=folds)
    index = with_annotations(index, values, context)
    return (yield from stage_examples(name, index, values, context, scratch))


def stage_examples(
    name: str, index: pa.RecordBatch, values: pa.RecordBatch, context: BuildContext, scratch: str
) -> Generator[Totals, None, Batch]:
    """Stage examples as they are, and yield their totals."""
    index = _with_values(index, values, context.schema)
    if "stored_size" in index.schema.names:
        size = stored_size = int(index["stored_size"].to_numpy().sum())
    else:
        size, names = values.nbytes, sum(len(it) + _FEATURE_BYTES for it in values.schema.names)
        # Deflating removes the names, and about half of the rest.
        stored_size = (
            size // 2 if context.recipe.compression == "gzip" else size + names * len(index)
        )
    is_predefined = index["predefined"].is_valid()
    classes = items(index["class_ids"].filter(pc.invert(is_predefined))).to_numpy()
    ids, counts = np.unique(classes[classes >= 0], return_counts=True)
    predefined = set(index["predefined"].filter(is_predefined).unique().to_pylist())
    yield Totals(
        len(index),
        size,
        stored_size,
        predefined,
        Counter(dict(zip(ids.tolist(), counts.tolist(), strict=True))),
        {name for name in index.schema.names if name.startswith(KINDS)},
    )
    staged_index, staged_values = stage([index, values], scratch)
    return Batch(name, staged_index, staged_values)


def are_erased(index: pa.RecordBatch, context: BuildContext) -> Generator[Finding, None, Mask]:
    """Tell which examples must be left out, without a word of what they are called."""
    found = np.full(len(index), False)
    if context.staging.erasures:
        erased, rows = erased_before(context.staging.output, context.staging.run), Index.of(index)
        found |= np.isin(rows["id"] + rows["content"], np.array(erased.ids, np.uint64))
        found |= np.isin(rows["key_hash"], np.array(erased.keys, np.uint64))
        yield Increment(ERASED, int(found.sum()))
    return found


def check_source(
    context: BuildContext, stats: Merged, findings: Iterable[Findings]
) -> Iterator[BuildContext | Finding]:
    """Ask any questions about the source, and yield the context with the totals of its examples."""
    found, context = Merged(findings)[Findings], context._replace(totals=stats[Totals])
    context = yield from with_findings(judge_links(stats[LinkStats], context), found.noted)
    found.raise_questions()
    yield from (Code(CODE + name) for name in context.stored_links)
    list(
        for_each_file(
            confirm_unchanged, load_value(context.plan.files) if context.plan.files else []
        )
    )
    yield from check_fold_names(context)
    if context.totals.rows and not context.transformed:
        context.with_derived(context.schema)  # A column of such a name would be overwritten.
    else:
        context.schema.with_folds(context.folds)
    if context.recipe.class_changes and context.totals.rows and not context.schema.classes:
        raise UsageError(
            "--map-class, --drop-class and --retire-class need labels that are classes."
        )
    yield context


def _with_valid_chats(
    name: str, index: pa.RecordBatch, values: pa.RecordBatch, context: BuildContext
) -> Generator[Finding, None, tuple[pa.RecordBatch, pa.RecordBatch]]:
    """Reject what a chat template refuses, as tokens are made too late for that."""
    tokenizer = (
        context.recipe.tokenizer and not context.transformed and context.record_schema.tokenizer
    )
    if not (tokenizer and (faults := refused_chats(columns_of(values), tokenizer))):
        return index, values
    rejects = [Reject(Index.of(index).key(row), why) for row, why in faults.items()]
    yield from stage_rejects(rejects, f"{name} chats", context.scratch)
    stays = ~np.isin(np.arange(len(index)), list(faults))
    return index.filter(stays), values.filter(stays)


def _with_values(index: pa.RecordBatch, values: pa.RecordBatch, schema: Schema) -> pa.RecordBatch:
    """Return an index with the key and a label that is a number, for conditions to read."""
    columns = {n: it for n, it in columns_of(index).items() if not n.startswith(VALUE)}
    for role in "key", "label":
        if (name := getattr(schema, role)) not in values.schema.names or schema[name].shape:
            continue
        column, codec = values[name], codec_for(schema[name])
        is_number = codec.is_plain_number and pa.types.is_primitive(column.type)
        if schema.transformed and role == "label" and schema.classes:
            columns[VALUE + role] = column
        elif is_number or (role == "key" and isinstance(schema[name], Text)):
            column = column.cast(codec.parquet_type(), safe=False)
            if role not in columns or schema.transformed or not column.equals(columns[role]):
                columns[VALUE + role] = column
    return pa.record_batch(columns)
