"""A folder of files that are labelled by their folders, their names or a table."""

import abc
import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from recordmill.errors import DataError
from recordmill.features.class_ids import MinusOne, placeholder_splits
from recordmill.formats.arrow_blobs import stage
from recordmill.formats.lists import Distinct, Mask, mask_of, values_of, with_columns
from recordmill.reporting.findings import CountedWarning, Finding
from recordmill.reporting.stats import Merged, Stats
from recordmill.schemas.features import Feature, Text
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.schema import Schema, SourceColumn
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.files.captions import (
    CAPTION,
    Caption,
    as_caption,
    is_caption,
    with_captions,
)
from recordmill.sources.files.decoding import FileExample, renamed
from recordmill.sources.files.join import Joined, Mention, into_buckets, join_files
from recordmill.sources.files.label_file import LabelRow, TableDraft, read_label_files
from recordmill.sources.files.label_guess import guess_labels
from recordmill.sources.files.label_rows import Differing, Strays, keep_listed, with_rows
from recordmill.sources.files.label_search import look_for_tables
from recordmill.sources.files.labels import (
    alike_files,
    folder_of,
    label_files,
    labelled_keys,
    labelled_splits,
    layout_keys,
)
from recordmill.sources.files.listed import Listed, listed_splits, read_lists, takes_splits
from recordmill.sources.files.reader import FileReader
from recordmill.sources.files.schema import LabelExtents, infer_label, label_keys
from recordmill.sources.files.table import (
    FileSlice,
    FileTable,
    decode_labels,
    file_keys,
    files_in,
    gather_files,
    held_out,
    rejects,
    to_table,
)
from recordmill.sources.globs import Accept, Selection
from recordmill.sources.grouping import KV, bucket_of
from recordmill.sources.listing import PAGE, Branch
from recordmill.sources.split_lists import find_lists, split_of_list
from recordmill.sources.split_names import check_pooled, is_held_out, may_be_split
from recordmill.store.builds import BuildContext, SourcePlan
from recordmill.text import printable, search_key

L = TypeVar("L", bound=LabelledFiles)

_PARTS = 64
"""How many groups the pages of the listing are spread over."""
TABLES = "tables"
"""Asks `list_files` for the rows of the source's tables."""
LISTS = "lists"
"""And this for the lines of its splits' lists."""
_METADATA = re.compile(r"(?i)(.*/)?metadata\.(csv|jsonl|parquet)")
_UNUSED = "Tables that were not read (--labels FILE reads one, and --columns stores its columns)"
_UNREAD_LISTS = "Lists of splits that were not read, as they are not at the top of SOURCE"


class NameStats(Stats):
    """What the names of any number of files show."""

    layout: Counter[Any] = msgspec.field(default_factory=Counter)
    labelled: set[tuple[str, str | None, str]] = set()
    files: int = 0
    listed: set[str | None] = set()
    """The predefined splits, and None for the rest, in which any file has a row of a table."""
    minus_one: MinusOne = set()
    folders: set[tuple[str, str, str]] = set()
    """See `_pooled_folders`."""

    def update(self, other: "NameStats") -> None:
        self.minus_one |= other.minus_one
        self.folders |= other.folders
        self.layout.update(other.layout)
        self.labelled |= other.labelled
        self.files += other.files
        self.listed |= other.listed


class LabelPlan(NamedTuple):
    """How to label the files."""

    source: LabelledFiles
    layout: Counter[Any]
    labelled: set[str | None]
    listed: set[str | None]
    tables: TableDraft
    annotations: Any = None
    """What a reader of annotations adds."""


