"""The lines of splits' lists, such as `ImageSets/Main/val.txt`, and the files that they find."""

import posixpath
import re
from collections.abc import Collection, Generator, Iterator, Sequence

from recordmill.reporting.findings import Code, CountedWarning, Finding, Guess
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.annotations.image_names import OfImage, Origin
from recordmill.sources.annotations.texts import MAX_BYTES, read_text
from recordmill.sources.files.join import Joined
from recordmill.sources.files.names import FileIndex, ambiguous, file_name
from recordmill.sources.split_lists import names_in, split_of_list
from recordmill.store.codes import SPLIT_BY_NAME
from recordmill.store.layout import split_order
from recordmill.text import printable

_SEVERAL = "Files in the lists of several splits, which went to the first of train, val and test"


class Listed(OfImage):
    """A line of a split's list."""

    split: str

    def find(self, index: FileIndex) -> list[SourceFile]:
        matches = index.find(file_name(self.name), self.split)
        if len(matches) != 1:  # It may have the folders of another machine.
            matches = super().find(index) or matches
        if matches[1:]:
            raise ambiguous(self.origin.key, self.name, matches, "Write more of its path.")
        return matches


def read_lists(
    files: Sequence[SourceFile],
    source: LabelledFiles,
    named: Sequence[tuple[SourceFile, str]] = (),
    has_masks: bool = False,
) -> Generator[Finding, None, list[Listed]]:
    """Return the lines of some lists, and of those `named` by data.yaml."""
    splits: dict[str, tuple[SourceFile, str]] = {}
    for item, split in named:  # The same list may be given for train and val.
        splits.setdefault(item.path, (item, split_of_list(item.key) or split))
    taken = {split for _, split in splits.values()}
    others = [(it, split) for it, split in _by_name(files, has_masks) if split not in taken]
    lines = []
    for item, split in [*splits.values(), *(it for it in others if it[0].path not in splits)]:
        text = yield from read_text(item, source.text_encoding, MAX_BYTES)
        lines += [Listed(name, Origin(item.key), split) for name in names_in(text)]
    return lines


def listed_splits(joined: Joined) -> Generator[Finding, None, dict[str, str]]:
    """Return the split of each file that a list names, and yield a warning for any other line."""
    splits = {}
    for key, lines in joined.found[Listed].items():
        if key is None:
            for name in {f"{it.name} in {it.origin.key}" for it in lines}:
                yield CountedWarning("Files that are listed, but were not found", name)
        else:
            splits[key], *others = sorted({it.split for it in lines}, key=split_order)
            yield from [CountedWarning(_SEVERAL, printable(key))] if others else []
    return splits


def takes_splits(
    splits: Collection[str], what: str, recipe: Recipe
) -> Generator[Finding, None, bool]:
    """Whether such splits are used, which is said. As with folders, a ratio for any pools all."""
    names = ", ".join(sorted(splits, key=split_order))
    if not set(splits) <= set(recipe.nameable_splits):
        yield Guess({"split_by_name": False}, f"Did not take {names} from {what}.")
        return False
    yield Guess({}, f"Took {names} from {what} (--no-split-by-name mixes them).")
    yield Code(SPLIT_BY_NAME)
    return True


def _by_name(files: Sequence[SourceFile], has_masks: bool) -> Iterator[tuple[SourceFile, str]]:
    task = "segmentation" if has_masks else "main"
    tasks = {item.key: _voc_task(item.key) for item in files}
    wanted = task if task in tasks.values() else "main"
    chosen = [item for item in files if tasks[item.key] in (wanted, None)]
    splits = {item.key: split_of_list(item.key) for item in chosen}
    with_train = {posixpath.dirname(key) for key, split in splits.items() if split == "train"}
    for item in chosen:
        if splits[item.key] or posixpath.dirname(item.key) not in with_train:  # Else `trainval`.
            yield item, splits[item.key] or "train"


def _voc_task(key: str) -> str | None:
    match = re.search(r"(?i)(?:^|/)imagesets/([^/]+)/", key)
    return match[1].lower() if match else None
