"""From SOURCE to the files in it: globs, ready-made splits, and what to ignore."""

import fnmatch
import functools
import glob
import itertools
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from recordmill.errors import DataError, RunError, UsageError
from recordmill.formats.files import absolute, concurrently, one_after_another, storage_for
from recordmill.formats.storage import UNREADABLE, Entry
from recordmill.schemas.recipe import SPLIT_NAMES
from recordmill.store.inputs import Input
from recordmill.store.notes import IGNORED, Caution, Note, Reject, Sighting
from recordmill.text import printable

_SYSTEM_NAMES = frozenset(
    {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"}
    | {"lost+found", "thumbs.db", "ehthumbs.db", "desktop.ini"}
)
_HELD_OUT = re.compile(r"(?i)(?<![a-z])(test|val|valid|validation|eval)(set)?(?![a-z])")
_JUDGED_AT_ONCE = 32

Accept = Callable[[str], bool]
"""Tells from a file's path whether it is an input."""


class Selection(NamedTuple):
    """The files under `folder` that `pattern` matches, or that are in a folder that it matches."""

    folder: str
    pattern: tuple[str, ...] = ()

    @classmethod
    def parse(cls, source: str) -> "Selection":
        """Read a file, a folder or a glob. Whatever part of it exists is taken literally."""
        folder = absolute(source)
        storage = storage_for(folder)
        pattern: list[str] = []
        while (entry := storage.stat(folder)) is None:
            folder, name = posixpath.split(folder)
            pattern.insert(0, name)
        if pattern and (entry.kind != "folder" or not glob.has_magic(pattern[0])):
            raise DataError(f"{printable(posixpath.join(folder, pattern[0]))} does not exist.")
        if entry.kind != "folder":
            folder, name = posixpath.split(folder)
            pattern = [glob.escape(name)]
        return cls(storage.resolve(folder), tuple(pattern))

    def match(self, relative: str) -> bool | None:
        """Whether a path under the folder is selected, or None if only what is below may be."""
        return _match(self.pattern, relative.split("/")) if self.pattern else True

    def holds(self, path: str) -> bool:
        """Whether a resolved path is selected."""
        if path == self.folder:
            return not self.pattern
        inside = self.folder.rstrip("/") + "/"
        return path.startswith(inside) and bool(self.match(path[len(inside) :]))


class Branch(NamedTuple):
    """A part of a selection that can be listed on its own."""

    selection: Selection
    excluded: tuple[Selection, ...]
    key_prefix: str = ""
    split: str | None = None
    top: str = ""
    """One folder at the top of the selection or, if empty, the files there."""
    top_is_split: bool = False


def find_branches(
    source: str, splits: Mapping[str, str], output: str | None, accept: Accept
) -> Iterator[Branch | Note]:
    """Divide the source and the ready-made splits by their top-level folders."""
    main = Selection.parse(source)
    selections: dict[str | None, Selection] = {n: Selection.parse(p) for n, p in splits.items()}
    selections[None] = main
    out = Selection(storage_for(output).resolve(absolute(output))) if output else None
    if out and main.holds(out.folder) and storage_for(out.folder).stat(out.folder):
        yield from _hidden_by_output(out, accept)
    taken: tuple[Selection, ...] = ()
    # A file that two paths hold belongs to the narrower one.
    for split, selection in sorted(
        selections.items(), key=lambda item: (-len(item[1].folder), not item[1].pattern)
    ):
        if out and out.folder == selection.folder:
            raise UsageError("OUTPUT is the folder that the inputs are in. Choose another folder.")
        excluded = (*taken, out) if out and not out.holds(selection.folder) else taken
        root = Branch(selection, excluded, _key_prefix(split, selection, main), split)
        folders = [entry.name for entry, _ in _children(root, "") if entry.kind == "folder"]
        branches = [root._replace(top=name) for name in folders]
        if split and not _hold_inputs([root, *branches], accept):
            raise DataError(f"--split {split}: found no inputs in {printable(splits[split])}.")
        yield root
        yield from branches if split else _with_split_folders(branches, accept)
        taken += (selection,)


def list_branch(branch: Branch, accept: Accept) -> Iterator[Input | Note]:
    """Yield a branch's inputs, and a note for everything else in it."""
    level = [branch.top]
    while level:
        folders, level = (_list_folder(branch, each, accept) for each in level), []
        for found in one_after_another(folders, branch.selection.folder):
            if not isinstance(found, str):
                yield found
            elif branch.top:
                level.append(found)


def list_all(
    source: str, splits: Mapping[str, str], output: str | None, accept: Accept
) -> Iterator[Input | Note]:
    """Yield all that `find_branches` and `list_branch` do, one branch after another."""
    found = find_branches(source, splits, output, accept)
    parts = (list_branch(it, accept) if isinstance(it, Branch) else iter([it]) for it in found)
    return one_after_another(parts, source)


def list_source(source: str, accept: Accept) -> Iterator[Input]:
    """Yield a source's inputs, one after another."""
    return (item for item in list_all(source, {}, None, accept) if isinstance(item, Input))


def confirm_unchanged(item: Input) -> None:
    """Raise if a file has changed since it was listed. Its parts may then be of two states."""
    entry = storage_for(item.path).stat(item.path)
    if entry is None or (entry.size, entry.revision) != (item.size, item.revision):
        raise RunError(f"{printable(item.key)} changed while it was being read. Run it again.")


def is_hidden(name: str) -> bool:
    """Whether a file or folder is hidden, or a system's own."""
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def named_or(usual: re.Pattern[str], sources: Iterable[str]) -> Accept:
    """Accept the files with a usual name, and any that one of `sources` names."""
    names = ((posixpath.basename(each), storage_for(each).stat(each)) for each in sources)
    last = (glob.escape(name) if exists else name for name, exists in names)
    return functools.partial(_is_named, usual, [name for name in last if name.strip("*.")])


def _is_named(usual: re.Pattern[str], patterns: list[str], path: str) -> bool:
    name = path.rpartition("/")[2]
    return bool(usual.fullmatch(name)) or any(fnmatch.fnmatchcase(name, p) for p in patterns)


def remark_on_pooled(keys: list[str]) -> Iterator[Caution]:
    """Yield a warning if some of the files that are split by ratio are named as held out."""
    found = [(key, _HELD_OUT.search(key)) for key in sorted(keys)]
    named = [(key, match[1].lower()) for key, match in found if match]
    if 0 < len(named) < len(keys):
        key, word = named[0]
        yield Caution(
            f"{printable(key)} was pooled with the other files, and split by ratio. To keep it "
            f"apart, pass --split {SPLIT_NAMES.get(word, 'val')}=PATH."
        )


def _list_folder(branch: Branch, parent: str, accept: Accept) -> Iterator[Input | Note | str]:
    """Yield the inputs and notes of one folder, and the relative paths of its folders."""
    root, children = branch.selection.folder, _children(branch, parent)

    def judge(entry: Entry, relative: str) -> Input | Note | str:
        key, path = branch.key_prefix + relative, f"{root}/{relative}"
        if entry.kind == "folder":
            return relative
        if entry.kind == "special" or not accept(path):
            return Sighting(IGNORED, printable(key))
        if not _is_unicode(key):
            return Reject(printable(key), "its name is not valid UTF-8; rename it")
        name = relative.partition("/")[2] if branch.top_is_split else relative
        return Input(key, path, name, entry.size, entry.revision, branch.split)

    # `accept` may read a file's first bytes. Most often it does not, and a thread would cost more.
    batches = iter(lambda: list(itertools.islice(children, _JUDGED_AT_ONCE)), [])
    for judged in concurrently(lambda batch: [judge(*each) for each in batch], batches, root):
        yield from judged


def _children(branch: Branch, parent: str) -> Iterator[tuple[Entry, str]]:
    """Yield the selected entries of one folder with their relative paths. Hidden is `special`."""
    folder = posixpath.join(branch.selection.folder, parent)
    storage = storage_for(folder)
    resolved = storage.resolve(folder)
    try:
        for entry in storage.list(folder):
            relative = f"{parent}/{entry.name}" if parent else entry.name
            selected = branch.selection.match(relative)
            if not selected and (selected is False or entry.kind != "folder"):
                continue
            if not entry.name:
                raise DataError(
                    f"Rename the objects under {printable(folder)}//: `//` is no folder."
                )
            path = f"{resolved}/{entry.name}"
            path = storage.resolve(path) if entry.kind == "folder" else path
            if not any(other.holds(path) for other in branch.excluded):
                yield Entry(entry.name, "special") if is_hidden(entry.name) else entry, relative
    except UNREADABLE as error:
        raise DataError(f"Cannot list {printable(folder)}: {error.strerror}.") from None


def _with_split_folders(branches: list[Branch], accept: Accept) -> list[Branch]:
    """Make the branches splits, if all that hold any input are named as splits are."""
    named = [branch for branch in branches if branch.top.lower() in SPLIT_NAMES]
    others = [branch for branch in branches if branch.top.lower() not in SPLIT_NAMES]
    if not named or _hold_inputs(others, accept):
        return branches
    return others + [b._replace(split=SPLIT_NAMES[b.top.lower()], top_is_split=True) for b in named]


def _hidden_by_output(output: Selection, accept: Accept) -> Iterator[Note]:
    for item in list_branch(Branch(output, ()), accept):
        if isinstance(item, Input):
            yield Sighting("Inputs that were not read, because they are in OUTPUT", item.key)


def _hold_inputs(branches: list[Branch], accept: Accept) -> bool:
    return any(isinstance(item, Input) for each in branches for item in list_branch(each, accept))


def _key_prefix(split: str | None, selection: Selection, main: Selection) -> str:
    inside = f"{selection.folder}/"[len(main.folder.rstrip("/")) + 1 :]
    # An unpacked archive is under a hidden folder, whose name differs in each run.
    if Selection(main.folder).holds(selection.folder) and "/." not in f"/{inside}":
        return inside
    if storage_for(main.folder).stat(f"{main.folder}/{split}"):
        raise UsageError(
            f"--split {split}=... clashes with {printable(main.folder)}/{split}, whose files "
            "would have the same keys. Give the split another name."
        )
    return f"{split}/"


def _match(pattern: tuple[str, ...], names: list[str]) -> bool | None:
    if not pattern:
        return True
    if not names:
        return None
    if pattern[0] == "**":
        return _match(pattern[1:], names) or _match(pattern, names[1:])
    return fnmatch.fnmatchcase(names[0], pattern[0]) and _match(pattern[1:], names[1:])


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
