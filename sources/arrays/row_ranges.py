"""From the arrays of all files to blocks of examples: which arrays go together, in which split."""

import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from recordmill.errors import DataError
from recordmill.reporting.findings import (
    IGNORED,
    CountedWarning,
    DatasetWarning,
    Finding,
    Guess,
    NamedWarning,
    Question,
)
from recordmill.schemas.arrays import Arrays
from recordmill.schemas.settings import SPLIT_NAMES
from recordmill.schemas.source_file import SourceFile
from recordmill.schemas.specs import MAX_EXAMPLE_BYTES
from recordmill.sources.arrays.files import ArrayFile
from recordmill.sources.arrays.objects import PAIR
from recordmill.sources.arrays.presets import PRESETS
from recordmill.sources.arrays.single import ARRAY, Files, one_example_each
from recordmill.sources.arrays.stored import Repeated, Stored, Strided
from recordmill.sources.examples.plan import is_image
from recordmill.sources.examples.stats import Loaded, Roles, rows_in_a_block
from recordmill.sources.origin import Origin
from recordmill.text import counted, natural_order, printable, quoted, some

_SPLITS = {**SPLIT_NAMES, "training": "train", "testing": "test", "t10k": "test"}
_WORD = f"({'|'.join(_SPLITS)})"
_SPLIT_IN_NAME = re.compile(
    rf"(?i)^{_WORD}(?:set)?(?:[-_.]|(?=\d|[xy]?$))|(?:[-_.]|(?<=^[xy])){_WORD}(?=[-_.\d]|$)"
)
_LABEL_NAMES = ("label", "labels", "target", "targets", "y")
_SKIPPED = "Entries that are not arrays with rows, and were left out"
_FEW_FILES = 10


class Range(NamedTuple):
    """Consecutive rows of arrays that go together."""

    origin: Origin
    arrays: Mapping[str, Stored]
    stop: int
    roles: Roles
    files: list[SourceFile]

    def load(self) -> Loaded:
        """Read the rows. Each is numbered by its index."""
        start = self.origin.line
        values = {name: array.read(start, self.stop) for name, array in self.arrays.items()}
        return Loaded(np.arange(start, self.stop), values, self.roles)


class _Set(NamedTuple):
    """Arrays whose rows are the same examples."""

    name: str
    split: str | None
    arrays: dict[str, Stored]
    roles: Roles
    files: list[SourceFile]


def arrange(
    files: list[ArrayFile], settings: Arrays, blocks: Mapping[str, str]
) -> Iterator[Range | Files | Finding]:
    """Yield the blocks of all files. See `one_example_each` for `blocks`."""
    files = sorted(files, key=lambda file: natural_order(file.input.key))
    files = yield from _without_copies(files)
    lone = [file for file in files if None in file.arrays]
    mode = settings.npy or _guess_mode(lone, settings.label)
    is_open = mode == "feature" or _may_be_classes(lone)
    if not settings.npy and is_open and (question := _doubt(files, settings)):
        yield question
        mode = "rows"
    elif lone and not settings.npy and len(files) > 1 and lone[0].format != "IDX":
        what = "one example (--npy rows reads its rows)" if mode == "example" else "one feature"
        yield Guess({"npy": mode}, f"Each file is {what}.")
    if mode == "example":
        yield from one_example_each(files, blocks)
        return
    for file in files:
        if file.fault:
            raise DataError(f"{printable(file.input.key)}: {file.fault}.")
        yield from (NamedWarning(_SKIPPED, name) for name in file.skipped)
    if (layout := files[0].layout) and not settings.layout:
        yield Guess({"layout": layout}, f"Read the files as {layout}, by their names.")
    if mode == "class":
        files = _with_classes(files)
    files = yield from _with_pairs(files, settings)
    sets = list(_sets(files, mode, settings.drop or ()))
    # Without anything to train on, a name like test_batch is only a name.
    by_name = any(each.split in (None, "train") for each in sets)
    given = {file.input.key: file.input.split for file in files}
    if not by_name and len(names := {each.split for each in sets}) > 1:
        yield DatasetWarning(
            f"With nothing to train on, {some(sorted(map(str, names)))} were combined, and not "
            "kept as predefined splits."
        )
    for each in sets:
        _check_set(each, sets[0], settings)
        split = each.split if by_name else given.get(each.name.partition("#")[0])
        (rows,) = {array.rows for array in each.arrays.values()}
        step = rows_in_a_block(sum(array.row_bytes for array in each.arrays.values()))
        for start in range(0, rows, step):
            yield Range(
                Origin(each.name, start, split),
                each.arrays,
                min(start + step, rows),
                each.roles,
                each.files,
            )


