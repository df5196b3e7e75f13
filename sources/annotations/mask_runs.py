"""Masks as Kaggle's tables have them: `ImageId,ClassId,EncodedPixels`, a row for each class."""

import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence

import msgspec

from recordmill.errors import BadInputError, DataError
from recordmill.features.class_ids import sort_classes
from recordmill.formats.checksums import digest
from recordmill.formats.images.outlines import Runs
from recordmill.formats.images.signatures import suffix
from recordmill.reporting.findings import Finding, Guess
from recordmill.schemas.annotation_features import ClassMask
from recordmill.schemas.images import Images
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.annotations import formats, paths
from recordmill.sources.annotations.image_names import Origin
from recordmill.sources.annotations.mask_survey import MaskFile, Survey
from recordmill.sources.annotations.mask_table import MaskClass
from recordmill.sources.annotations.texts import MAX_BYTES, class_name, read_text
from recordmill.sources.delimited import guess_delimiter, parse_rows
from recordmill.sources.files.column_names import find_named, plain_name
from recordmill.sources.tables.words import MISSING
from recordmill.storage.files import read_file
from recordmill.text import printable, some

NAME = "EncodedPixels"

_HEADER = re.compile(r"(?i)\b(encoded[_ ]?pixels|rle[_ ]?mask)\b")
_IMAGE_AND_CLASS = "image(id)?(class(id)?|label)"
_IMAGE = _IMAGE_AND_CLASS, "(image|img|file)(id|name)?", "id"
_CLASS = ("(class|label|category)(id|name)?",)
_ID = re.compile(r"[1-9][0-9]{0,3}")

_Row = tuple[str, str, str]
"""The image, the class and the runs."""


def is_table(key: str, path: str) -> bool:
    """Whether a file is such a table. A sample submission is one too, but its runs are made up."""
    if suffix(key) not in ("csv", "tsv") or "submission" in key.rpartition("/")[2].lower():
        return False
    return bool(_HEADER.search(formats.start_of(read_file(path, 0, 2**10))))


def read_tables(
    files: Sequence[SourceFile], classes: list[MaskClass], before: ClassMask | None, source: Images
) -> Generator[Finding, None, tuple[list[MaskFile], list[MaskClass]]]:
    """Return the masks of any such tables among some files, and the list of their classes."""
    tables: dict[Origin, list[_Row]] = {}
    for item in (it for it in files if is_table(it.key, it.path)):
        text = yield from read_text(item, source.text_encoding, MAX_BYTES)
        tables[Origin(item.key, split=paths.split_of(item.key))] = list(_rows(item, text))
        yield Guess({}, f"Took the runs in {printable(item.key)} as going down the columns from 1.")
    names = {name for rows in tables.values() for _, name, _ in rows if name}
    if all(map(_ID.fullmatch, names)):
        ids = {name: int(name) for name in names}
    else:
        if not classes:
            earlier = before.classes if before else ["background"]
            classes = list(map(MaskClass, dict.fromkeys([*earlier, *sort_classes(names)])))
        ids = {it.name: n if it.value is None else it.value for n, it in enumerate(classes)}
        if unknown := sorted(name for name in names if not ids.get(name)):
            raise DataError(
                f"The list of classes must have the background first, and then {some(unknown)}."
            )
    masks: list[MaskFile] = []
    for origin, rows in tables.items():
        by_image = defaultdict[str, list[tuple[int, str]]](list)
        for image, name, runs in rows:
            by_image[image] += [(ids[name], runs)] if runs else []
        masks += (_mask(origin, image, runs) for image, runs in by_image.items())
    return masks, classes


def blank(image: str) -> MaskFile:
    """Return a mask that is all background."""
    return _mask(Origin(image), image, [])


def _mask(origin: Origin, image: str, runs: Runs) -> MaskFile:
    values = sorted({0, *(id_ for id_, _ in runs)})
    survey = Survey(image, 0, 0, digest(msgspec.msgpack.encode(runs)), values=values)
    return MaskFile(image, origin, "", survey, runs=runs)


def _rows(item: SourceFile, text: str) -> Iterator[_Row]:
    # The runs are separated by spaces, which a sample of whole rows would take for the delimiter.
    sample = re.sub(r"(?<=\d)( \d+)+", "", text[: formats.HEAD_BYTES])
    rows = parse_rows(text, guess_delimiter(sample, '"', item.key) or ",", '"')
    header = next((it.cells for it in rows if any(map(_HEADER.fullmatch, it.cells))), [])
    image_at, runs_at = find_named(header, _IMAGE), find_named(header, ("encodedpixels|rlemask",))
    if image_at is None or runs_at is None:
        raise DataError(
            f"{printable(item.path)}: found the columns {some(header)}, expected ImageId, "
            "EncodedPixels and any ClassId."
        )
    class_at = find_named(header, _CLASS)
    is_joined = re.fullmatch(_IMAGE_AND_CLASS, plain_name(header[image_at]))
    for row in (it for it in rows if it.cells != header):
        line, cells = row.line, row.cells
        cells += [""] * (len(header) - len(cells))
        image, name = cells[image_at], "1" if class_at is None else cells[class_at]
        if is_joined:
            image, _, name = image.rpartition("_")
        runs = "" if cells[runs_at] in (*MISSING, "-1") else cells[runs_at]
        try:
            # pandas writes 1.0 in a column that has gaps.
            yield image, class_name(re.sub(r"^(\d+)\.0+$", r"\1", name)) if runs else "", runs
        except BadInputError as error:
            raise DataError(f"{printable(item.path)}, line {line}: {error}.") from None
