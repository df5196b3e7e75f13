"""Reading an image's header with the one Pillow plugin that its bytes call for."""

import importlib
import io

from PIL import ExifTags, Image, ImageFile

from recordmill.errors import BadInputError
from recordmill.formats.images import png
from recordmill.formats.images.signatures import FORMATS, sniff
from recordmill.text import needs_extra

# Not Image.open, which also tries plugins that run other programs, and has a limit of its own.
_PLUGINS = {
    "JPEG": ("PIL.JpegImagePlugin", "JpegImageFile"),
    "PNG": ("PIL.PngImagePlugin", "PngImageFile"),
    "WebP": ("PIL.WebPImagePlugin", "WebPImageFile"),
    "GIF": ("PIL.GifImagePlugin", "GifImageFile"),
    "BMP": ("PIL.BmpImagePlugin", "BmpImageFile"),
    "TIFF": ("PIL.TiffImagePlugin", "TiffImageFile"),
    "AVIF": ("PIL.AvifImagePlugin", "AvifImageFile"),
    "HEIC": ("pillow_heif", "HeifImageFile"),
    "PNM": ("PIL.PpmImagePlugin", "PpmImageFile"),
}


def open_image(data: bytes, max_pixels: int) -> tuple[str, ImageFile.ImageFile]:
    """Return an image's format, and the image with only its header read."""
    format_ = sniff(data)
    if not data:
        raise BadInputError("the file is empty")
    if format_ is None:
        raise BadInputError(f"it starts with {data[:12]!r}, not as {', '.join(FORMATS)} do")
    data = png.without_long_texts(data) if format_ == "PNG" else data
    image = plugin_for(format_)(io.BytesIO(data))
    pixels = image.width * image.height
    if pixels > max_pixels:
        raise BadInputError(
            f"{image.width}x{image.height} is over the limit of {max_pixels:,} pixels; "
            "--max-pixels raises it"
        )
    if format_ == "TIFF" and pixels > (Image.MAX_IMAGE_PIXELS or pixels):
        # The plugin checks Pillow's limit only if it must allocate the image itself. That limit
        # is shared with the rest of the process, so it is not ours to raise.
        tags = image.getexif()
        size = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]  # Before any turn.
        image.im = Image.new(image.mode, size).im
    return format_, image


def plugin_for(format_: str) -> type[ImageFile.ImageFile]:
    """Return Pillow's class for a format. Raises BadInputError if that is not installed."""
    module, name = _PLUGINS[format_]
    try:
        plugin: type[ImageFile.ImageFile] = getattr(importlib.import_module(module), name)
    except ImportError:
        if format_ != "HEIC":
            raise
        raise BadInputError(needs_extra("HEIC", "heic")) from None
    return plugin