def _guess_mode(lone: list[ArrayFile], label: str | None) -> str:
    names = [_name(file) for file in lone]
    if len(lone) < 2 or lone[0].format == "IDX" or label in names:
        return "feature"
    in_classes = any("/" in file.input.name for file in lone)
    if not (in_classes or any(re.search(r"\d", name) for name in names)):
        return "feature"
    if odd := [file for file, name in zip(lone, names, strict=True) if name in _LABEL_NAMES]:
        raise DataError(
            f"{printable(odd[0].input.key)} may be one more example, or the labels of the other "
            "files. Say what each file is with --npy example, feature or rows, or choose the "
            "examples with a glob."
        )
    return "example"


def _without_copies(files: list[ArrayFile]) -> Generator[Finding, None, list[ArrayFile]]:
    """Downloads of MNIST often hold each file both packed and unpacked."""
    seen, kept = set(), []
    for file in files:
        name = file.input.key.removesuffix(".gz")
        if file.format == "IDX":
            name = re.sub(r"\W", "", name.rpartition("/")[2])
        if (name, file.input.split) in seen:
            yield CountedWarning(IGNORED, file.input.key)
        else:
            kept.append(file)
            seen.add((name, file.input.split))
    return kept


def _with_pairs(
    files: list[ArrayFile], settings: Arrays
) -> Generator[Finding, None, list[ArrayFile]]:
    """Name the one array of each .npz after its file, if the files are inputs and their labels.

    Otherwise such files are more rows of the same feature.
    """
    if settings.npy == "rows" or any(f.format != "npz" or len(f.arrays) != 1 for f in files):
        return files
    names = [_feature_in_name(file) for file in files]
    distinct = set(names)
    is_pair = len(distinct) == 2 and len(distinct & {*_LABEL_NAMES, settings.label}) == 1
    if not (is_pair or distinct >= set(PAIR) or (settings.npy and len(distinct) > 1)):
        return files
    arrays = [array for file in files for array in file.arrays.values()]
    pixels = dict(zip(names, arrays, strict=True)).get("image")
    has_image = isinstance(pixels, Strided) and is_image(
        np.dtype(pixels.dtype).name, pixels.shape[1:]
    )
    roles = Roles("label" if "label" in names else None, image="image" if has_image else None)
    yield Guess({}, f"Each file is one feature: {some(sorted(distinct))}.")
    return [
        file._replace(arrays={name: array}, paired=roles)
        for file, name, array in zip(files, names, arrays, strict=True)
    ]


def _feature_in_name(file: ArrayFile) -> str:
    """Return `image` for `kmnist-train-imgs.npz`, and `x` for `x_test.npz`."""
    name = _name(file)
    if word := re.search(r"(?i)(?<![a-z])(?:(img|image)|label)s?$", name):
        return "image" if word[1] else "label"
    return name or ARRAY


def _may_be_classes(lone: list[ArrayFile]) -> bool:
    """Whether a few numbered files, such as class0.npy or cat_50.npy, each have many rows."""
    words = {re.sub(r"[\W\d_]", "", _stem(file)).lower() for file in lone}
    are_named = len(words) == len(lone) or words <= {"class", "label", "digit"}
    arrays = (file.arrays[None] for file in lone)
    have_rows = all(isinstance(it, Strided) and len(it.shape) > 1 for it in arrays)
    return len(lone) <= _FEW_FILES and are_named and have_rows


def _doubt(files: list[ArrayFile], settings: Arrays) -> Question | None:
    """Ask about files of one array each that may be classes, as `cat.npy` and `dog.npy` are."""
    names = {_name(file) for file in files}
    if settings.label or any(len(file.arrays) != 1 or file.layout for file in files):
        return None
    kinds = {
        (array.dtype, array.shape[1:]) if isinstance(array, Strided) else None
        for file in files
        for array in file.arrays.values()
    }
    is_pair = any(_feature_in_name(file).lower() in _LABEL_NAMES for file in files)
    if len(kinds) > 1 or is_pair or files[0].format in ("IDX", "binary"):
        return None
    is_lone = None in files[0].arrays
    in_folders = len({file.input.name.rpartition("/")[0] for file in files}) > 1
    # Archives that are numbered are parts of one array.
    if not (in_folders or (len(names) > 1 and (is_lone or not re.search(r"\d", "".join(names))))):
        return None
    return Question(
        f"{some(file.input.key for file in files)} hold arrays of one kind. Pass --npy class if "
        "each has the examples of one class, --npy rows if each has more examples without a "
        "label, --npy feature if each is a feature of the same examples, or --npy example."
    )


