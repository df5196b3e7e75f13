"""A new photo, row or array to what the model saw in training."""

import contextlib
import io
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from recordmill.errors import BadInputError, DataError, SchemaError, UsageError
from recordmill.features.contents import stored_columns
from recordmill.features.files import StoredFile
from recordmill.features.flat import Flat
from recordmill.features.kinds import codec_for, file_codec
from recordmill.formats.example_encoder import encode_examples
from recordmill.formats.images.pixels import JpegPixels
from recordmill.formats.images.resizing import resize_axes
from recordmill.formats.lists import values_of
from recordmill.readers.batches import THREADS, as_batch
from recordmill.readers.box_formats import STORED, from_stored, to_stored
from recordmill.readers.dataset import Dataset
from recordmill.readers.requirements import require
from recordmill.readers.values import Example, ExampleColumns
from recordmill.readers.views import NUMPY, Viewer, takes_one_value
from recordmill.readers.windows import window_viewer
from recordmill.schemas.features import Feature, Nested, Text
from recordmill.schemas.read_options import BoxFormat, Cut, Normalize, View
from recordmill.schemas.schema import ATTENTION_MASK, INPUT_IDS, TOOLS, Schema
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.examples.elements import as_array, checked
from recordmill.sources.files.decoding import read_input
from recordmill.sources.functions import Caller, Function, find_function
from recordmill.sources.images import dicom
from recordmill.sources.tables.given_rows import convert_rows
from recordmill.storage.base import UNREADABLE, in_threads
from recordmill.storage.files import absolute, open_file, storage_for
from recordmill.store.split_reader import Records
from recordmill.store.versions import open_version, read_schema_file
from recordmill.text import find_column, folded, printable, quoted, some

_File = str | bytes | os.PathLike[str]


class _Segment(msgspec.Struct):
    """One clip or frame. Those of one file share an `identity`."""

    file: _File
    number: int
    identity: object

    @property
    def key(self) -> str | None:
        """As a build would have it, if the file has a name."""
        is_named = not isinstance(self.file, bytes)
        return f"{os.fsdecode(self.file)}#{self.number + 1}" if is_named else None


