"""Predefined splits from the names of folders and files, such as `Training/` or `test.csv`."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from typing import NamedTuple

from recordmill.reporting.findings import Code, DatasetWarning, Finding, Guess, Question
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.settings import SPLIT_NAMES
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.folder_names import may_be_class
from recordmill.storage.files import concurrently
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
_QUALIFIER = re.compile(
    "public|private|final|hidden|official|full|new|old|extra|hard|easy|stage|stg|phase|batch"
    "|features|labels|(un)?labell?ed|np[yz]|[abvxy]"
)
_EXTRA = re.compile(r"(?i)(extra|additional)(?![a-z])")
_NUMBERED = re.compile(r"(?i)(batch[-_ ]?\d+)/")
_MANY_FILES, _MANY_FOLDERS, _AT_ONCE = 100, 256, 32


class Naming(NamedTuple):
    """Which names may make splits, besides top-level folders called train, val or test."""

    splits: Collection[str] = ()
    """If the names would make any other split, such as one that has a ratio, they make none."""
    files: bool = False
    """Whether files' names count too, as they do where one file holds many examples."""
    folder_labels: bool = False
    """Whether a folder may be a class."""
    classes: Collection[str] = ()
    """Those of the previous version."""


class NamedSplit(NamedTuple):
    """A folder or file that is a split or a part of one, or else a batch beside those."""

    split: str | None
    class_folders: str = ""
    """The folders above it that differ between its inputs and others, as in `cat/train/`."""
    is_data: bool = True
    """False for a competition's sample submission."""


class _Tree(NamedTuple):
    """Where a source's inputs are."""

    named: dict[str, list[str]]
    """Each folder or file whose name mentions a split, with the names of the folders in it."""
    others: list[str]
    """The other folders that have inputs."""
    submissions: list[str]
    wrapped: dict[str, str]
    """`train/train` for a `train` that holds nothing else, as archives often unpack."""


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
    root: str, folders: list[str], files: list[str], list_folder: ListFolder, naming: Naming
) -> Generator[Finding, None, dict[str, NamedSplit]]:
    """Return the paths that are splits by their names, and the batches beside them.

    `folders` are those at the top of the source, and `files` the inputs there that `may_be_split`.
    """
    if naming.splits:
        tree = _find_inputs(root, folders, files, list_folder, naming)
        splits = ({} if tree.others else _name_splits(tree.named)) or _among_others(tree, naming)
        fits = set(splits.values()) <= set(naming.splits)
        yield Guess({"split_by_name": fits})
        if splits and fits:
            yield from _state_splits(splits, tree)
            named = _with_classes(splits, tree, naming)
            return {tree.wrapped.get(path, path): each for path, each in named.items()}
        batches = {it[1] for it in map(_NUMBERED.match, tree.others) if it} - {*naming.classes}
        if batches:  # The classes are inside them, as they are once a batch has splits.
            return dict.fromkeys(batches, NamedSplit(None))
    plain = {name: NamedSplit(SPLIT_NAMES[name.lower()]) for name in filter(_is_plain, folders)}
    others = (name for name in folders if name not in plain)
    return plain if plain and not any(_holds_inputs(name, list_folder) for name in others) else {}


def split_and_name(named: Mapping[str, NamedSplit], file: str) -> tuple[str | None, str | None]:
    """Return a file's split, and its path without the split's folder, or None if it is no data."""
    path = file
    while named and path:
        if found := named.get(path):
            name = file[len(path) + 1 :] or posixpath.basename(file)
            return found.split, posixpath.join(found.class_folders, name) if found.is_data else None
        path = path.rpartition("/")[0]
    return None, file


def is_held_out(name: str) -> bool:
    """Whether a name says no more than `test_public` does, which `test_tube` does."""
    found = _parse(name)
    # A `dev` may be a device.
    is_word = found and _WORDS[found.word] != "train" and found.word != "dev"
    return bool(found and is_word and all(map(_QUALIFIER.fullmatch, found.rest)))


