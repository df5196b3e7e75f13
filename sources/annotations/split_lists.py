"""Ready-made splits from lists of images, such as `ImageSets/Main/val.txt`."""

import posixpath
import re
from collections.abc import Iterator, Sequence

import msgspec

from recordmill.errors import BadInputError, DataError
from recordmill.schemas.inputs import Input
from recordmill.sources.annotations import formats, yolo
from recordmill.sources.annotations.model import (
    Origin,
)
from recordmill.sources.annotations.texts import as_text, read_whole
from recordmill.sources.split_names import split_word
from recordmill.text import printable

LIST_FILE = re.compile(
    r"(?i)(?:.*/)?(autosplit_)?(train|trainval|val|valid|validation|test)[-_]?(\d*|list)\.txt"
)


class Listed(msgspec.Struct, frozen=True, gc=False, array_like=True, tag=True):
    """A line of a split's list."""

    origin: Origin
    image: str
    split: str


def is_list(item: Input) -> bool:
    """Whether a file is a split's list, and not the YOLO rows of an image such as `val.jpg`."""
    if not LIST_FILE.fullmatch(item.key):
        return False
    return not yolo.SIGNATURE.search(formats.start_of(formats.read_start(item)))


def read_lists(files: Sequence[Input], for_masks: bool) -> list[Listed]:
    """Return the lines of the lists among some files. A lone list of train says nothing."""
    task = "segmentation" if for_masks else "main"
    tasks = {item.key: _voc_task(item.key) for item in files}
    wanted = task if task in tasks.values() else "main"
    chosen = [item for item in files if tasks[item.key] in (wanted, None)]
    splits = {item.key: split_word(posixpath.basename(item.key)) for item in chosen}
    with_train = {posixpath.dirname(key) for key, split in splits.items() if split == "train"}
    lines = []
    for item in chosen:
        if splits[item.key] or posixpath.dirname(item.key) not in with_train:  # Else `trainval`.
            origin, split = Origin(item.key), splits[item.key] or "train"
            lines += [Listed(origin, name, split) for name in _names_in(item)]
    return lines if any(line.split != "train" for line in lines) else []


def _voc_task(key: str) -> str | None:
    match = re.search(r"(?i)(?:^|/)imagesets/([^/]+)/", key)
    return match[1].lower() if match else None


def _names_in(item: Input) -> Iterator[str]:
    try:
        text = as_text(read_whole(item))
    except BadInputError as error:
        raise DataError(f"{printable(item.path)}: {error}.") from None
    # A line may go on with the path of the image's mask, or with several ids.
    rest = re.compile(r"(?i)(\.(jpe?g|png|bmp|tiff?|webp))[\s,].*|(?<=\S)(\s+\d+){2,9}$")
    return (rest.sub(r"\1", line.strip()) for line in text.splitlines() if line.strip())
