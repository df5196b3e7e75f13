"""From SOURCE to the files in it: their predefined splits, and what to ignore."""

import contextlib
import contextvars
import functools
import itertools
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from recordmill.errors import DataError, RunError, UsageError
from recordmill.reporting.findings import IGNORED, CountedWarning, Finding, Question
from recordmill.reporting.rejects import Reject
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.globs import Accept, Selection
from recordmill.sources.split_names import (
    PLAIN_NAMES,
    NamedSplit,
    Naming,
    find_splits,
    may_be_split,
    split_and_name,
)
from recordmill.storage.base import UNREADABLE, Entry
from recordmill.storage.files import absolute, concurrently, one_after_another, storage_for
from recordmill.store.layout import MANIFEST, RECIPE, SCHEMA
from recordmill.store.versions import newest_version
from recordmill.text import printable

_SYSTEM_NAMES = frozenset(
    {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"}
    | {"lost+found", "thumbs.db", "ehthumbs.db", "desktop.ini"}
)
PAGE = 4096
"""How many entries of a folder are handled at once."""
_JUDGED_AT_ONCE = 32
_PEEKED = 1000
_MOST_REMEMBERED = 64
_LISTED = contextvars.ContextVar[dict[str, list[Entry]]]("listed")
T = TypeVar("T")
_IN_OUTPUT = "Inputs that were not read, because they are in OUTPUT"
_DATASETS = "Datasets that Recordmill built, which are inside SOURCE and were not read"


class Branch(NamedTuple):
    """A part of a selection that can be listed on its own."""

    selection: Selection
    excluded: tuple[Selection, ...]
    key_prefix: str = ""
    split: str | None = None
    top: str = ""
    """One folder at the top of the selection or, if empty, the files there."""
    named: Mapping[str, NamedSplit] = {}
    """The folders or files in it that are splits by their names."""


def find_branches(
    source: str,
    splits: Mapping[str, str],
    output: str | None,
    accept: Accept,
    naming: Naming = PLAIN_NAMES,
) -> Iterator[Branch | Finding]:
    """Divide the source and the predefined splits by their top-level folders."""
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
        folders, files = [], []
        for name, kind, *_ in itertools.chain.from_iterable(_children(root, "")):
            if kind == "folder":
                folders.append(name)
            elif naming.files and may_be_split(name) and accept(f"{selection.folder}/{name}"):
                files.append(name)
        branches = [root._replace(top=name) for name in ("", *folders)]
        if split and not _hold_inputs(branches, accept):
            raise DataError(f"--split {split}: found no inputs in {printable(splits[split])}.")
        list_folder = functools.partial(_list_folder, root, accept=accept)
        found = find_splits(selection.folder, folders, files, list_folder, naming)
        named = {} if split else (yield from found)
        by_top: dict[str, dict[str, NamedSplit]] = {branch.top: {} for branch in branches}
        for path, each in named.items():
            by_top.get(path.partition("/")[0], by_top[""])[path] = each
        yield from (branch._replace(named=by_top[branch.top]) for branch in branches)
        taken += (selection,)


@contextlib.contextmanager
def listing_once() -> Iterator[None]:
    """Remember the first page of each listing in this block, in which several guesses look."""
    token = _LISTED.set({})
    try:
        yield
    finally:
        _LISTED.reset(token)


def list_branch(branch: Branch, accept: Accept) -> Iterator[SourceFile | Finding]:
    """Yield a branch's inputs, and a finding for everything else in it."""
    return walk(branch, functools.partial(_list_folder, accept=accept))


def walk(branch: Branch, read: Callable[[Branch, str], Iterator[T | str]]) -> Iterator[T]:
    """Yield what `read` makes of each folder in a branch. Its strings are further folders."""
    level = [branch.top]
    while level:
        folders, level = (read(branch, each) for each in level), []
        for found in one_after_another(folders, branch.selection.folder):
            if not isinstance(found, str):
                yield found
            elif branch.top:
                level.append(found)


def open_folder(branch: Branch, parent: str) -> Iterator[list[Entry]] | None:
    """Return the selected entries of a folder by the page, or None if it is a dataset's version."""
    pages = _children(branch, parent)
    first = next(pages, [])
    if parent and _is_version(f"{branch.selection.folder}/{parent}", [e.name for e in first]):
        return None
    return itertools.chain([first], pages)


def list_all(
    source: str,
    splits: Mapping[str, str],
    output: str | None,
    accept: Accept,
    naming: Naming = PLAIN_NAMES,
) -> Iterator[SourceFile | Finding]:
    """Yield all that `find_branches` and `list_branch` do, one branch after another."""
    found = find_branches(source, splits, output, accept, naming)
    parts = (list_branch(it, accept) if isinstance(it, Branch) else iter([it]) for it in found)
    return one_after_another(parts, source)


def list_source(source: str, accept: Accept) -> Iterator[SourceFile]:
    """Yield a source's inputs, one after another."""
    return (item for item in list_all(source, {}, None, accept) if isinstance(item, SourceFile))


def file_at(path: str, key: str) -> SourceFile | None:
    """Return one file without a listing, if it is there."""
    entry = storage_for(path).stat(path)
    is_file = entry and entry.kind == "file"
    return SourceFile(key, path, key, entry.size, entry.revision) if entry and is_file else None


def confirm_unchanged(item: SourceFile) -> None:
    """Raise if a file has changed since it was listed. Its parts may then be of two states."""
    entry = storage_for(item.path).stat(item.path)
    # Another machine may have listed it, and seen another inode.
    same = entry and (
        entry.revision == item.revision or entry.shared_revision == item.shared_revision
    )
    if not (entry and same and entry.size == item.size):
        raise RunError(f"{printable(item.key)} changed while it was being read. Run it again.")


def is_hidden(name: str) -> bool:
    """Whether a file or folder is hidden, or a system's own."""
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def _list_folder(
    branch: Branch, parent: str, accept: Accept
) -> Iterator[SourceFile | Finding | str]:
    """Yield the inputs and findings of one folder, and the relative paths of its folders."""
    root, inside, key_prefix = branch.selection.folder, parent and f"{parent}/", branch.key_prefix
    if (pages := open_folder(branch, parent)) is None:
        where = printable(key_prefix + parent)
        yield from (CountedWarning(topic, where) for topic in (IGNORED, _DATASETS))
        return

    def judge(entry: Entry) -> SourceFile | Finding | str | None:
        own_name, kind, size, _, revision, shared_revision = entry
        relative = inside + own_name
        key, path = key_prefix + relative, f"{root}/{relative}"
        if kind == "folder":
            return relative
        if kind == "broken link" and not (branch.selection.match(relative) and accept(path)):
            raise DataError(
                f"{printable(path)} is a link to something that is not there, and may be a folder "
                "of inputs. Mount its disk, or remove the link."
            )
        split, name = split_and_name(branch.named, relative) if branch.named else (None, relative)
        accepted = kind != "special" and name is not None and accept(path)
        if not accepted or name is None:
            return None if accepted is None else CountedWarning(IGNORED, printable(key))
        if not (key.isascii() or _is_unicode(key)):
            return Reject(printable(key), "its name is not valid UTF-8; rename it")
        split = split or branch.split
        return SourceFile(key, path, name, size, revision, split, shared_revision=shared_revision)

    # `accept` may read a file's first bytes. Most often it does not, and a thread would cost more.
    step = _JUDGED_AT_ONCE
    batches = (page[at : at + step] for page in pages for at in range(0, len(page), step))
    for judged in concurrently(lambda batch: list(map(judge, batch)), batches, root):
        yield from (each for each in judged if each is not None)


def _children(branch: Branch, parent: str) -> Iterator[list[Entry]]:
    """Yield the selected entries of one folder, by the page. What is hidden is `special`."""
    selection, inside = branch.selection, parent and f"{parent}/"
    folder = posixpath.join(selection.folder, parent)
    storage = storage_for(folder)
    resolved = storage.resolve(folder)
    # Most folders have no file that is in question, which spares each a look.
    takes_files = selection.match(parent) if parent else not selection.pattern
    takes_files = takes_files and not any(
        Selection(other.folder).holds(resolved) or posixpath.dirname(other.folder) == resolved
        for other in branch.excluded
    )

    def is_selected(entry: Entry) -> bool:
        selected = selection.match(inside + entry.name)
        if not selected and (selected is False or entry.kind in ("file", "special")):
            return False
        if not entry.name:
            raise DataError(
                f"Rename the objects under {printable(folder)}//: the `//` makes a folder without "
                "a name, which cannot be read."
            )
        path = f"{resolved}/{entry.name}"
        path = storage.resolve(path) if entry.kind == "folder" else path
        return not any(other.holds(path) for other in branch.excluded)

    try:
        entries = _entries(folder)
        while page := list(itertools.islice(entries, PAGE)):
            yield [
                Entry(entry.name, "special") if is_hidden(entry.name) else entry
                for entry in page
                if (takes_files and entry.kind == "file" and entry.name) or is_selected(entry)
            ]
    except UNREADABLE as error:
        raise DataError(f"Cannot list {printable(folder)}: {error.strerror}.") from None


def _entries(folder: str) -> Iterator[Entry]:
    listed, storage = _LISTED.get(None), storage_for(folder)
    if listed is None or (folder not in listed and len(listed) >= _MOST_REMEMBERED):
        yield from storage.list(folder)
        return
    rest: Iterator[Entry] = iter(())
    if folder not in listed:
        listed[folder] = list(itertools.islice(rest := storage.list(folder), PAGE))
    elif len(listed[folder]) == PAGE:
        rest = _other_entries(folder, listed[folder])
    yield from itertools.chain(listed[folder], rest)


def _other_entries(folder: str, known: list[Entry]) -> Iterator[Entry]:
    seen = {entry[:2] for entry in known}
    yield from (entry for entry in storage_for(folder).list(folder) if entry[:2] not in seen)


def _is_version(folder: str, first_names: list[str]) -> bool:
    """Whether a folder is a version of a dataset. Its first names spare most folders a request."""
    if len(first_names) < _PEEKED and RECIPE not in first_names:
        return False
    recipe, *others = (
        storage_for(folder).stat(f"{folder}/{n}") for n in (RECIPE, MANIFEST, SCHEMA)
    )
    return bool(recipe and any(others))


def _hidden_by_output(output: Selection, accept: Accept) -> Iterator[Finding]:
    if newest_version(output.folder):
        for item in list_branch(Branch(output, ()), accept):
            if isinstance(item, SourceFile):  # Such as a contact sheet.
                yield CountedWarning(_IN_OUTPUT, item.key)
    elif first := next(list_source(output.folder, accept), None):
        yield Question(
            f"OUTPUT is in SOURCE and holds inputs, such as {printable(first.key)}, which would "
            "not be read. Choose another OUTPUT, or move them out of it."
        )


def _hold_inputs(branches: Iterable[Branch], accept: Accept) -> bool:
    return any(
        isinstance(item, SourceFile) for each in branches for item in list_branch(each, accept)
    )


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


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
