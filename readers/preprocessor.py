"""A new photo, row or array to what the model saw in training."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from recordmill.errors import BadInputError, DataError, SchemaError, UsageError
from recordmill.features.contents import stored_columns
from recordmill.features.files import StoredFile
from recordmill.features.flat import Flat
from recordmill.features.kinds import codec_for, file_codec
from recordmill.formats.example_encoder import encode_examples
from recordmill.formats.images.resizing import resize_axes
from recordmill.readers.batches import NUMPY
from recordmill.readers.box_formats import STORED, from_stored, to_stored
from recordmill.readers.values import decode_record
from recordmill.readers.views import Viewer
from recordmill.schemas.features import Feature
from recordmill.schemas.inputs import Input
from recordmill.schemas.read_options import BoxFormat, Normalize, View
from recordmill.schemas.schema import Schema
from recordmill.sources.examples.elements import checked
from recordmill.sources.files.loading import read_input
from recordmill.sources.tables.single_row import convert_row
from recordmill.storage.files import absolute
from recordmill.store.versions import read_schema_file
from recordmill.text import find_column, printable, quoted, some


class Preprocessor:
    """Turns one new input into the inputs of a pair from `load(..., as_supervised=True)`.

    It needs only a Schema or the path of a schema.json, and the options that `load` was given.
    """

    def __init__(
        self,
        schema: Schema | str | os.PathLike[str],
        *,
        features: Sequence[str] | None = None,
        dense: bool = False,
        normalize: Normalize | None = None,
    ) -> None:
        where = "The schema" if isinstance(schema, Schema) else absolute(schema)
        schema = schema if isinstance(schema, Schema) else read_schema_file(where, "schema")
        if schema.transformed:
            raise SchemaError(
                f"{where} describes the results of a function=, which it does not hold. Apply "
                "that function to new inputs yourself."
            )
        view = View(features=features, dense=dense, normalize=normalize)
        inputs = Viewer(schema, view, where, bare=True).schema
        if dense:  # It fills in any value, whether or not training had such a gap.
            files = schema.files
            lenient = {
                name: msgspec.structs.replace(
                    each, optional=f"{name}_present" not in schema.features
                )
                for name, each in inputs.features.items()
                if name not in files
            }
            inputs = msgspec.structs.replace(inputs, features=inputs.features | lenient)
        view = dataclasses.replace(view, features=list(inputs.features))
        self._schema, self._viewer = inputs, Viewer(inputs, view, where, bare=True)

    @property
    def dense_columns(self) -> list[str]:
        """With `dense`, the name of each column: `Age`, `Sex=female`, `pixels[3]`."""
        return self._viewer.dense_columns if self._viewer.view.dense else []

    def __call__(self, value: Any) -> Any:
        """Take a file's path or bytes, an array, or a dict of such values and a row's cells.

        Raises DataError if a build would have rejected it.
        """
        name = printable(os.fspath(value)) if isinstance(value, str | os.PathLike) else "The input"
        try:
            # By way of a record, so that nothing can differ from training.
            (record,) = encode_examples(stored_columns(self._columns(value), self._schema))
        except BadInputError as error:
            raise DataError(f"{name}: {error}.") from None
        return self._viewer.inputs(decode_record(record.as_py(), self._schema, name), NUMPY)

    def original_boxes(self, boxes: Any, photo: Any, *, box_format: BoxFormat = STORED) -> Any:
        """Move boxes that a model found in `self(photo)` to the upright photo itself.

        They keep their format. Rows of -1, which pad a batch, stay as they are.
        """
        View(box_format=box_format)
        boxes, images = np.asarray(boxes, np.float64), self._schema.images
        if boxes.shape[-1:] != (4,) and boxes.size:
            raise UsageError(f"boxes: found the shape {boxes.shape}, expected (n, 4).")
        if len(images) != 1:
            raise SchemaError(f"Found {len(images)} images among the inputs, expected one.")
        ((name, feature),) = images.items()
        try:
            width, height = _size_of(photo, name, feature)
        except BadInputError as error:
            raise DataError(f"The photo: {error}.") from None
        boxes = boxes if boxes.size else boxes.reshape(0, 4)
        axes, sides = resize_axes((width, height), feature.steps)[::-1] * 2, [height, width] * 2
        stored, shift, scale = np.array([(it.stored, it.shift, it.scale) for it in axes]).T
        moved = (to_stored(boxes, box_format, stored) * stored - shift) / scale / sides
        found = from_stored(moved.clip(0, 1), box_format, sides)
        return np.where((boxes == -1).all(-1, keepdims=True), -1, found).astype(np.float32)

    def _columns(self, value: Any) -> dict[str, pa.Array]:
        schema, files, cells = self._schema, self._schema.files, self._schema.cells
        if not hasattr(value, "keys") and self._viewer.takes_one_value:
            value = dict.fromkeys(schema.features, value)
        elif not hasattr(value, "keys") and (files or not cells):
            raise BadInputError(f"expected a dict of {some(map(quoted, schema.features))}")
        columns = convert_row(value, schema) if cells else {}
        for name, feature in schema.features.items():
            if name in files:
                column = schema.columns[name].name if name in schema.columns else name
                given = value.get(find_column(column, list(map(str, value.keys()))) or name)
                columns |= file_codec(feature).file_columns(name, [_stored(name, given, feature)])
            elif name not in columns:
                array = checked({name: value.get(name)}, {name: feature}).get(name)
                columns |= codec_for(feature).to_columns(name, Flat([array], feature), None)
        return columns


def _size_of(photo: Any, name: str, feature: Feature) -> tuple[int, int]:
    file = _stored(name, photo, feature)
    assert file
    assert file.facts.pixels
    return photo.shape[1::-1] if hasattr(photo, "shape") else file.facts.pixels.original


def _stored(name: str, given: Any, feature: Feature) -> StoredFile | None:
    """Return what a build would store of a path, a file's bytes, or an array."""
    codec = file_codec(feature)
    if isinstance(given, Mapping):  # As Hugging Face has it.
        given = given.get("bytes") or given.get("path")
    if given is None and not feature.optional:
        raise BadInputError(f"feature {quoted(name)}: found no value, expected {codec.expected()}")
    if isinstance(given, str | os.PathLike):
        path = absolute(given)
        given = read_input(Input(path, path, path, size=0, revision=0), codec)
    if isinstance(given, bytes | bytearray | memoryview):
        return codec.prepare(bytes(given))
    return None if given is None else codec.prepare_value(given)