def check_pooled(splits: Mapping[str, str | None], recipe: Recipe) -> Iterator[Finding]:
    """Ask about any path that is named as held out, but that would be split by ratio.

    `splits` has the predefined split of each file, or of each folder with a final slash.
    """
    paths = sorted(path for path, split in splits.items() if split in (None, "train"))
    steps = {path: path.replace("t10k", "test").split("/") for path in paths}
    names = {step: _parse(step) for each in steps.values() for step in each}
    trains = [it for it in names.values() if it and _WORDS[it.word] == "train"]
    words = {word for step, it in names.items() if not it for word in _tokens(step)}
    found: dict[str, tuple[bool, str]] = {}
    for path in (path for path in paths if not (splits[path] or recipe.split_column)):
        for step in steps[path]:
            if (name := names[step]) and (split := _WORDS[name.word]) != "train":
                is_file = step == steps[path][-1]
                is_sure = is_held_out(step) or bool(name.rest and words >= set(name.rest))
                is_sure |= any(is_file or set(it.rest) <= set(name.rest) for it in trains)
                if is_sure or (is_file and name.word != "dev"):
                    found[path] = max(found.get(path, (False, "")), (is_sure, split))
    if not found:
        return
    sure = [path for path in found if found[path][0]]
    asked = [it for it in sure if found[it][1] in recipe.nameable_splits and not recipe.allow_leaks]
    first = (asked or sure or list(found))[0]
    shown, flag = printable(first), f"--split {found[first][1]}=PATH"
    if len(sure or found) == len(paths):  # There is nothing else to train on.
        yield DatasetWarning(
            f"{shown} is named like a held-out split, but was split by ratio, so train has most of "
            f"it. To keep it apart, make the training files the SOURCE and pass {flag}."
        )
    elif asked:
        yield Question(
            f"{shown} is named like a held-out split, but the names make no layout of splits, so "
            f"most of it would be in train. To keep it apart, pass {flag}. To mix it with the "
            "other files, pass --no-split-by-name."
        )
    else:
        yield DatasetWarning(
            f"{shown} was mixed with the other files, and split by ratio. To keep it apart, pass "
            f"{flag}."
        )


def _find_inputs(
    root: str, folders: list[str], files: list[str], list_folder: ListFolder, naming: Naming
) -> _Tree:
    """Look at the start of each folder, down to those that are named like a split."""

    def peek(folder: str) -> tuple[list[str], list[str]]:
        inner, own = [], []
        for item in list_folder(folder):
            if isinstance(item, str):
                inner.append(item)
            elif isinstance(item, SourceFile):
                own.append(item.name)
                if len(own) == _MANY_FILES and not naming.files:
                    return [], own
        return sorted(inner), own

    tree, waiting = _Tree({}, [], [], {}), sorted(folders)
    while waiting:
        batch, waiting = waiting[:_AT_ONCE], waiting[_AT_ONCE:]
        if len(tree.others) > _MANY_FOLDERS:  # A look into each of many classes would be slow.
            batch = [it for it in batch if _parse(it) or _is_batch(posixpath.basename(it))]
        for folder, (inner, own) in zip(batch, concurrently(peek, batch, root), strict=True):
            if not _parse(folder):
                named = list(filter(may_be_split, own)) if naming.files else []
                tree.others.extend([folder] if len(named) < len(own) else [])
                files, waiting = files + named, waiting + inner
            elif own or any(_holds_inputs(it, list_folder) for it in inner):
                if not own and len(inner) == 1 and _parse(inner[0]) == _parse(folder):
                    tree.wrapped[folder], inner = inner[0], peek(inner[0])[0]
                tree.named[folder] = list(map(posixpath.basename, inner))
    tree.named.update({file: [] for file in files if _parse(file)})
    return tree._replace(submissions=[file for file in files if not _parse(file)])


def _name_splits(paths: Collection[str]) -> dict[str, str]:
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
    return {path: splits[name.word] for path, name in names.items()}


def _among_others(tree: _Tree, naming: Naming) -> dict[str, str]:
    """Return the paths that are splits, although some inputs are in none of them."""
    classes = Counter([*_known_classes(tree, naming)])
    classes.update(name for inner in tree.named.values() for name in inner)
    splits, siblings = dict[str, str](), defaultdict(list)
    for path, inner in tree.named.items():
        if name := _parse(path):
            siblings[posixpath.dirname(path), name.rest].append(path)
            if not name.rest and any(classes[it] > 1 for it in inner):  # It has the same classes.
                splits[path] = _WORDS[name.word]
    beside = {parent for parent, name in map(posixpath.split, tree.others) if not _is_batch(name)}
    for (parent, _), paths in siblings.items():
        found = _name_splits(paths)
        # Beside `car/` and `plane/`, a `train/` without class folders is a class itself.
        is_flat = not any(tree.named[path] for path in found if found[path] == "train")
        if len(set(found.values())) > 1 and not (
            naming.folder_labels and is_flat and parent in beside
        ):
            splits |= found
    return splits