class Preprocessor:
    """Turns new photos, recordings or rows into a model's inputs, exactly as for training.

    Call it with a file's path or bytes, an array, or a dict of a row's cells, to get one example's
    inputs. A list of those, a dict of columns, a DataFrame or an Arrow table gives a batch, and so
    does one file of several clips or frames. Give it the same options that `load` had in training.

    Args:
        schema: A `Dataset`, its folder, its `Schema`, or the path of its schema.json, which is all
            that is read. A Dataset that was opened with `fold` gives that fold's statistics.
        function: The function that the dataset was built with, if any. It gets no label.
        window: That of training. A list of that many rows then gives one window's inputs.
    """

    def __init__(
        self,
        schema: Schema | str | os.PathLike[str],
        *,
        function: Function | str | None = None,
        features: Sequence[str] | None = None,
        dense: bool = False,
        normalize: Normalize | None = None,
        category_ids: bool = False,
        missing_indicators: bool = False,
        window: int | None = None,
    ) -> None:
        view = View.among(locals())
        if not isinstance(schema, Schema | str | os.PathLike):
            raise UsageError(f"Found {schema!r}, expected a dataset's folder or its schema.json.")
        where = "The schema" if isinstance(schema, Schema) else absolute(schema)
        train = schema.fold_train if isinstance(schema, Dataset) else None
        schema = schema if isinstance(schema, Schema) else _read_schema(where)
        if schema.transformed and not (function and schema.source):
            raise SchemaError(
                f"{where} describes the results of a function, and no file may run code by itself. "
                f"{'Pass' if schema.source else 'Build the dataset again, and pass'} function=."
            )
        if function and not schema.source:
            raise UsageError(f"{where} was built without a function, so leave out function=.")
        self._step = _Step(schema.as_read, function) if function else None
        if not window and schema.series and (not features or schema.label in features):
            raise UsageError(
                f"{where} has time series, whose windows have other columns than rows do. Pass "
                "the window= that training had or, for rows, features= without the label."
            )
        self._window = Cut(window=window).window
        self._as_trained = (
            window_viewer(schema, view, where)
            if window
            else Viewer(schema, view, where, bare=True, train=train)
        )
        self._viewer = self._as_trained.allowing_gaps()
        self._schema = self._given = self._viewer.schema
        if (tokenizer := schema.tokenizer) and self._schema.features.keys() & {
            INPUT_IDS,
            ATTENTION_MASK,
        }:
            given = {n: it for n, it in self._schema.features.items() if n not in schema.derived}
            read = {
                it: schema[it]
                for it in (tokenizer.feature, *([TOOLS] if tokenizer.has_tools else ()))
            }
            self._given = replace(self._schema, features=read | given)
        else:
            self._schema = replace(self._schema, tokenizer=msgspec.UNSET)
        # In a table's column, or beside annotations, a file is one example.
        self._is_cut = not (schema.annotations or schema.files.keys() & schema.columns.keys())
        self._tags = {} if function else dicom.tags_of(self._given)
        self._spellings = {
            name: _spellings(found.vocabulary)
            for name, found in self._schema.statistics.items()
            if found.vocabulary and name in self._schema.features
        }

    @property
    def dense_columns(self) -> list[str]:
        """With `dense`, the name of each column: `Age`, `Sex=female`, `pixels[3]`."""
        return self._viewer.dense_columns if self._viewer.view.dense else []

    def __call__(self, value: Any) -> Any:
        """Take a file's path or bytes, an array, or a dict of such values and a row's cells.

        A list of rows or of files, a dict of columns, a DataFrame or an Arrow table gives a batch.
        Raises DataError if a build would have rejected any of it.
        """
        return self._inputs(value)[0]

    def to_torch(self, value: Any) -> Any:
        """Like a call, but return tensors with channels first, as `Split.to_torch` gives them."""
        require("torch", "to_torch")
        from recordmill.readers.torch_data.dataset import as_tensors

        inputs, is_batch = self._inputs(value)
        media = [name for name, it in self._schema.features.items() if it.is_media]
        return as_tensors(inputs, media, int(is_batch))

    def to_keras(self, *, present_flags: bool = False) -> Any:
        """Return a `keras.Model` of built-in layers that does the same for a table's features.

        It takes a dict of batches, in which NaN or an empty text is a missing value, and is saved
        with any model that uses it. With `present_flags`, it takes them as `load` gives them.
        """
        if self._step:
            raise SchemaError("to_keras cannot make layers of a function.")
        if others := [
            *self._schema.files,
            *(n for n, it in self._schema.features.items() if None in it.shape),
        ]:
            raise SchemaError(
                f"to_keras takes columns of a fixed shape, and {quoted(others[0])} is a file or "
                "varies in shape. Choose other columns with features=."
            )
        require("Keras", "to_keras")
        from recordmill.readers.keras_layers import preprocessing_model

        return preprocessing_model(self._as_trained, present_flags)

    def original_boxes(self, boxes: Any, photo: Any, *, box_format: BoxFormat = STORED) -> Any:
        """Convert boxes from the resized image that a model saw to the original, upright photo.

        `box_format` is that of both `boxes` and the result. By default they are fractions: pass
        `"yxyx"` or `"xyxy"` for pixels. Rows of -1, which pad a batch, stay as they are.
        """
        View(box_format=box_format)
        if self._step:
            raise SchemaError("original_boxes cannot tell how a function has moved the image.")
        boxes, images = np.asarray(boxes, np.float64), self._schema.images
        if boxes.shape[-1:] != (4,) and boxes.size:
            raise UsageError(f"boxes: found the shape {boxes.shape}, expected (n, 4).")
        # A model's boxes may overshoot the image, but not by its whole size.
        if box_format.startswith("rel_") and np.median(boxes[boxes != -1].tolist() or 0) > 2:
            raise UsageError(
                f"boxes: found values up to {boxes.max():g}, but the format {box_format!r} is in "
                'fractions of the image. For pixels, pass box_format="yxyx" or "xyxy".'
            )
        if len(images) != 1:
            raise SchemaError(f"Found {len(images)} images among the inputs, expected one.")
        ((name, feature),) = images.items()
        try:
            file = _stored(name, photo, feature)
        except BadInputError as error:
            raise DataError(f"The photo: {error}.") from None
        assert file
        assert file.facts.pixels
        is_array = hasattr(photo, "shape")
        width, height = photo.shape[1::-1] if is_array else file.facts.pixels.original
        boxes = boxes if boxes.size else boxes.reshape(0, 4)
        axes, sides = resize_axes((width, height), feature.steps)[::-1] * 2, [height, width] * 2
        stored, shift, scale = np.array([(it.stored, it.shift, it.scale) for it in axes]).T
        moved = (to_stored(boxes, box_format, stored) * stored - shift) / scale / sides
        found = from_stored(moved.clip(0, 1), box_format, sides)
        return np.where((boxes == -1).all(-1, keepdims=True), -1, found).astype(np.float32)

    def _inputs(self, value: Any) -> tuple[Any, bool]:
        """Return a model's inputs, and whether they are a batch."""
        rows, is_batch = self._step(value) if self._step else self._listed(value)
        if self._window and len(rows) != self._window:
            raise DataError(
                f"The input: found {len(rows):,} rows, expected a window of {self._window:,}."
            )
        columns = self._read(rows, "Row {}".format if is_batch else lambda _: "The input")
        if is_batch:
            return as_batch(columns, self._viewer), True
        return self._viewer.inputs(next(columns.examples()), NUMPY), False

    def _listed(self, value: Any) -> tuple[Sequence[Any], bool]:
        if (rows := self._rows(value)) is not None:
            return list(map(self._with_tags, rows)) if self._tags else rows, True
        value = self._with_tags(value) if self._tags else value
        return (rows, True) if (rows := self._segments(value)) else ([value], False)

    def _with_tags(self, value: Any) -> Any:
        """Return a row with the DICOM tags that it does not give, from its file."""
        name = next(iter(self._given.files), "image")
        row = dict(value) if hasattr(value, "keys") else {name: value}
        if isinstance(file := row.get(name), str | bytes | os.PathLike):
            # Decoding will name any fault.
            with contextlib.suppress(BadInputError, *UNREADABLE), _opened(file) as opened:
                return dicom.read_values(opened, self._tags) | row
        return row

    def _segments(self, value: Any) -> Sequence[Any] | None:
        """Return a row for each clip or frame of a file, if it holds several examples."""
        if not (self._is_cut and len(self._given.files) == 1):
            return None
        ((name, feature),) = self._given.files.items()
        row = value if isinstance(value, Mapping) else {name: value}
        file = row.get(name)
        if isinstance(feature, Text) or not isinstance(file, str | bytes | os.PathLike):
            return None
        with contextlib.suppress(BadInputError, *UNREADABLE), _opened(file) as opened:
            if (count := file_codec(feature).count_segments(opened)) > 1:
                identity = object()
                return [{**row, name: _Segment(file, n, identity)} for n in range(count)]
        return None  # Decoding will name any fault.

    def _rows(self, value: Any) -> Sequence[Any] | None:
        """Return the inputs that a value holds, if it holds any number of them."""
        schema = self._given
        if isinstance(value, pa.Table | pa.RecordBatch):
            return list(value.to_pylist())
        if hasattr(value, "itertuples"):  # A DataFrame.
            return _rows_of({name: cells.tolist() for name, cells in value.items()})
        if isinstance(value, list | tuple):
            kinds = Mapping | str | bytes | os.PathLike if schema.files else Mapping
            return value if all(isinstance(each, kinds) for each in value) else None
        singles = any(not (it.shape or isinstance(it, Nested)) for it in schema.cells.values())
        cells = value.items() if isinstance(value, Mapping) else ()
        if not (singles and cells and all(_is_column(cell) for _, cell in cells)):
            return None
        if len(sizes := sorted({len(cell) for _, cell in cells})) > 1:
            raise DataError(
                f"The input: found columns of {some(sizes)} cells, expected all columns to have "
                "the same length."
            )
        return _rows_of(value)

    def _read(self, rows: Sequence[Any], describe: Callable[[int], str]) -> ExampleColumns:
        # By way of records, so that nothing can differ from training.
        records = Records(self._records(rows, 0, describe), np.arange(len(rows)), describe)
        columns = ExampleColumns(records, self._schema)
        for name, known in self._spellings.items():
            columns.values[name] = _respelled(columns.values[name], cache(partial(_known, known)))
        return columns

    def _records(
        self, rows: Sequence[Any], first: int, describe: Callable[[int], str]
    ) -> list[bytes]:
        """Encode rows all at once or, if that fails, each half, down to the row that is wrong."""
        try:
            columns = rows and stored_columns(self._columns(rows), self._schema)
            return values_of(encode_examples(columns)) if columns else []
        except BadInputError as error:
            if len(rows) == 1:
                is_path = isinstance(rows[0], str | os.PathLike)
                name = printable(os.fspath(rows[0])) if is_path else describe(first)
                raise DataError(f"{name}: {error}.") from None
        half = len(rows) // 2
        records = self._records(rows[:half], first, describe)
        return records + self._records(rows[half:], first + half, describe)

    def _columns(self, rows: Sequence[Any]) -> dict[str, pa.Array]:
        schema = self._given
        # A function's results are stored as they are.
        files, cells = ({}, {}) if self._step else (schema.files, schema.cells)
        if takes_one_value(schema, list(schema.features)):
            rows = [
                it if hasattr(it, "keys") else dict.fromkeys(schema.features, it) for it in rows
            ]
        elif (files or not cells) and not all(hasattr(it, "keys") for it in rows):
            raise BadInputError(f"expected a dict of {some(map(quoted, schema.features))}")
        typed = [name for name in cells if name not in self._tags]
        columns = convert_rows(rows, schema, typed) if typed else {}
        for name, feature in schema.features.items():
            if name in files:
                column = schema.columns[name].name if name in schema.columns else name
                given = (
                    it.get(find_column(column, list(map(str, it.keys()))) or name) for it in rows
                )
                # Decoders release the GIL. A file's own pixels may be large, and are not needed.
                store = partial(_stored, name, feature=feature, is_cut=self._is_cut)
                found = in_threads(store, given, THREADS)
                stored = [it and replace(it, decoded=None) for it in found]
                columns |= file_codec(feature).file_columns(name, stored)
            elif name in self._tags and not all(name in it for it in rows):
                raise BadInputError(f"found no {quoted(name)}; give None for a missing value")
            elif name not in columns:
                arrays = [checked({name: it.get(name)}, {name: feature}).get(name) for it in rows]
                jpegs = {
                    n: it[name].jpeg
                    for n, it in enumerate(rows)
                    if isinstance(it.get(name), JpegPixels)
                }
                flat = Flat([None if it is None else as_array(it) for it in arrays], feature, jpegs)
                columns |= codec_for(feature).to_columns(
                    name, flat, feature.class_names if self._step else None
                )
        return columns


