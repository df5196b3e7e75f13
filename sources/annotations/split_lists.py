"""Predefined splits from lists of images, such as `ImageSets/Main/val.txt`."""

import posixpath
import re
from collections.abc import Generator, Iterator, Sequence

from recordmill.reporting.findings import Finding
from recordmill.schemas.images import Images
from recordmill.schemas.inputs import SourceFile
from recordmill.sources.annotations import formats, yolo
from recordmill.sources.annotations.image_names import OfImage, Origin
from recordmill.sources.annotations.texts import MAX_BYTES, read_text
from recordmill.sources.split_names import split_word

LIST_FILE = re.compile(
    r"(?i)(?:.*/)?(autosplit_)?(train|trainval|val|valid|validation|test)[-_]?(\d*|list)\.txt"
)
# A line may go on with the path of the image's mask, or with several ids.
_REST = re.compile(r"(?i)(\.(jpe?g|png|bmp|tiff?|webp))[\s,].*|(?<=\S)(\s+\d+){2,9}$")


class Listed(OfImage):
    """A line of a split's list."""

    split: str


def is_list(item: SourceFile) -> bool:
    """Whether a file is a split's list, and not the YOLO rows of an image such as `val.jpg`."""
    if not LIST_FILE.fullmatch(item.key):
        return False
    return not yolo.SIGNATURE.search(formats.start_of(formats.read_start(item)))


def read_lists(
    files: Sequence[SourceFile], named: Sequence[tuple[SourceFile, str]], source: Images
) -> Generator[Finding, None, list[Listed]]:
    """Return the lines of the lists among some files, and of those `named` by data.yaml."""
    splits: dict[str, tuple[SourceFile, str]] = {}
    for item, split in named:  # The same list may be given for train and val.
        own = split_word(posixpath.basename(item.key)) if is_list(item) else None
        splits.setdefault(item.path, (item, own or split))
    taken = {split for _, split in splits.values()}
    others = [(it, split) for it, split in _by_name(files, source) if split not in taken]
    lines = []
    for item, split in [*splits.values(), *(it for it in others if it[0].path not in splits)]:
        text = yield from read_text(item, source.text_encoding, MAX_BYTES)
        names = (_REST.sub(r"\1", line.strip()) for line in text.splitlines() if line.strip())
        lines += [Listed(name, Origin(item.key), split) for name in names]
    return lines


def _by_name(files: Sequence[SourceFile], source: Images) -> Iterator[tuple[SourceFile, str]]:
    task = "segmentation" if source.masks else "main"
    tasks = {item.key: _voc_task(item.key) for item in files}
    wanted = task if task in tasks.values() else "main"
    chosen = [item for item in files if tasks[item.key] in (wanted, None)]
    splits = {item.key: split_word(posixpath.basename(item.key)) for item in chosen}
    with_train = {posixpath.dirname(key) for key, split in splits.items() if split == "train"}
    for item in chosen:
        if splits[item.key] or posixpath.dirname(item.key) not in with_train:  # Else `trainval`.
            yield item, splits[item.key] or "train"


def _voc_task(key: str) -> str | None:
    match = re.search(r"(?i)(?:^|/)imagesets/([^/]+)/", key)
    return match[1].lower() if match else None