def _with_classes(splits: Mapping[str, str], tree: _Tree, naming: Naming) -> dict[str, NamedSplit]:
    """Return the splits and the batches beside them, below which a path starts at its class."""
    others = [*tree.others, *(it for it in tree.named if it not in splits)]
    shared = posixpath.commonpath(list(map(posixpath.dirname, [*splits, *others])))
    parents = {it: posixpath.dirname(it)[len(shared) :].lstrip("/") for it in splits}
    tops = {parent.partition("/")[0] for parent in parents.values()}
    classes = {name for path in splits for name in tree.named[path]}
    # The class is above the split in `cat/train/`, and below it in `batch2/train/cat/`.
    is_above = not ((classes or others) and any(map(_is_batch, tops)))
    if classes and ("" in tops or len(tops) == 1 or classes & _known_classes(tree, naming)):
        is_above = False
    classes = {*(tops if is_above else classes), *naming.classes}
    named = {shared: NamedSplit(None)} if shared else {}
    for path in others:
        for name in tree.named.get(path) or [""]:
            steps = posixpath.join(path, name).rstrip("/").split("/")
            start = next((n for n, it in enumerate(steps) if it in classes), _batches_in(steps))
            named |= {"/".join(steps[:start]): NamedSplit(None)} if start else {}
    named |= dict.fromkeys(tree.submissions, NamedSplit(None, is_data=False))
    return named | {it: NamedSplit(splits[it], parents[it] if is_above else "") for it in splits}


def _known_classes(tree: _Tree, naming: Naming) -> set[str]:
    """Return the earlier classes, and those that the folders outside any split would be."""
    folders = (path.split("/") for path in tree.others)
    return {*naming.classes, *(it for each in folders for it in each[_batches_in(each) :][:1])}


def _batches_in(steps: list[str]) -> int:
    """Return how many folders at the start of a path are no classes."""
    return next((n for n, name in enumerate(steps) if not _is_batch(name)), len(steps))


def _is_batch(name: str) -> bool:
    return not _parse(name) and bool(_EXTRA.match(name) or not may_be_class(name))


def _state_splits(splits: Mapping[str, str], tree: _Tree) -> Iterator[Finding]:
    """Yield a sentence that says which paths became which split, unless each is called that."""
    if all(map(_is_plain, tree.named)) and not (tree.others or tree.submissions):
        return
    paths = {
        split: some(sorted(path for path in splits if splits[path] == split), 2)
        for split in ("train", "val", "test")
    }
    taken = "; ".join(f"{each} as {split}" for split, each in paths.items() if each)
    pooled = f" Pooled {some(sorted(tree.others), 2)} with train." if tree.others else ""
    left = f" Left out {some(sorted(tree.submissions), 2)}." if tree.submissions else ""
    yield Guess({}, f"Took {taken} (--no-split-by-name mixes them).{pooled}{left}")
    yield Code(SPLIT_BY_NAME)


def _holds_inputs(folder: str, list_folder: ListFolder) -> bool:
    return any(
        _holds_inputs(item, list_folder) if isinstance(item, str) else isinstance(item, SourceFile)
        for item in list_folder(folder)
    )


def _is_plain(path: str) -> bool:
    return path.lower() in SPLIT_NAMES


def _parse(path: str) -> _Name | None:
    """Return the one split that the last name in a path mentions, and its other words."""
    tokens = _tokens(path)
    words = [match[1] for each in tokens if (match := _SPLIT_WORD.fullmatch(each))]
    rest = (t for t in tokens if not (_SPLIT_WORD.fullmatch(t) or _MEANINGLESS.fullmatch(t)))
    return _Name(words[0], tuple(rest)) if len(words) == 1 else None


def _tokens(path: str) -> list[str]:
    return [each.lower() for each in _TOKEN.findall(_HASH.sub("", posixpath.basename(path)))]
