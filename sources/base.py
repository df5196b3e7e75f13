"""What the graph asks of a source. Each kind of source has one module that answers it."""

import abc
import functools
from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any, Generic, TypeVar, cast

import pyarrow as pa

from recordmill.reporting.findings import Finding
from recordmill.reporting.stats import Merged, Stats
from recordmill.schemas.schema import Schema
from recordmill.schemas.settings import SourceSettings
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.corrections import Corrections
from recordmill.sources.file_search import FileSearch
from recordmill.sources.globs import Accept, but_for
from recordmill.sources.grouping import KV
from recordmill.sources.split_lists import refuse_lists
from recordmill.sources.split_names import Naming
from recordmill.store.builds import BuildContext, SourcePlan

S = TypeVar("S", bound=SourceSettings)


class FilesRead(Stats):
    """The files that are read in parts, and so must not change until all is read."""

    files: list[SourceFile] = []

    def update(self, other: "FilesRead") -> None:
        self.files += other.files


class SourceReader(abc.ABC, Generic[S]):
    """Reads one kind of source. The methods are in the order in which a build calls them.

    Any of them may also yield findings. RowReader and FileReader add the methods that read.
    """

    def __init__(self, context: BuildContext) -> None:
        self.context, self.source = context, cast(S, context.recipe.source)

    @functools.cached_property
    def corrections(self) -> Corrections:
        """What the recipe lays over the source's labels."""
        return Corrections.of(self.context)

    @property
    def may_have_class_folders(self) -> bool:
        """Whether a folder such as `train/` could be a class."""
        return not self.source.files_name_splits

    @abc.abstractmethod
    def accepts(self, paths: list[str]) -> Accept:
        """Return what tells its files from others, under the paths that the user gave."""

    def search(self) -> FileSearch:
        """Return where its files are."""
        recipe, path = self.context.recipe, str(self.context.recipe.source.path)
        splits = {name: str(each) for name, each in recipe.splits.items()}
        by_files, classes = self.source.files_name_splits, self.context.previous_classes
        naming = Naming(recipe.nameable_splits, by_files, self.may_have_class_folders, classes)
        accept = self.accepts([path, *splits.values()])
        if recipe.corrections:
            accept = but_for(str(recipe.corrections), accept)
        return FileSearch(
            path,
            splits,
            str(recipe.output),
            accept,
            naming,
            recipe.zip_encoding,
            self.context.unzipped,
            self.context.unpacked,
        )

    def open(self) -> Generator[Finding, None, BuildContext]:
        """Return the context with whatever a first look at the source settles."""
        yield from ()
        return self.context

    def start(self) -> Iterator[KV | Finding]:
        """Yield the parts of the source that can each be listed alone."""
        search = self.search()
        for found in search.find_branches(self.context.scratch):
            if not (isinstance(found, Finding) or found[1].top or found[1].split):
                refuse_lists(found[1], search.accept, search.naming.splits)
            yield found

    def list_files(self, parts: list[Any]) -> Iterator[KV | Stats | Finding]:
        """Yield each file under a key that it shares with those that must be read beside it."""
        found = self.files_of(parts)
        return (it if isinstance(it, Finding) else (self.file_group(it), it) for it in found)

    def files_of(self, parts: list[Any]) -> Iterator[Any]:
        """Yield the files in some of what `start` has yielded, and findings of all else there."""
        return self.search().list_branches(parts)

    def file_group(self, item: SourceFile) -> str:
        """Return the key for `list_files`."""
        return item.key

    @abc.abstractmethod
    def plan(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        """Decide whatever takes a look at all examples, such as the types of columns."""

    def review(
        self, values: pa.RecordBatch, splits: list[str]
    ) -> Iterator[Stats | Counter[Any] | Finding]:
        """Yield what there is to say of some examples, now that they are sure to be stored."""
        return iter(())

    def conclude(self, schema: Schema, stats: Merged) -> Iterator[Finding]:
        """Yield what there is to say of the whole dataset, given the sums of `review`."""
        return iter(())