class LabelledReader(FileReader[L]):
    """Each file is an example. A subclass says which files are its own."""

    annotation_types: ClassVar[Sequence[type[Mention]]] = ()
    """What finds its file in the join, besides the rows of tables and captions."""

    @abc.abstractmethod
    def is_own(self, path: str) -> bool:
        """Whether a file is one of the source's kind."""

    @property
    def may_have_class_folders(self) -> bool:
        by_folder = self.source.labels in ("auto", "folder") and not self.source.is_annotated
        return by_folder or bool(self.source.label_pattern)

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
        # Annotations are found with their lists, and a list that has the labels is a table.
        is_plain = not (source.is_annotated or recipe.split_column)
        found = find_lists(Branch(selection, ())) if is_plain else ()
        lists = [it for it in found if not self._is_table(it.key, source)]
        splits = {split_of_list(it.key) or "train" for it in lists}
        if splits <= {"train"} or not (yield from takes_splits(splits, "their lists", recipe)):
            lists = []
        return context._replace(recipe=recipe, unpacked=unpacked, split_lists=lists)

    def look_for_labels(self, selection: Selection) -> Generator[Finding, None, L]:
        """Return the source's settings, with any files in it that hold the labels."""
        root = Branch(selection, ())
        return look_for_tables(self.source, root, self.context.recipe)

    def start(self) -> Iterator[KV | Finding]:
        yield from self.find_files()
        if self.source.tables:
            yield (TABLES, TABLES)
        if self.context.split_lists:
            yield (LISTS, LISTS)

    def find_files(self) -> Iterator[KV | Finding]:
        """Yield the parts of the source, other than its tables."""
        return self.search().find_branches(self.context.scratch)

    def list_files(self, parts: list[Any]) -> Iterator[Any]:
        found = self._noting_tables(self.read_parts(parts))
        if self._is_joined:
            yield from into_buckets(found, self.context.scratch)
            return
        while page := list(itertools.islice(found, PAGE)):
            yield from (it for it in page if not isinstance(it, SourceFile))
            yield from self._staged(to_table([it for it in page if isinstance(it, SourceFile)]))

    def read_parts(self, parts: list[Any]) -> Iterator[Any]:
        """Yield the files or the mentions of files in some of what `start` has yielded."""
        if parts == [TABLES]:
            yield from read_label_files(self.context)
        elif parts == [LISTS]:
            yield from (yield from read_lists(self.context.split_lists, self.source))
        else:
            found = self.files_of(parts)
            yield from map(as_caption, found) if self.source.captions else found

    def join(self, items: list[Any]) -> Iterator[KV | Stats | Counter[Any] | Finding]:
        """Give files all that is said of them, and count what that shows."""
        if self._is_joined:
            joined = join_files(items, [*self.annotation_types, LabelRow, Caption, Listed])
            files = to_table(list(joined.files.by_key.values()))
            if self.source.tables:
                files = yield from with_rows(files, joined)
            if self.context.split_lists:
                files = yield from _with_listed_splits(files, joined)
            if self.source.captions:
                files = yield from with_captions(files, joined)
            files = yield from self.with_annotations(files, joined)
        else:
            files = gather_files(items)
        yield from self._staged(files)
        listed = files["split"].filter(files["listed"]).unique()
        # A file that its label file lacks is left out.
        folders = _pooled_folders(
            files.filter(files["listed"]) if self.source.label_file else files
        )
        yield NameStats(files=files.num_rows, listed=set(listed.to_pylist()), folders=folders)
        if not self.annotation_types:
            yield self._count_names(files)

    def with_annotations(
        self, files: FileTable, joined: Joined
    ) -> Generator[Stats | Counter[Any] | Finding, None, FileTable]:
        """Return files with what the `annotation_types` say of them."""
        yield from ()
        return files

    def _count_names(self, files: FileTable) -> NameStats:
        source, stats = self.source, NameStats()
        kinds, examples = alike_files(files, source)
        for (item, of_row), count in zip(examples, kinds.counts, strict=True):
            stats.labelled.update(labelled_keys(item, of_row, source))
            if of_row is not None:
                stats.minus_one.add((item.split, of_row in (-1, "-1")))
            for key in () if source.label_file or source.label_pattern else layout_keys(item):
                stats.layout[key] += count
        return stats

    def plan(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        source: LabelledFiles = self.source
        found, tables = stats[NameStats], stats[TableDraft]
        if source.labels == "auto" and not source.label_pattern and found.layout:
            source = yield from guess_labels(found.layout, source)
        if not self.annotation_types:
            yield from self.check_folders(stats, source)
        stats[Strays].check()
        if source.captions and found.files and not stats[Counter][CAPTION]:
            raise DataError(
                f"--captions: found no .txt file beside any file in {printable(source.path)}. "
                "If that is a glob, it must match them too."
            )
        if not tables.group_column:
            self.context.recipe._check_pattern("group_by")
        labelled = labelled_splits(found.labelled, source, found.layout)
        labelled -= yield from placeholder_splits(found.minus_one, source.classes)
        plan = LabelPlan(source, found.layout, labelled, found.listed, tables)
        draft = self._draft(tables.schema, stats[Differing].columns)
        return SourcePlan(draft, plan, file_count=found.files)

    def check_folders(self, stats: Merged, source: LabelledFiles) -> Iterator[Finding]:
        """Ask about folders that are named as held out, and are neither splits nor classes."""
        context, splits = self.context, dict[str, str | None]()
        known = {*context.previous_classes, *(source.classes or ())}
        is_given = self.source.labels == "folder" and not context.previous
        for folder, label, split in stats[NameStats].folders:
            if source.labels == "folder" and (is_given or label in known or not is_held_out(label)):
                folder = "/".join(it for it in folder.split("/") if it != label)
            splits[f"{folder}/"] = split or None
        return check_pooled(splits, context.recipe)

    def label(self, items: list[Any]) -> Generator[Finding, None, FileTable]:
        plan: LabelPlan = self.context.plan.details
        files = gather_files(items)
        if plan.source.tables:
            files = yield from keep_listed(files, plan.source, plan.listed)
        files = yield from self.with_labels(files, plan)
        if column := plan.tables.group_column:
            return (yield from _with_a_group(files, f"it has no group in {column}"))
        return (yield from with_groups(files, self.context.recipe.group_by, plan.tables.group_hint))

    def with_labels(self, files: FileTable, plan: LabelPlan) -> Generator[Finding, None, FileTable]:
        """Return those files that can be labelled, with their labels and any corrections."""
        files = yield from label_files(files, plan.source, plan.layout, plan.labelled)
        files = yield from self.examples_of(files)
        return (yield from self.corrected(files))

    def examples_of(self, files: FileTable) -> Generator[Finding, None, FileTable]:
        """Return the examples of labelled files, if a file may hold several, or none."""
        yield from ()
        return files

    def survey(self, files: FileTable, is_decoded: Mask) -> Iterator[Stats | Counter[Any]]:
        yield from super().survey(files, is_decoded)
        labels = decode_labels(files["label"].unique())
        yield from (
            Counter(key for it in labels for key in label_keys(it)),
            LabelExtents.of(labels),
        )

    def complete(self, stats: Merged) -> Generator[Finding, None, Schema]:
        schema = yield from super().complete(stats)
        file = schema[self.source.feature]
        label, targets = yield from self.targets(schema, stats)
        features = {
            self.source.feature: file,
            **self.about_file(),
            **targets,
            "key": Text(),
            **schema.cells,
        }
        return self.as_stored(replace(schema, features=features, label=label, key="key"))

    def targets(
        self, draft: Schema, stats: Merged
    ) -> Generator[Finding, None, tuple[str | None, dict[str, Feature]]]:
        """Return the name of any label, and the features that are to be predicted."""
        source, columns = self.source, self.context.plan.details.tables.classes
        found = (name for kind, name in stats[Counter] if kind == "class")
        previous = yield from self.corrections.kept_ids(self.context.previous_classes, found)
        if asked := self.corrections.in_place(source.classes or ()):
            source = dataclasses.replace(source, classes=asked)
        label = yield from infer_label(stats, source, previous, self.corrections.changed(columns))
        return ("label", {"label": label}) if label else (None, {})

    def about_file(self) -> dict[str, Feature]:
        """Return any features that only describe the file."""
        return {}

    def as_stored(self, schema: Schema) -> Schema:
        """Return the schema under the names that its features are stored by."""
        return schema.renamed(self.context.recipe.rename)

    def plain_values(self, examples: list[FileExample], files: FileTable) -> dict[str, pa.Array]:
        return renamed(super().plain_values(examples, files), self.context.recipe.rename)

    def _noting_tables(self, found: Iterator[Any]) -> Iterator[Any]:
        """Pass on what a listing finds, with a warning for each table or list that is unread."""
        context, source = self.context, self.source
        lists = {printable(it.key) for it in context.split_lists}
        wanted = () if source.is_annotated else {*context.recipe.nameable_splits} - {"train"}
        for it in found:
            key = it.example if isinstance(it, CountedWarning) else ""
            if key not in lists:
                yield it
            if key and key not in lists and not self._is_table(key, source):
                if _METADATA.fullmatch(key):
                    yield CountedWarning(_UNUSED, key)
                elif "/" in key and split_of_list(key) in wanted:
                    yield CountedWarning(_UNREAD_LISTS, key)

    @staticmethod
    def _is_table(key: str, source: LabelledFiles) -> bool:
        return any(printable(path).endswith(f"/{key}") for path in source.tables)

    @property
    def _is_joined(self) -> bool:
        mentions = self.source.tables, self.source.captions, self.context.split_lists
        return bool(any(mentions) or self.annotation_types)

    def _draft(self, kept: Schema, differing: set[int]) -> Schema:
        """Return the features of the file and its cells. A column that was a list stays one."""
        context, source = self.context, self.source
        before = context.version.schema.as_read if context.previous else Schema(features={})
        lists = {before.columns[n].name for n, it in before.cells.items() if it.shape == (None,)}
        features, columns = {source.feature: source.file_features[""]}, {}
        if source.captions:
            features[CAPTION] = Text()
            columns[CAPTION] = SourceColumn(name=CAPTION, type="text", usual_na=False)
        for number, (name, feature) in enumerate(kept.features.items()):
            is_list = number in differing or kept.columns[name].name in lists
            features[name] = replace(feature, shape=(None,)) if is_list else feature
        return Schema(features=features, columns=columns | kept.columns)

    def _staged(self, files: FileTable) -> Iterator[KV]:
        if files.num_rows:
            (blob,) = stage([files], self.context.scratch)
            yield (bucket_of(str(files["key"][0]), _PARTS), FileSlice(blob))


def _with_listed_splits(files: FileTable, joined: Joined) -> Generator[Finding, None, FileTable]:
    """A list may take files out of a `train` folder, but not out of a held-out one."""
    found = yield from listed_splits(joined)
    listed = pa.array(map(found.get, values_of(files["key"])), pa.string())
    own = files["split"]
    return with_columns(files, split=pc.if_else(held_out(files), own, pc.coalesce(listed, own)))


def _pooled_folders(files: FileTable) -> set[tuple[str, str, str]]:
    """Return the folders of files that are not held out, each with its class and any split.

    Of a path that mentions no split, the top is enough. Ids would be too many.
    """
    files, found = files.filter(~held_out(files)), set()
    folders = pc.replace_substring_regex(files["key"], "/?[^/]*$", "", max_replacements=1)
    for item in files_in(files.take(Distinct.by(folders, files["split"]).firsts)):
        steps = item.key.split("/")[:-1]
        folder = "/".join(steps if any(map(may_be_split, steps)) else steps[:1])
        found.add((folder, folder_of(item.name) or "", item.split or ""))
    return found


def with_groups(
    files: FileTable, pattern: str | None, hint: str = ""
) -> Generator[Finding, None, FileTable]:
    """Give each file the group that a regular expression finds in its path."""
    if not pattern:
        return files
    paths = pc.if_else(files["segment"].is_valid(), file_keys(files["key"]), files["key"])
    groups = pa.array([search_key(pattern, path) for path in values_of(paths)], pa.string())
    why = f"its path does not match --group-by{hint}"
    return (yield from _with_a_group(with_columns(files, group=groups), why))


def _with_a_group(files: FileTable, otherwise: str) -> Generator[Finding, None, FileTable]:
    kept = mask_of(files["group"].is_valid()) | held_out(files)
    yield from rejects(files.filter(~kept), otherwise)
    return files.filter(kept)
