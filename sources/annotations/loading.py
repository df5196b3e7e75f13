"""The annotations of decoded images, as the columns of their records."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recordmill.errors import BadInputError, RunError
from recordmill.features.kinds import codec_for
from recordmill.features.masks import InstanceMasksCodec, MaskCodec
from recordmill.formats.checksums import digest
from recordmill.formats.images.mask_files import read_mask
from recordmill.formats.images.stored import png_bytes
from recordmill.reporting.findings import (
    ANNOTATIONS_WRITTEN,
    MISFITS,
    Finding,
    Increment,
    ObjectSizes,
    Question,
)
from recordmill.schemas.annotation_features import (
    Boxes,
    ClassMask,
    InstanceMasks,
    Keypoints,
    ObjectFlag,
)
from recordmill.schemas.features import Feature, Preprocessing
from recordmill.schemas.manifest import ExampleFacts
from recordmill.schemas.profile import SIZE_LIMITS
from recordmill.schemas.schema import Schema
from recordmill.sources.annotations.mask_survey import MaskFile, read_bytes
from recordmill.sources.annotations.model import (
    Object,
    Point,
)
from recordmill.sources.annotations.placing import Frame, PlacedObject, Placer, is_misfit
from recordmill.sources.annotations.repairs import Repair, Repaired, account_for
from recordmill.sources.annotations.targets import Targets
from recordmill.text import printable

_ABSENT = 0.0, 0.0, 0


class StoredTargets(NamedTuple):
    """One image's annotations as they are stored."""

    width: int
    height: int
    objects: list[PlacedObject]
    repaired: list[Repaired]
    doubtful: str
    """The annotation's file, if it may be for the photo before its EXIF rotation."""
    masks: Sequence[bytes] = ()
    mask: bytes = b""
    mask_ids: tuple[int, ...] | None = None
    mask_boxes: bytes | None = None
    misfits: int = 0


ObjectValues = Callable[[PlacedObject, StoredTargets], Sequence[Any]]


class Annotator:
    """Makes the annotations of a schema's examples."""

    def __init__(self, schema: Schema, steps: Preprocessing) -> None:
        self._schema, self._steps = schema, steps
        self._has_masks = bool(schema.name_of(InstanceMasks))
        self._mask = schema.find(ClassMask)

    def annotate(self, facts: ExampleFacts, targets: Targets, draws: bool = True) -> StoredTargets:
        """Return what to store for an image. Raises BadInputError.

        Unless it `draws`, it is for a record that exists, and the result is only to be counted.
        """
        pixels = facts.files[0] and facts.files[0].pixels
        assert pixels
        placer = Placer(pixels, self._steps, targets.drawn_on)
        objects, repaired, masks, doubtful, misfits = [], [], [], "", 0
        if found := targets.annotation:
            frame = placer.frame_of(found)
            doubtful = found.origin.key if frame.is_doubtful else ""
            for each in found.objects:
                placed, repairs = placer.place(each, frame)
                if placed:
                    objects.append(placed)
                if placed and self._has_masks and draws:
                    masks.append(_drawn(placer, each, frame, found.origin.key))
                if repairs:
                    box = placer.nearest_box(each, frame)
                    repaired.append(Repaired(found.origin.key, each.where, each.name, repairs, box))
                    misfits += is_misfit(each, frame, repairs)
        size = pixels.width, pixels.height
        stored = StoredTargets(*size, objects, repaired, doubtful, masks, misfits=misfits)
        if (mask := targets.mask) is None:
            return stored
        what, survey = f"its mask {mask.origin.key} has a size", mask.survey
        size = survey.width, survey.height
        repairs = list(placer.frame_of_pixels(*size, what).repairs) if mask.runs is None else []
        repairs += [Repair.BLURRED] if survey.was_blurred else []
        repairs += [Repair.UNKNOWN_VALUES] if None in mask.ids else []
        repaired += [Repaired(mask.origin.key, "", "", repairs)] if repairs else []
        return (
            self._with_mask(stored, mask, placer)
            if draws
            else stored._replace(mask_ids=facts.mask_ids, mask_boxes=facts.mask_boxes)
        )

    def columns(self, examples: Sequence[StoredTargets | None]) -> dict[str, pa.Array]:
        """Return the columns of some examples. None is one of a split that has no annotations."""
        columns: dict[str, pa.Array] = {}
        for name, feature in self._schema.annotations.items():
            columns |= _columns(name, feature, examples)
        return columns

    def _with_mask(self, stored: StoredTargets, mask: MaskFile, placer: Placer) -> StoredTargets:
        assert self._mask
        feature = self._mask
        if mask.runs is not None:
            values = placer.from_runs(mask.runs)
        elif digest(data := read_bytes(mask)) == mask.survey.digest:
            values = read_mask(data, self._steps.max_pixels).values
        else:
            raise RunError(
                f"{printable(mask.origin.key)} changed while it was being read. Run it again."
            )
        values = placer.resample(values, -1, "")
        ids = [feature.ignore if it is None else it for it in (None, *mask.ids)]
        pixels = np.array(ids, feature.dtype)[np.searchsorted([-1, *mask.survey.values], values)]
        found = tuple(codec_for(feature).class_ids(pixels))
        boxes = _mask_boxes(pixels, feature.ignore)
        return stored._replace(mask=png_bytes(pixels[..., None]), mask_ids=found, mask_boxes=boxes)


