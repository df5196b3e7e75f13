"""Lists of files that give predefined splits, such as `val.txt`."""

import contextlib
import posixpath
import re
from collections.abc import Collection, Iterator

from recordmill.errors import DataError
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.globs import Accept, Selection
from recordmill.sources.listing import Branch, file_at, open_folder
from recordmill.sources.split_names import split_word
from recordmill.storage.files import read_file
from recordmill.text import printable

LIST_FILE = re.compile(
    r"(?i)(?:.*/)?(?:autosplit_)?(train(?:ing|val)?|val|valid|validation|dev|test(?:ing)?)"
    r"[-_]?(?:\d*|list|files)\.txt"
)
_FOLDER_OF_LISTS = re.compile(r"(?i)meta(data)?|lists?|splits?|imagesets|main|annotations|labels")
# A line may go on with a class, the path of the image's mask, or several ids.
_REST = re.compile(
    r"(?i)(\.(jpe?g|png|bmp|gif|tiff?|webp|wav|flac|mp3|ogg|opus|np[yz]))[\s,].*"
    r"|(?<=\S)(\s+\d+){2,9}$"
)
_CLASS = re.compile(r"[\s,]+[\w-]+$")
_SAMPLED_BYTES, _SAMPLED_LINES = 2**12, 5


def find_lists(root: Branch, folder: str = "") -> Iterator[SourceFile]:
    """Yield the lists at the top of a source, and in the folders where they are usually kept."""
    if root.selection.is_glob:  # One such as `*/*.wav` is written for the inputs alone.
        root = root._replace(selection=Selection(root.selection.folder))
    files, folders = list[str](), list[str]()
    for page in open_folder(root, folder) or ():
        files += (posixpath.join(folder, it.name) for it in page if it.kind == "file")
        folders += (it.name for it in page if it.kind == "folder")
    # Beside `test.jpg`, a `test.txt` is its caption.
    stems = {key.rpartition(".")[0] for key in files if not key.endswith(".txt")}
    for key in sorted(filter(LIST_FILE.fullmatch, files)):
        if key[:-4] not in stems and (item := file_at(f"{root.selection.folder}/{key}", key)):
            yield item
    for name in sorted(filter(_FOLDER_OF_LISTS.fullmatch, folders)):
        yield from find_lists(root, posixpath.join(folder, name))


def split_of_list(key: str) -> str | None:
    """Return the split that a list is named for. `trainval.txt` has none."""
    match = LIST_FILE.fullmatch(key)
    return match and split_word(match[1])


def names_in(text: str) -> list[str]:
    """Return the file that each line of a list names."""
    names = [_REST.sub(r"\1", line.strip()) for line in text.splitlines() if line.strip()]
    bare = [_CLASS.sub("", name) for name in names]
    # The end of `shot 1` is no class, as `shot 2` would then be the same file.
    has_classes = all(map(str.__ne__, names, bare)) and len(set(bare)) == len(set(names))
    return bare if has_classes else names


def refuse_lists(root: Branch, accept: Accept, splits: Collection[str]) -> None:
    """Raise if a list for one of `splits` names files of many examples. It may also be a table."""
    for item in find_lists(root):
        if (split := split_of_list(item.key)) == "train" or split not in splits:
            continue
        text = read_file(item.path, 0, _SAMPLED_BYTES).decode("utf-8-sig", "replace")
        if any(_is_input(name, root, accept) for name in names_in(text)[:_SAMPLED_LINES]):
            raise DataError(
                f"{printable(item.key)} lists the files of {split}, but lists give splits only to "
                "`images` and `audio`. Move it out of SOURCE's folder, and pass --split "
                f"{split}=PATH with a file, a folder or a glob."
            )


def _is_input(path: str, root: Branch, accept: Accept) -> bool:
    folder, name = posixpath.split(posixpath.normpath(path.replace("\\", "/")).lstrip("./"))
    with contextlib.suppress(DataError, ValueError):  # A cell may be anything but a path.
        return any(
            name in (it.name, it.name.partition(".")[0])
            and not LIST_FILE.fullmatch(it.name)
            and accept(posixpath.join(root.selection.folder, folder, it.name))
            for page in open_folder(root, folder) or ()
            for it in page
        )
    return False
