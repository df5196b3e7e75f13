"""What all sources share whose examples have files of their own."""

import abc
from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from recordmill.features.contents import Columns
from recordmill.features.files import StoredFile
from recordmill.features.kinds import file_codec
from recordmill.formats.lists import Mask, values_of, with_columns
from recordmill.reporting.findings import Code, CountedWarning, Finding, OriginalSize
from recordmill.reporting.stats import Merged, Stats
from recordmill.schemas.schema import Schema
from recordmill.sources.base import S, SourceReader
from recordmill.sources.corrections import Parse, plain_key
from recordmill.sources.files.decoding import FileExample, examples_in, plain_columns
from recordmill.sources.files.headers import Headers, read_headers, settle_files
from recordmill.sources.files.table import (
    FileTable,
    decode_labels,
    encode_labels,
    read_digests,
)
from recordmill.sources.files.transcripts import CutClips, find_cut_clips
from recordmill.sources.grouping import KV
from recordmill.sources.images.questions import with_questions
from recordmill.store.codes import LISTS_FILES
from recordmill.store.corrections import Corrected, label_cell
from recordmill.store.decoders import DECODERS

Values = tuple[dict[str, pa.Array], list[FileExample]]


class FileReader(SourceReader[S]):
    """Labels examples from their names and from tables, before any of their files is decoded."""

    def cut(self, files: list[Any]) -> Iterator[KV | Stats | Finding]:
        """Hand out the parts of a source that is a table. No other is cut or parsed."""
        raise NotImplementedError

    def parse(self, parts: list[Any]) -> Iterator[KV | Stats | Finding]:
        """Parse some of those parts."""
        raise NotImplementedError

    @abc.abstractmethod
    def join(self, items: list[Any]) -> Iterator[KV | Stats | Counter[Any] | Finding]:
        """Match files with what describes them, and yield Stats for `plan`."""

    @abc.abstractmethod
    def label(self, items: list[Any]) -> Generator[Finding, None, FileTable]:
        """Apply the plan to what `join` has yielded under one key."""

    def corrected(
        self, files: FileTable, parse: Parse | None = None
    ) -> Generator[Finding, None, FileTable]:
        """Return files with the recipe's corrections. An excluded one counts as removed."""
        if not self.corrections:
            return files
        keys, labels = values_of(files["key"]), decode_labels(files["label"])
        if rows := self.corrections.rows:
            is_later = np.full(len(keys), False)
            for row in np.flatnonzero(
                files["segment"].is_valid()
            ).tolist():  # A file names them all.
                whole = keys[row].rpartition("#")[0]
                if plain_key(whole) in rows and plain_key(keys[row]) not in rows:
                    keys[row], is_later[row] = whole, files["segment"][row].as_py() > 0
            sizes = values_of(files["size"])
            digests = read_digests(
                files, np.array(self.corrections.may_concern(keys, sizes), bool) & ~is_later
            )
            found = zip(keys, values_of(digests), sizes, map(label_cell, labels), strict=True)
            yield from self.corrections.follow(Corrected(*each) for each in found if each[1])
        labels, stays = yield from self.corrections.apply(keys, labels, parse, self.context.scratch)
        return with_columns(files, label=encode_labels(labels)).filter(pa.array(stays, pa.bool_()))

    def survey(self, files: FileTable, is_decoded: Mask) -> Iterator[Stats | Counter[Any]]:
        """Yield what `complete` must know of labelled files, some of which were decoded before."""
        yield from read_headers(files, is_decoded, self.context)
        yield from find_cut_clips(files, self.context)

    def complete(self, stats: Merged) -> Generator[Finding, None, Schema]:
        """Return the features of the examples, under the names that they are stored by."""
        draft = self.context.plan.schema
        yield from (Code(DECODERS), Code(LISTS_FILES))
        yield from stats[CutClips].questions()
        files = yield from settle_files(stats[Headers], self.context)
        return replace(draft, features=draft.features | files)

    def values(
        self, examples: list[FileExample], files: FileTable
    ) -> Generator[Finding, None, Values]:
        """Return the columns of examples, and those examples that turned out to be valid.

        `files` has a row for each. A column of files is empty until `with_files` fills it.
        """
        yield from ()
        columns = self.plain_values(examples, files)
        for number, (name, feature) in enumerate(self.context.schema.files.items()):
            if self.context.dry_run:
                found = (it.source_files[number] for it in examples)
                columns[name] = pa.array([file and True for file in found], pa.bool_())
            else:
                facts = (it.files[number] for it in examples)
                stand_ins = [StoredFile(b"", it) if it else None for it in facts]
                columns |= file_codec(feature).file_columns(name, stand_ins)
        return columns, examples

    def plain_values(self, examples: list[FileExample], files: FileTable) -> dict[str, pa.Array]:
        """Return the columns that hold no file."""
        return {"key": files["key"]} | plain_columns(files, self.context.plan.schema)

    def with_files(self, columns: Columns, files: Columns) -> dict[str, pa.Array]:
        """Return the result of `values` with the stored bytes of its files."""
        return {**columns, **files}

    def review(self, values: pa.RecordBatch, splits: list[str]) -> Iterator[Any]:
        examples, sizes = examples_in(values), Counter[tuple[int, int]]()
        for example in examples:
            for facts in filter(None, example.files):
                if facts.pixels:
                    sizes[facts.pixels.original] += 1
                if remarks := facts.pixels.remarks if facts.pixels else facts.warnings:
                    warnings = (CountedWarning(text, example.input.key) for text in remarks)
                    yield from with_questions(warnings, self.source)
        yield from (OriginalSize(*size, count) for size, count in sizes.items())
        yield from self.review_examples(examples, splits)

    def review_examples(
        self, examples: list[FileExample], splits: list[str]
    ) -> Iterator[Counter[Any] | Finding]:
        """Yield what else there is to say of them."""
        return iter(())
