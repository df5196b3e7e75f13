"""A folder of files that are labelled by their folders, their names or a table."""

import abc
import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from recordmill.errors import DataError
from recordmill.features.class_ids import MinusOne, placeholder_splits
from recordmill.features.kinds import file_codec
from recordmill.formats.pieces import stage
from recordmill.formats.scratch import INLINE, load_value, stage_value
from recordmill.planning.context import BuildContext, SourcePlan
from recordmill.planning.description import Description
from recordmill.planning.file_table import (
    FileSlice,
    FileTable,
    Kinds,
    by_key,
    decode_labels,
    gather_files,
    held_out,
    mask_of,
    to_inputs,
    to_table,
    values_of,
    with_columns,
)
from recordmill.planning.index import Positions
from recordmill.planning.results import Keyed, Merged, Stats, bucket_of
from recordmill.reporting.findings import CountedWarning, Finding
from recordmill.reporting.rejects import Reject
from recordmill.schemas.features import Feature, Text
from recordmill.schemas.inputs import Input
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.schema import Schema, SourceColumn
from recordmill.sources.base import Described
from recordmill.sources.files.captions import CAPTION, is_caption, with_captions
from recordmill.sources.files.copies import shared_sizes, size_classes, with_digests
from recordmill.sources.files.label_file import LabelRow, TableDraft, read_label_files
from recordmill.sources.files.label_guess import guess_labels
from recordmill.sources.files.label_join import Differing, Strays, keep_listed, match_rows
from recordmill.sources.files.label_search import look_for_tables
from recordmill.sources.files.labels import (
    alike_files,
    label_files,
    labelled_keys,
    labelled_splits,
    layout_keys,
)
from recordmill.sources.files.likely_groups import warn_of_leaks
from recordmill.sources.files.loading import Chunk, load_files
from recordmill.sources.files.names import join_key
from recordmill.sources.files.reader import FileReader
from recordmill.sources.files.schema import LabelExtents, infer_label, label_keys, planned_splits
from recordmill.sources.globs import Accept, Selection
from recordmill.sources.listing import Branch
from recordmill.sources.snapshot import PAGE
from recordmill.store.writer import Batch
from recordmill.text import printable, search_key

L = TypeVar("L", bound=LabelledFiles)

_PARTS = 64
"""How many groups the pages of the listing are spread over."""
TABLES = "tables"
"""Asks `list_files` for the rows of the source's tables."""
_METADATA = re.compile(r"(?i)(.*/)?metadata\.(csv|jsonl|parquet)")
_UNUSED = "Tables that were not read (--labels FILE reads one, and --columns stores its columns)"


class NameStats(Stats):
    """What the names and sizes of any number of files show."""

    layout: Counter[Any] = msgspec.field(default_factory=Counter)
    labelled: set[tuple[str, str | None, str]] = set()
    sizes: Counter[int] = msgspec.field(default_factory=Counter)
    listed: set[str | None] = set()
    """The ready-made splits, and None for the rest, in which any file has a row of a table."""
    minus_one: MinusOne = set()

    def update(self, other: "NameStats") -> None:
        self.minus_one |= other.minus_one
        self.layout.update(other.layout)
        self.labelled |= other.labelled
        self.sizes.update(other.sizes)
        self.listed |= other.listed


class LabelPlan(NamedTuple):
    """How to label the files, and which of them could be copies."""

    source: LabelledFiles
    layout: Counter[Any]
    labelled: set[str | None]
    shared_sizes: Positions
    listed: set[str | None]
    group_column: str | None
    group_hint: str


