"""What an image's header shows of the ways in which storing it could lose something."""

import itertools
from typing import IO, NamedTuple

from PIL import ExifTags, ImageFile

from recordmill.formats.images import dicom
from recordmill.formats.images.depth import is_deep
from recordmill.formats.images.opening import plugin_for
from recordmill.formats.images.signatures import sniff
from recordmill.formats.images.sixteen_bits import is_readable

_HEAD_BYTES = 1024
_THUMBNAIL_OR_MASK = 0b101


class Header(NamedTuple):
    """Most images have none of these. A build decodes one file of each other header early."""

    is_deep: bool = False
    """Whether it has more than 8 bits a channel, and 16 would show it rightly."""
    has_pages: bool = False
    has_alpha: bool = False
    dicom: str = ""
    """What `dicom.kind_of` says of a DICOM file."""


def read_header(file: IO[bytes]) -> Header | None:
    """Return a file's header, or None if it has none, which decoding will report."""
    head = file.read(_HEAD_BYTES)
    if (format_ := sniff(head)) not in ("PNG", "TIFF", "PNM", "DICOM"):
        return Header() if format_ else None
    file.seek(0)
    try:
        if format_ == "DICOM":
            return Header(dicom=dicom.kind_of(dicom.read_tags(file)))
        image = plugin_for(format_)(file)
        # At 16 bits, neither a color profile nor a transparent color is applied.
        has_profile = image.mode.startswith("RGB") and image.info.get("icc_profile")
        deep = is_deep(image, format_, head) and not (has_profile or "transparency" in image.info)
        deep, has_alpha = deep and is_readable(image), image.has_transparency_data
        return Header(deep, format_ == "TIFF" and has_pages(image), has_alpha)
    except Exception:  # Parsers of untrusted bytes raise nearly every type.
        return None


def has_pages(tiff: ImageFile.ImageFile) -> bool:
    """Seek through a TIFF, and return whether it has a later page that is no thumbnail or mask."""
    try:
        for page in itertools.count(1):
            tiff.seek(page)
            if not tiff.getexif().get(ExifTags.Base.NewSubfileType, 0) & _THUMBNAIL_OR_MASK:
                break
    except EOFError:
        return False
    except Exception:  # A page that Pillow cannot read is still a page.
        return True
    return True