class _Step:
    """New inputs to what a function makes of them, when it gets them as it would in a build."""

    def __init__(self, source: Schema, function: Function | str) -> None:
        given = [*source.files, *source.cells] or list(source.features)
        names = [it for it in given if not source.is_target(it) and it != source.key]
        self._source, self._before = source, Preprocessor(source, features=names)
        self._caller = Caller(find_function(function))

    def __call__(self, value: Any) -> tuple[Sequence[Any], bool]:
        rows, is_batch = self._before._listed(value)
        names = [f"row {n}" for n in range(len(rows))] if is_batch else ["the input"]
        columns = self._before._read(rows, lambda row: names[row].capitalize())
        examples = map(self._completed, columns.examples(fill=False), rows)
        found = []
        for row, result in enumerate(self._caller(zip(names, examples, strict=True))):
            if result is None:
                raise DataError(
                    f"The function returned None for {names[row]}, so a build would leave it out."
                )
            results = result if isinstance(result, list) else [result]
            found += [
                columns.with_jpegs(it, row) if isinstance(it, Mapping) else it
                for it in results
                if it is not None
            ]
            is_batch |= isinstance(result, list)
        return found, is_batch

    def _completed(self, example: Example, given: Any) -> Example:
        """Add what a build would: a key, and the size of a photo."""
        source, about = self._source, dict[str, Any]()
        for name in source.images.keys() & example.keys():
            about = dict(zip(("height", "width"), np.array(example[name].shape), strict=False))
        if key := source.key:
            own = given
            if isinstance(given, Mapping):
                own = given.get(key, next((given.get(it) for it in source.files), None))
            own = own.key if isinstance(own, _Segment) else own
            own = os.fspath(own) if isinstance(own, os.PathLike) else own
            is_known = isinstance(own, str | int | np.integer)
            about[key] = own if is_known else codec_for(source[key]).filler()
        return {name: it for name, it in about.items() if name in source.features} | example


