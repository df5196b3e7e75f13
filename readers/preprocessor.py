"""A new photo, row or array to what the model saw in training."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import pyarrow as pa

from recordmill.errors import BadInputError, DataError, SchemaError
from recordmill.features.contents import stored_columns
from recordmill.features.files import StoredFile
from recordmill.features.flat import Flat
from recordmill.features.kinds import codec_for, file_codec
from recordmill.formats.example_encoder import encode_examples
from recordmill.readers.batches import NUMPY
from recordmill.readers.values import decode_record
from recordmill.readers.views import Viewer
from recordmill.schemas.features import Feature
from recordmill.schemas.inputs import Input
from recordmill.schemas.read_options import Normalize, View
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
