"""Predefined splits from the names of folders and files, such as `Training/` or `test.csv`."""

import itertools
import posixpath
import re
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from typing import NamedTuple

from recordmill.reporting.findings import Code, DatasetWarning, Finding, Guess
from recordmill.schemas.inputs import SourceFile
from recordmill.schemas.settings import SPLIT_NAMES
from recordmill.store.codes import SPLIT_BY_NAME
from recordmill.text import printable, some

_WORDS = {**SPLIT_NAMES, "training": "train", "dev": "val", "eval": "val", "testing": "test"}
_FILLER = "data|dataset|images|imgs|set|split"
_SPLIT_WORD = re.compile(rf"({'|'.join(_WORDS)})({_FILLER})?")
_MEANINGLESS = re.compile(
    rf"{_FILLER}|of|[cpt]sv|tab|txt|dat|(nd)?jsonl?|parquet|pq|xls[xm]?|(tf)?records?|tfr(ec)?|gz|zz"
)
_TOKEN = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_HASH = re.compile(r"-[0-9a-f]{16}\b")  # Hugging Face adds one to each shard's name.
_SUBMISSION = re.compile(r"(?i).*submission[^/]*")
_HELD_OUT = re.compile(
    r"(?i)(?<![a-z])(t10k|test|testing|val|valid|validation|eval)(set)?(?![a-z])"
)


class Naming(NamedTuple):
    """Which names may make splits, besides top-level folders called train, val or test."""

    splits: Collection[str] = ()
    """If the names would make any other split, such as one that has a ratio, they make none."""
    files: bool = False
    """Whether files' names count too, as they do where one file holds many examples."""


class NamedSplit(NamedTuple):
    """A folder or file that is a split, or a part of one."""

    split: str | None
    """None for a competition's sample submission, which is no data."""
    class_folders: str = ""
    """The folders above it that differ between its inputs and others, as in `cat/train/`."""


class _Paths(NamedTuple):
    folders: list[str]
    files: list[str]


class _Name(NamedTuple):
    word: str
    rest: tuple[str, ...]


PLAIN_NAMES = Naming()

ListFolder = Callable[[str], Iterator[SourceFile | Finding | str]]
"""Yields what is in a folder of the source: inputs, findings, and the paths of its folders."""


def may_be_split(file: str) -> bool:
    """Whether a file's name has a place in a layout of splits."""
    return bool(_parse(file) or _SUBMISSION.fullmatch(file))


def split_word(name: str) -> str | None:
    """Return the split that a file's or folder's name mentions, if it mentions just one."""
    return _WORDS[found.word] if (found := _parse(name)) else None


def find_splits(
    folders: list[str], files: list[str], list_folder: ListFolder, naming: Naming
) -> Generator[Finding, None, dict[str, NamedSplit]]:
    """Return the paths that are splits by their names, if every folder of inputs is in one.

    `folders` are those at the top of the source, and `files` the inputs there that `may_be_split`.
    """
    if naming.splits:
        found = _named_paths(folders, list_folder, naming)
        named = {} if found is None else _name_splits([*found.folders, *found.files, *files])
        fits = {each.split for each in named.values()} <= {None, *naming.splits}
        yield Guess({"split_by_name": fits})
        if found and named and fits:
            yield from _state_splits(named)
            inner = {folder: _innermost(folder, list_folder) for folder in found.folders}
            return {inner.get(path, path): each for path, each in named.items()}
    plain = {name: NamedSplit(SPLIT_NAMES[name.lower()]) for name in filter(_is_plain, folders)}
    others = (name for name in folders if name not in plain)
    return plain if plain and not any(_holds_inputs(name, list_folder) for name in others) else {}


def split_and_name(named: Mapping[str, NamedSplit], file: str) -> tuple[str | None, str | None]:
    """Return a file's split, and its path without the split's folder, or None if it is no data."""
    path = file
    while named and path:
        if found := named.get(path):
            name = file[len(path) + 1 :] or posixpath.basename(file)
            return found.split, found.split and posixpath.join(found.class_folders, name)
        path = path.rpartition("/")[0]
    return None, file