def _rows_of(columns: Mapping[Any, Any]) -> list[dict[Any, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _spellings(vocabulary: Sequence[str]) -> dict[str, str | None]:
    """Return the word that each plain spelling stands for, or None if there are several."""
    words: dict[str, str | None] = {}
    for word in vocabulary:
        plain = _plain(word)
        words[plain] = None if plain in words else word
    return words


def _known(spellings: dict[str, str | None], word: str) -> str:
    """Return the known word that a new one is but for its case, or the zeros that pandas drops."""
    return word if (known := spellings.get(_plain(word))) is None else known


def _respelled(words: Any, respell: Callable[[str], str]) -> Any:
    if isinstance(words, str):
        return respell(words)
    found = (_respelled(each, respell) for each in words.flat)
    return np.fromiter(found, object, words.size).reshape(words.shape)


def _plain(word: str) -> str:
    return folded(word).lstrip("0") or word[:1]


def _read_schema(path: str) -> Schema:
    entry = storage_for(path).stat(path)
    is_file = entry.kind != "folder" if entry else path.endswith(".json")
    return read_schema_file(path, "schema") if is_file else open_version(path).schema


def _is_column(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def _opened(file: _File) -> IO[bytes]:
    return io.BytesIO(file) if isinstance(file, bytes) else open_file(absolute(file))


def _stored(name: str, given: Any, feature: Feature, is_cut: bool = False) -> StoredFile | None:
    """Return what a build would store of a path, a file's bytes, or an array."""
    codec = file_codec(feature)
    if isinstance(given, _Segment):
        with _opened(given.file) as opened:
            return codec.prepare_segment(opened, given.number, given.identity)
    if isinstance(given, Mapping):  # As Hugging Face has it.
        given = given.get("bytes") or given.get("path")
    if given is None and not feature.optional:
        raise BadInputError(f"feature {quoted(name)}: found no value, expected {codec.expected()}")
    if isinstance(given, os.PathLike if isinstance(feature, Text) else str | os.PathLike):
        path = absolute(given)
        given = read_input(SourceFile(path, path, path, size=0, revision=0), codec)
    if isinstance(given, bytes | bytearray | memoryview):
        if is_cut and (count := codec.count_segments(io.BytesIO(given))) > 1:
            raise BadInputError(f"it holds {count:,} examples; pass it alone to get their batch")
        return codec.prepare(bytes(given))
    return None if given is None else codec.prepare_value(given)