def findings_of_annotations(
    keys: Sequence[str], examples: Sequence[StoredTargets | None], scratch: str
) -> Iterator[Finding]:
    """Yield the account of some examples' annotations, and the sizes of their objects."""
    sizes, written = Counter[tuple[str, int]](), 0
    small, medium = (side**2 for side in SIZE_LIMITS)
    annotated = {key: stored for key, stored in zip(keys, examples, strict=True) if stored}
    for key, stored in annotated.items():
        if stored.doubtful:
            yield Question(
                f"{printable(key)} is stored on its side, with an EXIF rotation, and "
                f"{printable(stored.doubtful)} fits it that way. If the labelling tool showed such "
                "photos on their side, pass --drawn-on stored. If it showed them upright, pass "
                "--drawn-on upright. `recordmill head --image` then shows whether the boxes fit.",
                "drawn_on",
            )
        written += len(stored.objects) + (stored.mask_ids is not None)
        for each in stored.objects:
            area = pixel_area(each, stored)
            sizes[each.source.name, (area >= small) + (area >= medium)] += 1
    yield from account_for({key: each.repaired for key, each in annotated.items()}, scratch)
    yield Increment(MISFITS, sum(stored.misfits for stored in annotated.values()))
    yield from (Increment(ANNOTATIONS_WRITTEN, written), ObjectSizes(sizes))


def pixel_area(found: PlacedObject, image: StoredTargets) -> float:
    """Return the area of an object's box in the stored image."""
    top, left, bottom, right = found.box
    return round((bottom - top) * image.height * (right - left) * image.width, 6)


def by_object(
    examples: Sequence[StoredTargets | None], values: ObjectValues, kind: pa.DataType
) -> pa.Array:
    """Return a list for each example, with the values of all its objects."""
    lists = [it and [v for each in it.objects for v in values(each, it)] for it in examples]
    return pa.array(lists, pa.list_(kind))


def _mask_boxes(mask: NDArray[Any], ignore: int) -> bytes | None:
    """Return where the classes other than 0 lie: a box for the odd ids, and one for the even.

    A resized or cropped copy may lack a class of a few pixels. So there are always two boxes, each
    has the centre and spread of its pixels, and the other's pixels count a little too.
    """
    foreground = (mask != 0) & (mask != ignore)
    if not foreground.any():
        return None
    odd = foreground & (mask & 1 == 1)
    even = foreground & ~odd
    rows, columns = (np.stack([odd.sum(axis), even.sum(axis)]) for axis in (1, 0))
    boxes: list[float] = []
    for weights in np.array([[20, 1], [1, 20]]):
        (top, bottom), (left, right) = _extent(weights @ rows), _extent(weights @ columns)
        boxes += top, left, bottom, right
    return np.array(boxes, np.float16).tobytes()


def _extent(counts: NDArray[Any]) -> tuple[float, float]:
    places = np.arange(len(counts)) + 0.5
    centre = np.average(places, weights=counts)
    # A run of n pixels has a variance of (n * n - 1) / 12.
    length = np.sqrt(12 * np.average((places - centre) ** 2, weights=counts) + 1)
    return (centre - length / 2) / len(counts), (centre + length / 2) / len(counts)


def _drawn(placer: Placer, found: Object, frame: Frame, file: str) -> bytes:
    try:
        return placer.draw(found, frame)
    except BadInputError as error:
        raise BadInputError(f"{file}, {found.where}: {error}") from None


def _columns(
    name: str, feature: Feature, examples: Sequence[StoredTargets | None]
) -> dict[str, pa.Array]:
    match feature:
        case ClassMask():
            ids = [it.mask_ids if it else None for it in examples]
            return MaskCodec(feature).png_columns(
                name, [it.mask if it else None for it in examples], ids
            )
        case InstanceMasks():
            shapes = [(len(it.objects), it.height, it.width) if it else None for it in examples]
            files = [list(it.masks) if it else None for it in examples]
            return InstanceMasksCodec(feature).png_columns(name, files, shapes)
        case Boxes():
            return {name: by_object(examples, lambda it, _: it.box, pa.float32())}
        case Keypoints(names=names):
            return {
                name: by_object(
                    examples,
                    lambda it, _: [n for each in points_of(it, names) for n in each],
                    pa.float32(),
                )
            }
        case ObjectFlag(meaning=meaning):
            return {
                name: by_object(
                    examples, lambda it, _: [int(bool(getattr(it.source, meaning)))], pa.int64()
                )
            }
    return {name: by_object(examples, lambda it, _: [it.source.name], pa.string())}


def points_of(found: PlacedObject, names: Sequence[str]) -> list[Point]:
    """Return the y, x and visibility of each keypoint."""
    return [found.keypoints.get(name, _ABSENT) for name in names]
