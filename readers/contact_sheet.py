"""Examples as one labelled picture."""

import io
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from PIL import Image, ImageDraw, PngImagePlugin

from recordmill.errors import UsageError
from recordmill.formats.images.pixels import Pixels, to_image
from recordmill.formats.images.signatures import suffix
from recordmill.readers import overlay
from recordmill.readers.cells import label_and_key
from recordmill.readers.fonts import font, legible
from recordmill.readers.pictures import picture_in, plain_picture
from recordmill.readers.previews import MARK, replaceable, write_preview
from recordmill.readers.requirements import require
from recordmill.schemas import features
from recordmill.schemas.read_options import Augment
from recordmill.schemas.schema import Schema
from recordmill.schemas.settings import refuse

MAX_EXAMPLES = 1000

_SIDE, _GAP, _LINE = 160, 12, 16
_KEY_WIDTH = 300
_VARIANTS = 5
_JPEG_SIDE = 65_500
_LARGEST_PADDING = 4096


class _Tile(NamedTuple):
    image: Image.Image
    captions: Sequence[str]


def write_contact_sheet(
    examples: Iterable[dict[str, Any]], schema: Schema, path: str, augment: Augment | None = None
) -> str:
    """Write a PNG or JPEG file, and return its path. With `augment`, each example has a row."""
    if suffix(path := replaceable(path)) not in ("png", "jpg", "jpeg"):
        refuse("image", path, "the name of a .png or .jpg file")
    tiles, side = list[_Tile](), overlay.SIDE if schema.annotations else _SIDE
    for number, example in enumerate(examples):
        if (pixels := picture_in(example, schema)) is None:
            continue
        label, key = label_and_key(example, schema)
        captions = filter(None, (label, key[-_KEY_WIDTH:]))  # A file's name is at the end.
        tiles.append(_Tile(_fitted(pixels, side), [*captions, f"[{number}]"][:2]))
        for variant in _variants(example, schema, augment, number) if augment else ():
            tiles.append(_Tile(_fitted(variant, side), ["", "augmented"]))
    if not tiles:
        raise UsageError(
            "Found no picture to draw. That needs a photo, a uint8 array with an image's shape, or "
            "the bytes of an image file. `records --feature` gives raw bytes a shape."
        )
    columns = 1 + _VARIANTS if augment else min(len(tiles), math.ceil(1.2 * len(tiles) ** 0.5))
    return write_preview(path, _encoded(_laid_out(tiles, columns, side), suffix(path) == "png"))


def _variants(example: dict[str, Any], schema: Schema, augment: Augment, number: int) -> list[Any]:
    pixels = plain_picture(example, schema)
    assert pixels is not None
    if augment.crop > max(*pixels.shape[:2], _LARGEST_PADDING):
        raise UsageError(f"--augment: crop={augment.crop} is far larger than the image.")
    require("TensorFlow", "--augment", "leave out --augment")
    from recordmill.readers.tf_data.augmentation import augment_arrays

    # Whatever the picture was made of, such as a recording, it is changed as an image is.
    image = features.Image(shape=pixels.shape, encoding="raw")
    annotations = schema.annotations
    schema = Schema(
        features={"": image, **annotations}, label=schema.label if annotations else None
    )
    seeds = ((number, n) for n in range(_VARIANTS))
    variants = (augment_arrays({**example, "": pixels}, schema, augment, seed) for seed in seeds)
    return [picture_in(each, schema) for each in variants]


def _fitted(pixels: Pixels, side: int) -> Image.Image:
    # Enlarged smoothly, a digit would not show the pixels that a model gets.
    is_small = 2 * max(pixels.shape[:2]) <= side
    method = Image.Resampling.NEAREST if is_small else Image.Resampling.BICUBIC
    return to_image(pixels).convert("RGBA").resize(overlay.fitted_size(pixels, side), method)


def _laid_out(tiles: list[_Tile], columns: int, side: int) -> Image.Image:
    tallest = max(tile.image.height for tile in tiles)
    across, down = side + _GAP, tallest + 2 * _LINE + _GAP
    size = _GAP + columns * across, _GAP + math.ceil(len(tiles) / columns) * down
    sheet = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(sheet)
    for number, (image, captions) in enumerate(tiles):
        left, top = _GAP + number % columns * across, _GAP + number // columns * down
        sheet.paste(image, (left + (side - image.width) // 2, top + tallest - image.height), image)
        for line, (text, color) in enumerate(zip(captions, ("black", "dimgray"), strict=False)):
            place = left + side // 2, top + tallest + 2 + line * _LINE
            pen.text(place, legible(text, side, keep_end=bool(line)), color, font(), "ma")
    return sheet


def _encoded(sheet: Image.Image, as_png: bool) -> bytes:
    file = io.BytesIO()
    if as_png:
        metadata = PngImagePlugin.PngInfo()
        metadata.add_text("Software", MARK)
        sheet.save(file, "PNG", pnginfo=metadata)
    elif sheet.height > _JPEG_SIDE:
        raise UsageError("--image: the picture would be too tall for a JPEG. Name a .png file.")
    else:
        sheet.save(file, "JPEG", quality=90, comment=MARK)
    return file.getvalue()
