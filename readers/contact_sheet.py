"""Examples as one labelled picture."""

import contextlib
import functools
import io
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from recordmill.errors import UsageError
from recordmill.formats.images.pixels import Pixels, to_image
from recordmill.formats.images.signatures import suffix
from recordmill.readers.cells import label_and_key
from recordmill.readers.pictures import picture_in
from recordmill.readers.previews import MARK, replaceable, write_preview
from recordmill.readers.tf_data import require_tensorflow
from recordmill.schemas.read_options import Augment
from recordmill.schemas.schema import Schema
from recordmill.schemas.settings import refuse
from recordmill.text import printable

MAX_EXAMPLES = 1000

_SIDE, _GAP, _LINE = 160, 12, 16
_VARIANTS = 5
_JPEG_SIDE = 65_500
_LARGEST_PADDING = 4096
_FONTS = "DejaVuSans.ttf", "Arial Unicode.ttf"


class _Tile(NamedTuple):
    image: Image.Image
    captions: Sequence[str]


def write_contact_sheet(
    examples: Iterable[dict[str, Any]], schema: Schema, path: str, augment: Augment | None = None
) -> str:
    """Write a PNG or JPEG file, and return its path. With `augment`, each example has a row."""
    if suffix(path := replaceable(path)) not in ("png", "jpg", "jpeg"):
        refuse("image", path, "the name of a .png or .jpg file")
    tiles = list[_Tile]()
    for number, example in enumerate(examples):
        if (pixels := picture_in(example, schema)) is None:
            continue
        captions = filter(None, label_and_key(example, schema))
        tiles.append(_Tile(_fitted(pixels), [*captions, f"[{number}]"][:2]))
        for variant in _variants(pixels, augment, number) if augment else ():
            tiles.append(_Tile(_fitted(variant), ["", "augmented"]))
    if not tiles:
        raise UsageError(
            "Found no picture to draw. That needs a photo, a uint8 array with an image's shape, or "
            "the bytes of an image file. `records --feature` gives raw bytes a shape."
        )
    columns = 1 + _VARIANTS if augment else min(len(tiles), math.ceil(1.2 * len(tiles) ** 0.5))
    return write_preview(path, _encoded(_laid_out(tiles, columns), suffix(path) == "png"))


def _variants(pixels: Pixels, augment: Augment, number: int) -> list[Pixels]:
    if augment.crop > max(*pixels.shape[:2], _LARGEST_PADDING):
        raise UsageError(f"--augment: crop={augment.crop} is far more than the image has.")
    require_tensorflow("--augment", "leave out --augment")

    from recordmill.readers.tf_data.augmentation import augment_pixels

    return [augment_pixels(pixels, augment, (number, n)) for n in range(_VARIANTS)]


def _fitted(pixels: Pixels) -> Image.Image:
    image = to_image(pixels).convert("RGBA")
    scale = _SIDE / max(image.size)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    # Enlarged smoothly, a digit would not show the pixels that a model gets.
    return image.resize(size, Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.BICUBIC)


def _laid_out(tiles: list[_Tile], columns: int) -> Image.Image:
    tallest = max(tile.image.height for tile in tiles)
    across, down = _SIDE + _GAP, tallest + 2 * _LINE + _GAP
    size = _GAP + columns * across, _GAP + math.ceil(len(tiles) / columns) * down
    sheet = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(sheet)
    for number, (image, captions) in enumerate(tiles):
        left, top = _GAP + number % columns * across, _GAP + number // columns * down
        sheet.paste(image, (left + (_SIDE - image.width) // 2, top + tallest - image.height), image)
        for line, (text, color) in enumerate(zip(captions, ("black", "dimgray"), strict=False)):
            place = left + _SIDE // 2, top + tallest + 2 + line * _LINE
            pen.text(place, _legible(text, keep_end=bool(line)), color, _font(), "ma")
    return sheet


def _legible(text: str, keep_end: bool) -> str:
    """Return text that fits under a tile, with escapes for the letters that the font lacks."""
    text = "".join(c if _has_glyph(c) else ascii(c)[1:-1] for c in printable(text))
    shown = text
    while _font().getlength(shown) > _SIDE:
        text = text[1:] if keep_end else text[:-1]
        shown = f"...{text}" if keep_end else f"{text}..."
    return shown


@functools.cache
def _has_glyph(letter: str) -> bool:
    drawn, lacking = (bytes(_font().getmask(each)) for each in (letter, "\U0010fffe"))
    return letter.isascii() or drawn != lacking


@functools.cache
def _font() -> Any:
    for name in _FONTS:
        with contextlib.suppress(OSError):
            return ImageFont.truetype(name, 12)
    return ImageFont.load_default(13)


def _encoded(sheet: Image.Image, as_png: bool) -> bytes:
    file, metadata = io.BytesIO(), PngImagePlugin.PngInfo()
    metadata.add_text("Software", MARK)
    if not as_png and sheet.height > _JPEG_SIDE:
        raise UsageError("--image: so many rows are more than JPEG holds. Name a .png file.")
    if as_png:
        sheet.save(file, "PNG", pnginfo=metadata)
    else:
        sheet.save(file, "JPEG", quality=90, comment=MARK)
    return file.getvalue()
