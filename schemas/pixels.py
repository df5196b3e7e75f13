"""The settings for resizing and storing images, whether they come as files or as arrays."""

import dataclasses
import re
from typing import Annotated, Any, Literal

import msgspec

from recordmill.errors import UsageError
from recordmill.schemas.features import (
    DEFAULT_MAX_PIXELS,
    Color,
    Encoding,
    Filter,
    Preprocessing,
    Resize,
)
from recordmill.schemas.flags import PIXELS, flag, switch
from recordmill.schemas.settings import Filled, Positive, SourceSettings, parse_size, refuse

MAX_STORED_BYTES = 2**29 - 1
"""TensorFlow's decoders refuse an image of more values than this."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PixelSettings(SourceSettings):
    """`size` is one number for a square. Otherwise give `width` and `height`."""

    size: dataclasses.InitVar[int | str | None] = flag(
        PIXELS,
        "WxH",
        "Resize to WIDTHxHEIGHT, or to a square of one number. By default images keep their sizes.",
    )
    width: Positive | None = None
    height: Positive | None = None
    resize: Resize = flag(
        PIXELS,
        "NAME",
        "How an image of another shape is fitted to the size. stretch by default.",
        default="stretch",
    )
    filter: Filter = flag(
        PIXELS, "NAME", "The resampling filter. bicubic by default.", default="bicubic"
    )
    channels: Literal[1, 3, 4] | None = None
    background: str | None = flag(
        PIXELS, "COLOR", "The color behind transparent pixels. White by default."
    )
    pad_color: str = flag(
        PIXELS, "COLOR", "The color of padding. Black by default.", default="black"
    )
    encoding: Encoding = flag(
        PIXELS,
        "NAME",
        "How images are stored. By default (auto), JPEGs stay JPEG and lossless files become PNG.",
        default="auto",
    )
    quality: Annotated[int, msgspec.Meta(ge=1, le=100)] = flag(
        PIXELS, "N", "JPEG quality from 1 to 100. 95 by default.", default=95
    )
    max_pixels: Positive = flag(
        PIXELS,
        "N",
        "Reject images that have more pixels than this. 250000000 by default.",
        default=DEFAULT_MAX_PIXELS,
    )
    depth: Literal[8, 16] | None = flag(
        PIXELS,
        "BITS",
        "8 or 16 bits a channel. By default 16 if every image has them, and otherwise 8.",
    )
    first_page: bool | None = switch(PIXELS, "Take only the first page of a TIFF that has several.")

    dicom_window: Filled | None = flag(
        PIXELS,
        "CENTER,WIDTH",
        "Store DICOM in 8 bits, from this window, such as 40,400, or with auto from each "
        "file's own. By default gray DICOM keeps its values.",
    )

    def __post_init__(self, size: int | str | None) -> None:
        super().__post_init__()
        if size is not None:
            self._set_size(size)
        self._check_pixels()

    @property
    def preprocessing(self) -> Preprocessing:
        """What is done to each image."""
        settings = {name: getattr(self, name) for name in Preprocessing.__struct_fields__}
        settings["background"] = self.background or "white"
        colors = {name: _color(name, settings[name]) for name in ("background", "pad_color")}
        settings |= {**colors, "channels": self.channels or 3, "depth": msgspec.UNSET}
        steps = Preprocessing(**settings | {"dicom_window": _window(self.dicom_window)})
        return steps.at_16_bits() if self.depth == 16 else steps

    @property
    def changes_pixels(self) -> bool:
        """Whether any of these settings was given."""
        values = ((getattr(self, it.name), it) for it in dataclasses.fields(PixelSettings))
        given = {(field.name, value) for value, field in values if value != field.default}
        return bool(given - {("background", "white")})  # A recipe.toml may spell out this default.

    def _set_size(self, size: object) -> None:
        if self.width or self.height:
            raise UsageError("Give either size, or width and height, but not both.")
        if isinstance(size, tuple | list):
            refuse("size", size, "one number, or width= and height=: a pair's order is ambiguous")
        width, height = parse_size("size", size)
        self._set("width", width)
        self._set("height", height)

    def _check_pixels(self) -> None:
        steps = self.preprocessing
        if (steps.width is None) != (steps.height is None):
            raise UsageError("Give both width and height, or size for a square.")
        if steps.width is None or steps.height is None:
            if steps.resize != "stretch":
                raise UsageError(f"--resize {steps.resize} needs --size.")
        elif steps.encoding == "original":
            raise UsageError(
                "--encoding original keeps each file's bytes, so it cannot resize. "
                "Drop --size, or use --encoding auto."
            )
        elif steps.width * steps.height * steps.channels > MAX_STORED_BYTES:
            limit = f"at most {MAX_STORED_BYTES // steps.channels:,} pixels"
            refuse("size", f"{steps.width}x{steps.height}", limit)
        if self.depth == 16 and steps.encoding not in ("png", "raw"):
            raise UsageError(f"--depth 16 needs --encoding png or raw, not {steps.encoding}.")
        if self.depth == 16 and self.dicom_window:
            raise UsageError("--dicom-window gives 8 bits, not --depth 16. Drop one of them.")
        if steps.encoding == "jpeg" and steps.channels == 4:
            raise UsageError("JPEG cannot hold --channels 4. Use --encoding png, raw or auto.")


def _window(text: str | None) -> Any:
    if text is None or text == "auto":
        return text or msgspec.UNSET
    match = re.fullmatch(r"(-?\d{1,9}(?:\.\d*)?), ?(\d{1,9}(?:\.\d*)?)", text)
    if not (match and float(match[2])):
        refuse("dicom_window", text, "CENTER,WIDTH such as 40,400 or -600,1500, or auto")
    return float(match[1]), float(match[2])


def _color(name: str, text: str) -> Color:
    from PIL import ImageColor  # Pillow would slow down `--help`.

    try:
        color = ImageColor.getrgb(f"rgb({text})" if text[:1].isdigit() else text)
    except ValueError:
        color = None
    if color is None or len(color) != 3 or max(color) > 255:
        refuse(name, text, "a color such as white, '#808080' or 128,128,128")
    return color
