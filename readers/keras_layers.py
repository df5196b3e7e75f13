"""A view of a table as Keras's own layers, which a server can load without Recordmill."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from recordmill.readers.views import Operations, Viewer


class KerasOperations(Operations):
    """Overrides those that columns need, for symbolic tensors."""

    cast = staticmethod(keras.ops.cast)
    where = staticmethod(keras.ops.where)
    any = staticmethod(keras.ops.any)

    def is_among(self, values: Any, choices: Sequence[Any]) -> Any:
        if isinstance(choices[0], str):
            values = self.lookup(values, dict.fromkeys(choices, 0))
            choices = range(1, len(choices) + 1)
        return keras.ops.equal(keras.ops.expand_dims(values, -1), np.array(choices, np.int64))

    def lookup(self, values: Any, ids: Mapping[str, int]) -> Any:
        unknown = "?" * (1 + max(map(len, ids), default=0))  # Keras refuses one that is a word.
        return keras.layers.StringLookup(vocabulary=[unknown, *ids], oov_token=unknown)(values)

    def flatten(self, values: Any, shape: Sequence[Any]) -> Any:
        return keras.ops.reshape(values, (-1, math.prod(shape)))

    def concat(self, parts: Sequence[Any]) -> Any:
        return keras.ops.concatenate(parts, axis=-1)


def preprocessing_model(viewer: Viewer, has_flags: bool) -> Any:
    """Return a model from the features that a viewer needs to the inputs that it makes of them.

    Unless it `has_flags` among its inputs, it tells a missing value by NaN or an empty text.
    """
    schema, ops = viewer.schema, KerasOperations()
    inputs, values = {}, {}

    def given(name: str, shape: Any, dtype: str) -> Any:
        inputs[name] = keras.Input(shape, dtype=dtype, name=name.replace("/", "_"))
        return inputs[name]

    for name, feature in schema.features.items():
        flag, is_text = schema.presence(name), feature.dtype == "string"
        may_be_nan = flag and not (has_flags or is_text)
        values[name] = given(name, feature.shape, "float64" if may_be_nan else feature.dtype)
        if flag and has_flags:
            values[flag] = given(flag, (), "bool")
        elif flag:
            lacks = ops.lookup(values[name], {"": 1}) if is_text else keras.ops.isnan(values[name])
            has = keras.ops.logical_not(lacks)
            values[flag] = ops.any(ops.flatten(has, feature.shape), -1)
            if may_be_nan:
                values[name] = ops.cast(ops.where(has, values[name], 0.0), feature.dtype)
    return keras.Model(inputs, viewer.inputs(values, ops), name="preprocessing")