def warn_of_pooled(keys: list[str]) -> Iterator[DatasetWarning]:
    """Yield a warning if any of the files that are split by ratio is named as held out."""
    found = [(key, _HELD_OUT.search(key)) for key in sorted(keys)]
    named = [(printable(key), match[1].lower()) for key, match in found if match]
    if not named:
        return
    key, word = named[0]
    flag = f"--split {_WORDS.get(word, 'test')}=PATH"
    if len(named) < len(keys):
        yield DatasetWarning(
            f"{key} was mixed with the other files, and split by ratio. To keep it apart, pass "
            f"{flag}."
        )
    else:
        yield DatasetWarning(
            f"{key} is named like a held-out split, but was split by ratio, so train has most of "
            f"it. To keep it apart, make the training files the SOURCE and pass {flag}."
        )


def _named_paths(folders: list[str], list_folder: ListFolder, naming: Naming) -> _Paths | None:
    """Return what is named like a split, in or below some folders.

    It gives up at the first input that is in no such place, so class folders cost next to nothing.
    """
    found, waiting = _Paths([], []), folders[::-1]
    while waiting:
        if _parse(folder := waiting.pop()):
            found.folders.extend([folder] if _holds_inputs(folder, list_folder) else [])
            continue
        for item in list_folder(folder):
            if isinstance(item, str):
                waiting.append(item)
            elif isinstance(item, SourceFile):
                if not (naming.files and may_be_split(item.name)):
                    return None
                found.files.append(item.name)
    return found


def _name_splits(paths: Collection[str]) -> dict[str, NamedSplit]:
    """Return the split of each path or, if together they are no layout of splits, nothing.

    `seg_train` and `seg_test` differ only in their split. `train_station` and `test_tube` do not.
    """
    names = {path: name for path in paths if (name := _parse(path))}
    words = {name.word for name in names.values()}
    splits = {word: _WORDS[word] for word in words}
    if "eval" in words and list(splits.values()).count("val") > 1:
        splits["eval"] = "test"
    rests, parents = {n.rest for n in names.values()}, set(map(posixpath.dirname, names))
    is_simple = rests == {()} and parents == {""} and not any("." in path for path in names)
    if "train" not in splits.values() or len(rests) > 1:
        return {}
    if len(set(splits.values())) == 1 and not is_simple:
        return {}
    shared = len(posixpath.commonpath(parents))
    named = {
        path: NamedSplit(splits[name.word], posixpath.dirname(path)[shared:].lstrip("/"))
        for path, name in names.items()
    }
    return dict.fromkeys(paths, NamedSplit(None)) | named


def _state_splits(named: Mapping[str, NamedSplit]) -> Iterator[Finding]:
    """Yield a sentence that says which paths became which split, unless each is called that."""
    if all(map(_is_plain, named)):
        return
    paths = {
        split: some(sorted(path for path in named if named[path].split == split), 2)
        for split in ("train", "val", "test", None)
    }
    taken = "; ".join(f"{each} as {split}" for split, each in paths.items() if split and each)
    left = f" Left out {paths[None]}." if paths[None] else ""
    yield Guess({}, f"Took {taken} (--no-split-by-name mixes them).{left}")
    yield Code(SPLIT_BY_NAME)


def _innermost(folder: str, list_folder: ListFolder) -> str:
    """Return `train/train` for `train` if it holds nothing else, as archives often unpack."""
    inside = (item for item in list_folder(folder) if isinstance(item, SourceFile | str))
    match list(itertools.islice(inside, 2)):
        case [str(only)] if _parse(only) == _parse(folder):
            return only
    return folder


def _holds_inputs(folder: str, list_folder: ListFolder) -> bool:
    return any(
        _holds_inputs(item, list_folder) if isinstance(item, str) else isinstance(item, SourceFile)
        for item in list_folder(folder)
    )


def _is_plain(path: str) -> bool:
    return path.lower() in SPLIT_NAMES


def _parse(path: str) -> _Name | None:
    """Return the one split that the last name in a path mentions, and its other words."""
    tokens = [each.lower() for each in _TOKEN.findall(_HASH.sub("", posixpath.basename(path)))]
    words = [match[1] for each in tokens if (match := _SPLIT_WORD.fullmatch(each))]
    rest = (t for t in tokens if not (_SPLIT_WORD.fullmatch(t) or _MEANINGLESS.fullmatch(t)))
    return _Name(words[0], tuple(rest)) if len(words) == 1 else None
