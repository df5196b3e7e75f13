"""A new photo, row or array to what the model saw in training."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from recordmill.errors import BadInputError, DataError, SchemaError, UsageError
from recordmill.formats.images.resizing import resize_axes
from recordmill.readers.batches import as_batch
from recordmill.readers.box_formats import STORED, from_stored, to_stored
from recordmill.readers.dataset import Dataset
from recordmill.readers.function_step import FunctionStep
from recordmill.readers.new_inputs import InputReader, stored_file
from recordmill.readers.requirements import require
from recordmill.readers.views import NUMPY, Viewer
from recordmill.readers.windows import window_viewer
from recordmill.schemas.read_options import BoxFormat, Cut, Normalize, View
from recordmill.schemas.schema import Schema
from recordmill.sources.functions import Function
from recordmill.storage.files import absolute, storage_for
from recordmill.store.versions import open_version, read_schema_file
from recordmill.text import quoted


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
        self._step = FunctionStep(schema.as_read, function) if function else None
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
        self._reader = InputReader(schema, self._viewer.schema, reads_results=bool(function))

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
        media = [name for name, it in self._viewer.schema.features.items() if it.is_media]
        return as_tensors(inputs, media, int(is_batch))

    def to_keras(self, *, present_flags: bool = False) -> Any:
        """Return a `keras.Model` of built-in layers that does the same for a table's features.

        It takes a dict of batches, in which NaN or an empty text is a missing value, and is saved
        with any model that uses it. With `present_flags`, it takes them as `load` gives them.
        """
        if self._step:
            raise SchemaError("to_keras cannot make layers of a function.")
        if others := [
            *self._viewer.schema.files,
            *(n for n, it in self._viewer.schema.features.items() if None in it.shape),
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
        boxes, images = np.asarray(boxes, np.float64), self._viewer.schema.images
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
            file = stored_file(name, photo, feature)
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
        rows, is_batch = self._step(value) if self._step else self._reader.listed(value)
        if self._window and len(rows) != self._window:
            raise DataError(
                f"The input: found {len(rows):,} rows, expected a window of {self._window:,}."
            )
        columns = self._reader.read(rows, "Row {}".format if is_batch else lambda _: "The input")
        if is_batch:
            return as_batch(columns, self._viewer), True
        return self._viewer.inputs(next(columns.examples()), NUMPY), False


def _read_schema(path: str) -> Schema:
    entry = storage_for(path).stat(path)
    is_file = entry.kind != "folder" if entry else path.endswith(".json")
    return read_schema_file(path, "schema") if is_file else open_version(path).schema
