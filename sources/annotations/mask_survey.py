"""Reading each mask once before the split, to learn which values it holds."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import msgspec
from msgspec.structs import replace

from recordmill.errors import BadInputError
from recordmill.formats.checksums import digest
from recordmill.formats.images.mask_files import distinct_values, read_mask, was_smoothed
from recordmill.formats.images.outlines import Runs
from recordmill.reporting.findings import Finding, Part, Question
from recordmill.schemas.images import Images
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.annotations.image_names import OfImage
from recordmill.sources.annotations.texts import read_whole
from recordmill.storage.files import concurrently
from recordmill.store.builds import BuildContext
from recordmill.store.layout import MASKS
from recordmill.text import printable

_RULES = 1
"""Raise this when `read_mask` comes to give other values, so that old masks are read again."""


class Survey(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """What one mask holds. A version keeps these, so that the next reads only new masks."""

    key: str
    size: int
    revision: int
    digest: str = ""
    width: int = 0
    height: int = 0
    values: Sequence[int] = ()
    colors: Sequence[int] = ()
    """The color of each value, if the mask has a palette."""
    was_blurred: bool = False
    was_smoothed: bool = False
    """Whether it has blends of its classes at their edges, which cannot be undone."""
    fault: str = ""
    rules: int = 0


class MaskFile(OfImage):
    """A mask, and in time the class id of each of its values."""

    has_affix: ClassVar[bool] = True

    path: str
    survey: Survey
    ids: Sequence[int | None] = ()
    """None is for a value that the list of classes lacks."""
    runs: Runs | None = None
    """Its pixels, if it is a table's rows and no file."""


def earlier_surveys(context: BuildContext) -> dict[tuple[str, int, int], Survey]:
    """Return those of the previous version by key, size and revision, unless it was rejected."""
    if not (context.reuses_files and context.version.has(MASKS)):
        return {}
    found = msgspec.json.Decoder(Survey).decode_lines(context.version.read(MASKS))
    sound = (each for each in found if each.rules == _RULES and not each.fault)
    return {(each.key, each.size, each.revision): each for each in sound}


def survey_masks(masks: list[MaskFile], source: Images) -> Iterator[MaskFile | Finding]:
    """Yield masks with their surveys complete, and the lines that a version keeps of those."""

    def complete(mask: MaskFile) -> MaskFile:
        return (
            mask if mask.survey.digest else replace(mask, survey=_survey(mask, source.max_pixels))
        )

    masks = list(concurrently(complete, masks, masks[0].path))
    yield from masks
    for mask in (it for it in masks if it.survey.was_smoothed and not source.mask_classes):
        yield Question(
            f"Most of the {len(mask.survey.values)} values in {printable(mask.origin.key)} are "
            "only thin edges, as if it was scaled with smoothing. Scale masks by the nearest "
            "pixel, or list the real classes and their values in --mask-classes FILE.",
            topic="smoothed masks",
        )
    lines = msgspec.json.Encoder().encode_lines(each.survey for each in masks)
    yield Part(MASKS, masks[0].survey.key, lines)


def read_bytes(mask: MaskFile) -> bytes:
    """Return a mask's file. Raises BadInputError."""
    return read_whole(SourceFile(mask.origin.key, mask.path, "", mask.survey.size, revision=0))


def _survey(mask: MaskFile, max_pixels: int) -> Survey:
    try:
        pixels = read_mask(data := read_bytes(mask), max_pixels)
        values, (height, width) = distinct_values(pixels.values), pixels.values.shape
    except BadInputError as error:
        return replace(mask.survey, fault=f"its mask {mask.origin.key}: {error}")
    return replace(
        mask.survey,
        digest=digest(data),
        width=width,
        height=height,
        values=values,
        colors=[pixels.palette[value] for value in values] if pixels.palette else (),
        was_blurred=pixels.was_blurred,
        was_smoothed=was_smoothed(pixels.values, len(values)),
        rules=_RULES,
    )
