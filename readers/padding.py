"""What a batch is padded with, and how a model can tell padding from values."""

from typing import Any

import numpy as np

from recordmill.errors import SchemaError, UsageError
from recordmill.schemas.read_options import View
from recordmill.schemas.schema import ATTENTION_MASK, INPUT_IDS, Schema
from recordmill.text import quoted, suggest

_OF_TRANSFORMERS = ATTENTION_MASK, "token_type_ids", "special_tokens_mask"
_IGNORED_LABEL = -100


def paddings_for(schema: Schema, view: View, where: str) -> dict[str, Any]:
    """Return the padding of each feature whose dtype does not decide it.

    Hugging Face's models refuse the usual -1. An id has a real one only if a mask tells it apart.
    """
    found: dict[str, Any] = {}
    for name in (it for it, each in schema.features.items() if each.dtype.startswith("int")):
        has_mask = name.replace(INPUT_IDS, ATTENTION_MASK) in schema.features
        if name.endswith(_OF_TRANSFORMERS) or (name.endswith(INPUT_IDS) and has_mask):
            found[name] = schema.tokenizer.pad_id if schema.tokenizer and name == INPUT_IDS else 0
        elif name == "labels" and INPUT_IDS in schema.features and not schema[name].class_names:
            found[name] = _IGNORED_LABEL
    for name, value in (view.padding or {}).items():
        if name not in schema.features:
            raise SchemaError(f"{where} has no feature {name!r}. {suggest(name, schema.features)}")
        dtype = schema[name].dtype
        if isinstance(value, str) != (dtype == "string") or (
            "int" in dtype
            and not (isinstance(value, int) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max)
        ):
            raise UsageError(f"padding: found {value!r} for {quoted(name)}, expected {dtype}.")
    return found | dict(view.padding or {})


def lengths_for(schema: Schema, view: View, are_inputs: bool) -> dict[str, str]:
    """Return each `NAME_length` to give, with its NAME. A model's inputs have only those asked for.

    Silence and black frames look like padding, so batches of those come with theirs.
    """
    lists = {n: it for n, it in schema.features.items() if it.shape[:1] == (None,)}
    names = {f"{name}_length": name for name in lists if f"{name}_length" not in schema.features}
    if view.features or are_inputs or not view.batch_size:
        return {it: names[it] for it in view.features or () if it in names}
    return {it: n for it, n in names.items() if lists[n].is_media and n not in schema.images}
