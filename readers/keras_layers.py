"""A view of a table as Keras's own layers, which a server can load without Recordmill."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from recordmill.readers.views import Viewer


class KerasOperations:
    """Implements the part of `Operations` that columns need, on symbolic tensors."""

    def cast(self, values: Any, dtype: str) -> Any:
        return keras.ops.cast(values, dtype)

    def where(self, mask: Any, values: Any, other: Any) -> Any:
        return keras.ops.where(mask, values, other)

    def is_among(self, values: Any, choices: Sequence[Any]) -> Any:
        if isinstance(choices[0], str):
            values = self.lookup(values, dict.fromkeys(choices, 0))
            choices = range(1, len(choices) + 1)
        return keras.ops.equal(keras.ops.expand_dims(values, -1), np.array(choices, np.int64))

    def lookup(self, values: Any, ids: Mapping[str, int]) -> Any:
        unknown = "?" * (1 + max(map(len, ids), default=0))  # Keras refuses one that is a word.
        return keras.layers.StringLookup(vocabulary=[unknown, *ids], oov_token=unknown)(values)

    def any(self, mask: Any, axis: int) -> Any:
        return keras.ops.any(mask, axis)

    def flatten(self, values: Any, shape: Sequence[Any]) -> Any:
        return keras.ops.reshape(values, (-1, math.prod(shape)))

    def concat(self, parts: Sequence[Any]) -> Any:
        return keras.ops.concatenate(parts, axis=-1)


def preprocessing_model(viewer: Viewer) -> Any:
    """Return a model from the features that a viewer needs to the inputs that it makes of them."""
    schema, kinds = viewer.schema, dict[str, tuple[Any, str]]()
    for name, feature in schema.features.items():
        kinds[name] = feature.shape, feature.dtype
        kinds |= dict.fromkeys(filter(None, [schema.presence(name)]), ((), "bool"))
    inputs = {
        name: keras.Input(shape, dtype=dtype, name=name.replace("/", "_"))
        for name, (shape, dtype) in kinds.items()
    }
    operations: Any = KerasOperations()
    return keras.Model(inputs, viewer.inputs(inputs, operations), name="preprocessing")
