"""The picture that an example holds, for people to look at."""

from collections.abc import Mapping
from typing import Any

from recordmill.features.kinds import codec_for
from recordmill.formats.images.pixels import Pixels
from recordmill.readers.overlay import with_annotations
from recordmill.schemas.schema import Schema


def picture_names(schema: Schema) -> list[str]:
    """Return the features that may hold a picture: images, then whatever else looks like one."""
    names = [name for name, each in schema.features.items() if codec_for(each).may_be_picture()]
    return list(dict.fromkeys([*schema.images, *names]))


def picture_in(example: Mapping[str, Any], schema: Schema) -> Pixels | None:
    """Return an example's picture, with any annotations drawn on it."""
    pixels = plain_picture(example, schema)
    if pixels is None or not schema.annotations:
        return pixels
    return with_annotations(pixels, example, schema)


def plain_picture(example: Mapping[str, Any], schema: Schema) -> Pixels | None:
    """Return the pixels of the first feature that has any. A recording has its waveform."""
    names = (name for name in picture_names(schema) if name in example)
    pictures = (codec_for(schema[name]).picture(example[name]) for name in names)
    return next((each for each in pictures if each is not None), None)