def _with_classes(files: list[ArrayFile]) -> list[ArrayFile]:
    """Label each file's rows with its folder if the folders differ, and otherwise its name."""
    folders = [file.input.name.rpartition("/")[0].rpartition("/")[2] for file in files]
    names = folders if len(set(folders)) > 1 else map(_name, files)
    labelled = []
    for file, name in zip(files, names, strict=True):
        (array, *others) = file.arrays.values() or [None]
        if others or array is None or (isinstance(array, Strided) and not array.shape):
            raise DataError(
                f"--npy class: {printable(file.input.key)} does not hold one array with rows."
            )
        arrays: dict[str | None, Stored] = {ARRAY: array}
        if name:  # A file that is only called test.npy has no class.
            arrays["label"] = Repeated(name, array.rows)
        labelled.append(file._replace(arrays=arrays))
    return labelled


def _sets(files: list[ArrayFile], mode: str, drop: Sequence[str]) -> Iterator[_Set]:
    sets: dict[tuple[str, str | None], _Set] = {}
    for file in files:
        item, (file_split, stem) = file.input, _split_and_name(_stem(file))
        roles = PRESETS[file.layout].roles if file.layout else file.paired or Roles()
        # Beside `x` and `y`, `test_score` is only a name.
        all_split = file.format != "binary" and all(
            _split_and_name(n or "")[0] for n in file.arrays
        )
        for name, array in file.arrays.items():
            split, home = file_split, item.key
            if file.paired and name:
                home = f"{item.key.rpartition('/')[0]}/"
            elif name is not None:
                in_name, name = _split_and_name(name) if all_split else (None, name)
                split, name = in_name or split, name or ARRAY
            elif file.format == "IDX" and (part := re.search("(image|label)s?", stem)):
                name, home = part[1], f"{item.split} {stem[: part.start()]}"
            elif mode == "rows":
                name = ARRAY
            else:
                name, home = stem or ARRAY, f"{item.key.rpartition('/')[0]}/"
            shown = item.key if split == file_split else f"{item.key}#{split}"
            each = sets.setdefault((home, split), _Set(shown, item.split or split, {}, roles, []))
            if name in each.arrays:
                raise DataError(
                    f"{printable(item.key)} and {printable(each.name)} both hold {quoted(name)}. "
                    "Keep one, or choose with a glob."
                )
            if isinstance(array, Strided) and not array.shape:
                raise DataError(
                    f"{printable(item.key)} holds one value, and no rows. Try --npy example."
                )
            if file.layout == "mnist" and isinstance(array, Strided) and len(array.shape) == 3:
                array = array._replace(shape=(*array.shape, 1))
            each.arrays[name] = array
            if item not in each.files:
                each.files.append(item)
    for each in sets.values():
        has_label = mode == "class" or (tuple(each.arrays) == PAIR and not each.roles.label)
        roles = Roles("label") if has_label else each.roles
        kept = {name: array for name, array in each.arrays.items() if name not in drop}
        dropped = frozenset(each.arrays).intersection(drop)
        yield each._replace(arrays=kept, roles=roles._replace(dropped=dropped))


def _check_set(each: _Set, first: _Set, settings: Arrays) -> None:
    where = printable(each.name)
    if len({array.rows for array in each.arrays.values()}) != 1:
        found = some(f"{name} has {counted(a.rows, 'row')}" for name, a in each.arrays.items())
        raise DataError(
            f"{where}: {found or 'found no array'}, but each array needs a row for every example. "
            "Use --drop to leave out arrays of another length."
        )
    label = settings.label or first.roles.label
    if different := (each.arrays.keys() ^ first.arrays.keys()) - {label}:
        raise DataError(
            f"{where} and {printable(first.name)} have different arrays: only one of them has "
            f"{some(map(quoted, sorted(different)))}. Leave those out with --drop."
        )
    if (size := sum(array.row_bytes for array in each.arrays.values())) > MAX_EXAMPLE_BYTES:
        raise DataError(
            f"{where}: a row's {size:,} bytes are over the limit of {MAX_EXAMPLE_BYTES:,}."
        )


def _stem(file: ArrayFile) -> str:
    name = file.input.key.rpartition("/")[2].removesuffix(".gz")
    return re.sub(r"\.[a-zA-Z]{1,6}$", "", name)


def _name(file: ArrayFile) -> str:
    """Return `x` for `data/x_train.npy`."""
    return _split_and_name(_stem(file))[1]


def _split_and_name(name: str) -> tuple[str | None, str]:
    """Take `x_train` or `train-images` apart."""
    if not (match := _SPLIT_IN_NAME.search(name)):
        return None, name
    return _SPLITS[(match[1] or match[2]).lower()], _SPLIT_IN_NAME.sub("", name, 1)
