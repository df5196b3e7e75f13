"""The flags that say how to store images and recordings, whatever their source."""

import dataclasses
from typing import Annotated

from recordmill.cli.flags import (
    PIXELS,
    SOUND,
    Flags,
    choice,
    flag,
)

ENCODING = choice(PIXELS, "auto", "jpeg", "png", "raw", "original")


@dataclasses.dataclass(kw_only=True)
class PixelFlags(Flags):
    size: Annotated[str | None, flag(PIXELS, "WxH")] = None
    """Resize to WIDTHxHEIGHT, or to a square of one number. By default images keep their sizes."""
    resize: Annotated[
        str | None, choice(PIXELS, "stretch", "crop", "pad", "fit", "crop-or-pad")
    ] = None
    """How an image of another shape is fitted to the size. stretch by default."""
    filter: Annotated[
        str | None, choice(PIXELS, "bicubic", "bilinear", "lanczos", "box", "nearest")
    ] = None
    """The resampling filter. bicubic by default."""
    channels: Annotated[int | None, flag(PIXELS, "N")] = None
    """1 for gray, 3 for RGB (the default) or 4 for RGBA."""
    background: Annotated[str | None, flag(PIXELS, "COLOR")] = None
    """The color behind transparent pixels. White by default."""
    pad_color: Annotated[str | None, flag(PIXELS, "COLOR")] = None
    """The color of padding. Black by default."""
    encoding: Annotated[str | None, ENCODING] = None
    """How images are stored. By default (auto), JPEGs stay JPEG and lossless files become PNG."""
    quality: Annotated[int | None, flag(PIXELS, "N")] = None
    """JPEG quality from 1 to 100. 95 by default."""
    max_pixels: Annotated[int | None, flag(PIXELS, "N")] = None
    """Reject images that have more pixels than this. 250000000 by default."""


@dataclasses.dataclass(kw_only=True)
class ImageFileFlags(PixelFlags):
    depth: Annotated[int | None, flag(PIXELS, "BITS")] = None
    """8 or 16 bits a channel. By default 16 if every image has them, and otherwise 8."""
    first_page: Annotated[bool, flag(PIXELS)] = False
    """Take only the first page of a TIFF that has several."""


@dataclasses.dataclass(kw_only=True)
class SoundFlags(Flags):
    sample_rate: Annotated[int | None, flag(SOUND, "HZ")] = None
    """Resample to this rate. Without it, all recordings must have the same rate."""
    duration: Annotated[float | None, flag(SOUND, "SECONDS")] = None
    """Cut each recording to this length, or pad it with silence."""
    long_clips: Annotated[str | None, choice(SOUND, "cut", "drop")] = None
    """Cut recordings that are longer than --duration, or leave them out. By default they are cut,
    unless they have transcripts."""
