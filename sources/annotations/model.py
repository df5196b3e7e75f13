"""What every format of annotations is read into."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from recordmill.errors import BadInputError
from recordmill.formats.images.outlines import Rle
from recordmill.schemas.images import Images
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.annotations.image_names import OfImage, Origin
from recordmill.sources.annotations.repairs import Repair
from recordmill.sources.files.names import FileIndex
from recordmill.text import quoted

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""
Size = tuple[float, float]
"""Width and height."""
Point = tuple[float, float, int]
"""x, y and visibility."""

NO_BOX = 0.0, 0.0, 0.0, 0.0


class Object(msgspec.Struct, gc=False, array_like=True):
    """One object, in the coordinates of its file."""

    where: str
    """Its place in that file, such as `line 3`."""
    name: str
    box: Box
    polygons: Sequence[Sequence[float]] = ()
    """Each is x, y, x, y and so on. The object is their union with any `rles`."""
    rles: Sequence[Rle] = ()
    keypoints: dict[str, Point] | None = None
    crowd: bool | None = None
    difficult: bool | None = None
    repair: Repair | None = None
    """What reading it has already shown."""


class Annotation(OfImage):
    """What one file says of one image, whose name it has or its own name implies."""

    format: str = ""
    """Empty if the file is in no known format, and so may be no annotation at all."""
    objects: list[Object] = []
    size: Size | None = None
    """The size that the file declares."""
    in_fractions: bool = False
    fault: str = ""
    """Why the image must be rejected."""
    embedded: SourceFile | None = None
    """The image, if the file holds it."""

    def find(self, index: FileIndex) -> list[SourceFile]:
        return super().find(index) or ([self.embedded] if self.embedded else [])


class Declared(msgspec.Struct, frozen=True):
    """The classes and keypoints that a file lists, in its order, whether or not any is used."""

    file: str
    classes: Sequence[str] = ()
    keypoints: Sequence[str] = ()
    mirrored: Sequence[int] = ()
    dimensions: int = 3
    """How many numbers YOLO has for each keypoint."""


class AnnotationFile(msgspec.Struct, frozen=True, gc=False):
    """A file to read, and what its reader needs besides."""

    item: SourceFile
    origin: Origin
    names: Declared | None = None
    """Those of the nearest data.yaml or classes.txt."""
    has_image: bool = False
    """Whether an image of its name is beside it."""

    def annotation(self, format_: str) -> Annotation:
        """Return an empty annotation, for the image that has this file's name."""
        return Annotation(self.item.key.rpartition("/")[2].rpartition(".")[0], self.origin, format_)


def numbers_of(values: Iterable[object], what: str) -> list[float]:
    """Return coordinates that a file gives as numbers or as text. Raises BadInputError."""
    try:
        numbers = list(map(float, values))  # type: ignore[arg-type]
        if math.isfinite(sum(numbers)):
            return numbers
    except (TypeError, ValueError, OverflowError):
        pass
    raise BadInputError(f"found {quoted(values)} as {what}, expected numbers")


def declared_size(width: object, height: object) -> Size | None:
    """Return a size that a file declares. Tools that do not know it write 0, or nothing."""
    across, down = numbers_of([width or 0, height or 0], "the width and height")
    return (across, down) if across > 0 < down else None


def box_around(polygons: Iterable[Sequence[float]]) -> Box:
    """Return the box that encloses some polygons."""
    flat = [number for polygon in polygons for number in polygon]
    xs, ys = flat[::2], flat[1::2]
    return (min(xs), min(ys), max(xs), max(ys)) if ys else NO_BOX


def corners(box: Box, radians: float = 0) -> list[float]:
    """Return a box as a polygon, turned clockwise around its middle."""
    left, top, right, bottom = box
    x, y, cos, sin = (left + right) / 2, (top + bottom) / 2, math.cos(radians), math.sin(radians)
    offsets = [
        (a - x, b - y) for a, b in ((left, top), (right, top), (right, bottom), (left, bottom))
    ]
    return [n for dx, dy in offsets for n in (x + dx * cos - dy * sin, y + dx * sin + dy * cos)]


def centered_box(x: float, y: float, width: float, height: float) -> Box:
    """Return the box of a size around a point."""
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def rotate(found: Object, radians: float) -> None:
    """Give an object the box that encloses its own, once that is turned."""
    if radians:
        outline = corners(found.box, radians)
        found.box, found.repair = box_around([outline]), Repair.ROTATED_BOX
        found.polygons = found.polygons or [outline]


class Options(NamedTuple):
    """What a format's reader is given besides its file."""

    source: Images
    scratch: str
    data: bytes = b""
    """The start of the file."""
    text: str = ""
    """All of it, if it is for one image."""


def is_dropped(found: Object) -> bool:
    """Whether an object is left out, whatever its image is like."""
    left, top, right, bottom = found.box
    return left == right or top == bottom or bool(found.repair and found.repair.drops)


def has_outline(found: Object) -> bool:
    """Whether a mask can be drawn for an object."""
    return bool(found.rles) or any(len(each) >= 6 for each in found.polygons)
