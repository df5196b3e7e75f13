"""Features as people spell them: `uint8:28x28` in a flag, or `("uint8", (28, 28))` in Python."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

from msgspec.structs import replace

from recordmill.errors import UsageError
from recordmill.schemas.base_feature import Shape
from recordmill.schemas.features import Bytes, Dtype, Feature, Image, Number, Text
from recordmill.schemas.settings import refuse

DTYPES: tuple[str, ...] = get_args(Dtype)
MAX_EXAMPLE_BYTES = 2**30

_SPEC = re.compile(r"(\w+)(?::([1-9]\d{0,9}(?:x[1-9]\d{0,9})*)(?::(chw|\d+))?)?")


class Spec(NamedTuple):
    """A tensor as it lies in a file. `axes` lists the file's axes in the order to store them."""

    dtype: str
    shape: tuple[int, ...]
    axes: tuple[int, ...]

    @classmethod
    def parse(cls, name: str, text: str) -> "Spec":
        """Read `DTYPE[:SHAPE[:AXES]]`."""
        match = _SPEC.fullmatch(text)
        if not match or match[1] not in DTYPES:
            expected = f"NAME=DTYPE or NAME=DTYPE:28x28, with one of {', '.join(DTYPES)}"
            refuse("feature", f"{name}={text}", expected)
        shape = tuple(map(int, match[2].split("x"))) if match[2] else ()
        order = (match[3] or "").replace("chw", "120")
        axes = tuple(map(int, order)) or tuple(range(len(shape)))
        if sorted(axes) != list(range(len(shape))) or math.prod(shape) > MAX_EXAMPLE_BYTES:
            refuse(
                "feature",
                f"{name}={text}",
                "a shape of at most 2**30 values, and an axis order that is chw or has each axis "
                "once",
            )
        return cls(match[1], shape, axes)


def dtype_and_shape(spelled: Any) -> tuple[str, Shape]:
    """Read a (dtype, shape) pair. A dtype may be a name, a NumPy or TensorFlow dtype, or a type."""
    try:
        dtype, shape = spelled
        name = getattr(dtype, "name", None) or getattr(dtype, "__name__", dtype)
        return str(name), tuple(None if size is None else int(size) for size in shape)
    except (TypeError, ValueError):
        raise UsageError(
            f"Found {spelled!r}, expected (dtype, shape) such as ('uint8', (208, 208, 3))."
        ) from None


def declared_feature(name: str, spelled: Any) -> Feature:
    """Read a feature to write: (dtype, shape) or ("image", shape), and then maybe "optional"."""
    optional = isinstance(spelled, tuple | list) and list(spelled[2:]) == ["optional"]
    dtype, shape = dtype_and_shape(spelled[:2] if optional else spelled)
    if dtype != "image":
        return replace(plain_feature(name, dtype, shape), optional=optional)
    if len(shape) != 3 or shape[2] not in (1, 3, 4):
        raise UsageError(
            f"Feature {name!r}: found the shape {shape}, expected an image's (height, width, "
            "channels) with 1, 3 or 4 channels."
        )
    return Image(shape=shape, encoding="png", optional=optional)  # type: ignore[arg-type]


def plain_feature(name: str, dtype: str, shape: Sequence[int | None]) -> Feature:
    """Return the feature that holds numbers, text or bytes of this dtype and shape."""
    dtype = {"int": "int64", "float": "float32", "str": "text", "string": "text"}.get(dtype, dtype)
    if dtype in DTYPES:
        return Number(dtype=dtype, shape=tuple(shape))  # type: ignore[arg-type]
    if dtype not in ("text", "bytes") or len(shape) > 1:
        raise UsageError(
            f"Feature {name!r}: found {dtype} {tuple(shape)}, expected one of {', '.join(DTYPES)}, "
            "or text or bytes with at most one axis."
        )
    return (Text if dtype == "text" else Bytes)(shape=tuple(shape))