class LabelledReader(FileReader[L]):
    """Each file is an example. A subclass says which files are its own."""

    passes = ("list_files", "survey_names")

    @abc.abstractmethod
    def is_own(self, path: str) -> bool:
        """Whether a file is one of the source's kind."""

    def accepts(self, paths: list[str]) -> Accept:
        own = self.is_own
        return (lambda path: is_caption(path) or own(path)) if self.source.captions else own

    def open(self) -> Generator[Finding, None, BuildContext]:
        """Unpack any archives, and see where the labels are."""
        context, search = self.context, self.search()
        unpacked = yield from search.unpack(context.scratch)
        selection = Selection.parse(unpacked.get(search.source, search.source))
        source = yield from self.look_for_labels(selection)
        recipe = dataclasses.replace(context.recipe, source=source)  # type: ignore[arg-type]
        return context._replace(recipe=recipe, unpacked=unpacked)

    def look_for_labels(self, selection: Selection) -> Generator[Finding, None, L]:
        """Return the source's settings, with any files in it that hold the labels."""
        root = Branch(selection, (), snapshot=self.context.snapshot)
        return look_for_tables(self.source, root, self.context.recipe)

    def start(self) -> Iterator[Keyed | Finding]:
        yield from super().start()
        if self.source.tables:
            yield Keyed(TABLES, TABLES)

    def list_files(self, parts: list[Any]) -> Iterator[Any]:
        found = read_label_files(self.context) if parts == [TABLES] else self.files_of(parts)
        found = self._noting_tables(found)
        if self.source.tables or self.source.captions:
            for it in found:
                name = it.key if isinstance(it, Input) else isinstance(it, LabelRow) and it.name
                yield Keyed(bucket_of(join_key(name)), it) if name else it
            return
        while page := list(itertools.islice(found, PAGE)):
            yield from (it for it in page if not isinstance(it, Input))
            yield from self._staged(to_table([it for it in page if isinstance(it, Input)]))

    def survey_names(self, items: list[Any]) -> Iterator[Keyed | Stats | Finding]:
        """Join files with their rows and captions, and count what their names and sizes show."""
        source = self.source
        if source.tables or source.captions:
            items = yield from self._joined(items)
        files = gather_files(items)
        yield from self._staged(files)
        stats = NameStats(sizes=Counter(size_classes(files).tolist()))
        stats.listed = set(files["split"].filter(files["listed"]).unique().to_pylist())
        kinds, examples = alike_files(files, source)
        for item, count in zip(examples, kinds.counts, strict=True):
            stats.labelled.update(labelled_keys(item, source))
            if item.label is not None:
                stats.minus_one.add((item.split, item.label in (-1, "-1")))
            for key in () if source.label_file or source.label_pattern else layout_keys(item):
                stats.layout[key] += count
        yield stats

    def plan(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        source: LabelledFiles = self.source
        found, tables = stats[NameStats], stats[TableDraft]
        if source.labels == "auto" and not source.label_pattern and found.layout:
            source = yield from guess_labels(found.layout, source)
        stats[Strays].check()
        if source.captions and found.sizes and not stats[Counter][CAPTION]:
            raise DataError(
                f"--captions: found no .txt file beside any file in {printable(source.path)}. "
                "If that is a glob, it must match them too."
            )
        if not tables.group_column:
            self.context.recipe._check_pattern("group_by")
        labelled = labelled_splits(found.labelled, source, found.layout)
        labelled -= yield from placeholder_splits(found.minus_one, source.classes)
        # A later build takes the digest of every new file as it matches them.
        shared = shared_sizes(Counter() if self.context.previous else found.sizes)
        plan = LabelPlan(
            source,
            found.layout,
            labelled,
            shared,
            found.listed,
            tables.group_column,
            tables.group_hint,
        )
        memory = stage_value(tables.classes, INLINE)
        draft = self._draft(tables.schema, stats[Differing].columns)
        return SourcePlan(draft, plan, memory=memory, file_count=found.sizes.total())

    def convert(self, items: list[Any]) -> Iterator[Keyed | Finding]:
        plan: LabelPlan = self.context.plan.details
        files = gather_files(items)
        if plan.source.tables:
            files = yield from keep_listed(files, plan.source, plan.listed)
        files = yield from label_files(files, plan.source, plan.layout, plan.labelled)
        files = yield from self.corrected(files)
        if plan.group_column:
            files = yield from _with_a_group(files, f"it has no group in {plan.group_column}")
        pattern = None if plan.group_column else self.context.recipe.group_by
        yield from self._planned(files, plan.shared_sizes, pattern, plan.group_hint)

    def describe_files(self, files: FileTable) -> Iterator[Stats | Counter[Any]]:
        tally, kinds = Counter[Any](), Kinds.by(files["split"], files["label"])
        splits = values_of(files["split"].take(kinds.firsts))
        labels = decode_labels(files["label"].take(kinds.firsts))
        for split, label, count in zip(splits, labels, kinds.counts, strict=True):
            for key in label_keys(split, label) if split else ():
                tally[key] += count
        if files["ids"].null_count < files.num_rows:
            pairs = zip(values_of(files["split"]), values_of(files["ids"]), strict=True)
            tally.update(("ids", split, ids) for split, ids in pairs if split and ids)
        yield from (tally, LabelExtents.of(labels))

    def finish(self, schema: Schema, stats: Merged) -> Generator[Finding, None, Described]:
        context, source, counts = self.context, self.source, stats[Counter]
        yield from warn_of_leaks((ids, split) for kind, split, ids in counts if kind == "ids")
        columns = load_value(context.plan.memory) if context.plan.memory else ()
        found = (name for kind, _, name in counts if kind == "class")
        previous = yield from self.corrections.kept_ids(context.previous_classes, found)
        if asked := self.corrections.in_place(source.classes or ()):
            source = dataclasses.replace(source, classes=asked)
        label = yield from infer_label(stats, source, previous, self.corrections.changed(columns))
        file = schema.features.get(source.feature, source.file_features[""])
        own = {source.feature: file, **self.about_file(), **({"label": label} if label else {})}
        features = {**own, "key": Text(), **schema.cells}
        schema = replace(schema, features=features, label=label and "label", key="key")
        schema = self.as_stored(schema)
        splits, contents = planned_splits(counts, schema), stats[Description].contents
        for name in splits.keys() & contents.keys():
            missing = {
                context.recipe.stored_name(str(n)): it for n, it in (+contents[name]).items()
            }
            splits[name] = replace(splits[name], missing=missing)
        return schema, splits

    def about_file(self) -> dict[str, Feature]:
        """Return any features that only describe the file."""
        return {}

    def as_stored(self, schema: Schema) -> Schema:
        """Return the schema under the names that its features are stored by."""
        return schema.renamed(self.context.recipe.rename)

    def load_chunk(self, chunk: Chunk) -> Iterator[Batch | Finding]:
        context, draft = self.context, self.context.plan.schema
        stored = next(iter(context.schema.files.values()))
        schema = replace(draft, features=draft.features | {self.source.feature: stored})
        for found in load_files(chunk, schema):
            yield found.renamed(context.recipe.rename) if isinstance(found, Batch) else found

    def _noting_tables(self, found: Iterator[Any]) -> Iterator[Any]:
        """Pass on what a listing finds, with a warning for each table that should be read."""
        source = self.source
        for it in found:
            yield it
            if isinstance(it, CountedWarning) and _METADATA.fullmatch(key := it.example):
                is_read = any(printable(path).endswith(f"/{key}") for path in source.tables)
                yield from [] if is_read else [CountedWarning(_UNUSED, key)]

    def _joined(self, items: list[Any]) -> Generator[Stats | Finding, None, list[Input]]:
        def is_text(item: Any) -> bool:
            return bool(self.source.captions) and isinstance(item, Input) and is_caption(item.key)

        found: list[Any] = list(match_rows(it for it in items if not is_text(it)))
        if self.source.captions:
            yield from (it for it in found if not isinstance(it, Input))
            files = [it for it in found if isinstance(it, Input)]
            found = list(with_captions(files, list(filter(is_text, items))))
        yield from (it for it in found if not isinstance(it, Input))
        return [it for it in found if isinstance(it, Input)]

    def _draft(self, kept: Schema, differing: set[int]) -> Schema:
        """Return the features of the file and its cells. A column that was a list stays one."""
        context, source = self.context, self.source
        before = context.version.schema if context.previous else Schema(features={})
        lists = {before.columns[n].name for n, it in before.cells.items() if it.shape == (None,)}
        features, columns = {source.feature: source.file_features[""]}, {}
        if source.captions:
            features[CAPTION] = Text()
            columns[CAPTION] = SourceColumn(name=CAPTION, type="text", usual_na=False)
        for number, (name, feature) in enumerate(kept.features.items()):
            is_list = number in differing or kept.columns[name].name in lists
            features[name] = replace(feature, shape=(None,)) if is_list else feature
        return Schema(features=features, columns=columns | kept.columns)

    def _staged(self, files: FileTable) -> Iterator[Keyed]:
        if files.num_rows:
            (piece,) = stage([files], self.context.scratch)
            yield Keyed(bucket_of(str(files["key"][0]), _PARTS), FileSlice(piece))

    def _planned(
        self, files: FileTable, shared: Positions, group_by: str | None, hint: str = ""
    ) -> Iterator[Keyed | Finding]:
        """Yield labelled files with their groups, their sizes in a shard, and any digests."""
        if group_by:
            files = yield from with_groups(files, group_by, hint)
        codec = file_codec(self.source.file_features[""])
        stored = codec.estimate_sizes(files["size"].to_numpy(), files["key"])
        stored = stored + pc.binary_length(files["annotation"]).fill_null(0).to_numpy()
        if self.context.recipe.folds and not self.context.previous:
            shared = size_classes(files)  # A file that is renamed finds its fold by its digest.
        files = with_columns(with_digests(files, shared), stored_size=stored)
        yield from by_key(files, self.context)


def with_groups(
    files: FileTable, pattern: str, hint: str = ""
) -> Generator[Finding, None, FileTable]:
    """Give each file the group that a regular expression finds in its key."""
    groups = pa.array([search_key(pattern, key) for key in values_of(files["key"])], pa.string())
    why = f"its path does not match --group-by{hint}"
    return (yield from _with_a_group(with_columns(files, group=groups), why))


def _with_a_group(files: FileTable, otherwise: str) -> Generator[Finding, None, FileTable]:
    kept = mask_of(files["group"].is_valid()) | held_out(files)
    yield from (Reject.of(item, otherwise) for item in to_inputs(files.filter(~kept)))
    return files.filter(kept)
