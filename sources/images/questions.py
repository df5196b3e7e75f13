"""What images leave open: their depth, their pages, and what is behind their transparency."""

from collections.abc import Collection, Generator, Iterable, Iterator
from typing import Any, TypeVar

from recordmill.formats.images import decoding, depth
from recordmill.formats.images.headers import Header
from recordmill.reporting.findings import CountedWarning, Finding, Guess, Question
from recordmill.schemas.features import Feature, Image
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.settings import SourceSettings
from recordmill.text import printable, quoted

T = TypeVar("T")

_NEW_TYPE = "A dataset that exists also needs --allow-schema-change to change its depth."
_QUESTIONS = {
    depth.FEW_LEVELS: (
        "depth",
        "has more than 8 bits, but uses so little of their range that 8 bits would leave it 64 "
        "levels or fewer. Pass --depth 16 to keep its values, and multiply those of any 8-bit "
        f"images by 257, or --depth 8 to accept the loss. {_NEW_TYPE}",
    ),
    decoding.WIDENED: (
        "depth",
        "has 8 bits a channel, but the dataset has 16. Pass --depth 16 to multiply its values by "
        f"257, or --depth 8 to reduce the other images to 256 levels. {_NEW_TYPE}",
    ),
    decoding.FIRST_PAGE: (
        "first_page",
        "has several pages, and an example holds one. Pass --first-page to leave out the others, "
        "or save each page as a file of its own.",
    ),
    decoding.INVISIBLE: (
        None,
        "is drawn on transparency in the color of the background, and would be blank. Pass another "
        "color, such as --background black or --background gray, or --channels 4 to keep the "
        "transparency.",
    ),
}
"""By the decoder's remark: the setting that accepts what it did, and the question without it."""


def with_questions(results: Iterable[T], source: SourceSettings) -> Iterator[T | Question]:
    """Pass results on, with a question in place of each warning of a loss that nobody asked for."""
    for result in results:
        if isinstance(result, CountedWarning) and result.topic in _QUESTIONS:
            answer, text = _QUESTIONS[result.topic]
            if not (answer and getattr(source, answer)):
                yield Question(f"{printable(result.example)} {text}", topic=result.topic)
                continue
        yield result


def choose_for_dicom(
    name: str, image: Image, kinds: set[str], before: Feature | None, recipe: Recipe
) -> Generator[Finding, None, Image | None]:
    """Return the feature for gray DICOM, if it is that. `kinds` are as in `Header.dicom`."""
    source: Any = recipe.source
    is_gray = bool(kinds) and kinds <= {"gray", "deep"}
    if source.channels not in (None, 1):
        return None
    if image.steps.dicom_window:
        return Image.made_by(image.steps.for_gray_dicom()) if is_gray else None
    if source.depth or recipe.feature_names or image.encoding not in ("auto", "raw"):
        return None
    if not (
        is_gray or ("deep" in kinds and "" not in kinds) or (before and before.dtype == "float32")
    ):
        return None
    text = "has DICOM's rescaled values, as float32 (--dicom-window gives 8 bits)."
    yield Guess({}, f"{quoted(name)} {text}")
    return Image.made_by(image.steps.for_gray_dicom())


def choose_depth(
    name: str, image: Image, headers: Collection[Header], before: Feature | None, recipe: Recipe
) -> Generator[Finding, None, Image]:
    """Return the feature at 16 bits if all of its files have them. A dataset keeps its depth."""
    source: Any = recipe.source
    if source.depth or recipe.feature_names or image.encoding in ("jpeg", "original"):
        return image
    is_deep = {it.is_deep for it in headers} == {True}
    if not (before.dtype == "uint16" if isinstance(before, Image) else is_deep):
        return image
    text = f"{quoted(name)} keeps the 16 bits of its files, as uint16 (--depth 8 reduces them)."
    yield Guess({}, text)
    return Image.made_by(image.steps.at_16_bits())
