"""Users' text in a picture."""

import contextlib
import functools
from typing import Any

from PIL import ImageFont

from recordmill.text import printable

_FONTS = "DejaVuSans.ttf", "Arial Unicode.ttf"


@functools.cache
def font() -> Any:
    """Return a small font with as many letters as can be found."""
    for name in _FONTS:
        with contextlib.suppress(OSError):
            return ImageFont.truetype(name, 12)
    return ImageFont.load_default(13)


def legible(text: str, width: int, keep_end: bool = False) -> str:
    """Return text that fits a width in pixels, with escapes for the letters that the font lacks."""
    text = text[-width:] if keep_end else text[:width]
    text = "".join(c if _has_glyph(c) else ascii(c)[1:-1] for c in printable(text))
    shown = text
    while font().getlength(shown) > width:
        text = text[1:] if keep_end else text[:-1]
        shown = f"...{text}" if keep_end else f"{text}..."
    return shown


@functools.cache
def _has_glyph(letter: str) -> bool:
    drawn, lacking = (bytes(font().getmask(each)) for each in (letter, "\U0010fffe"))
    return letter.isascii() or drawn != lacking
