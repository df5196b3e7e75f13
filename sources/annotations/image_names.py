"""Which image an annotation, a mask or a line of a split's list is for."""

import posixpath
from typing import ClassVar

import msgspec

from recordmill.schemas.source_file import SourceFile
from recordmill.sources.annotations import paths
from recordmill.sources.files.join import Mention
from recordmill.sources.files.labels import normalized
from recordmill.sources.files.names import FileIndex, ambiguous


class Origin(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """A file of annotations or a mask, and what its path says of the images that it is for."""

    key: str
    folders: frozenset[str] = frozenset()
    split: str | None = None


class OfImage(Mention):
    """It finds its image by a name, and by the folders of the file that gives that name."""

    origin: Origin
    has_affix: ClassVar[bool] = False
    """Whether its name may differ from its image's, as `1_mask` does from `1`."""

    def find(self, index: FileIndex) -> list[SourceFile]:
        origin, name = self.origin, normalized(self.name).replace("\\", "/")
        base, folder = paths.base_of(name), posixpath.basename(posixpath.dirname(name))
        for key in (base, folder or None), (base, origin.folders, origin.split), base:
            ranks = {it: rank for it in index.get(_by_base, key) if (rank := self._rank(name, it))}
            if ranks:
                highest = max(ranks.values())
                best = [image for image, rank in ranks.items() if rank == highest]
                if best[1:]:
                    raise ambiguous(origin.key, name, best, "Give those images different names.")
                return best
        return []

    def _rank(self, name: str, image: SourceFile) -> tuple[int, ...] | None:
        """Return how well an image fits a name, or None if it cannot be the one."""
        origin, place, key = self.origin, _place(image), normalized(image.key)
        own, wanted = paths.stem_of(key), paths.stem_of(name)
        if own.casefold() != wanted.casefold() and not self.has_affix:
            return None
        is_its_path = "/" in name and key == name.removeprefix("./")
        if not is_its_path and (_contradicts(origin, *place) or _has_other_folder(name, key)):
            return None
        shared = 0 if self.has_affix else shared_end(key, name)
        return own == wanted, shared, place == (origin.folders, origin.split)


def _by_base(image: SourceFile) -> tuple[object, ...]:
    base, folder = paths.base_of(image.key), posixpath.dirname(image.key)
    return base, (base, posixpath.basename(folder)), (base, *_place(image))


def _place(image: SourceFile) -> tuple[frozenset[str], str | None]:
    folder = posixpath.dirname(image.key)
    return paths.folders_of(folder), paths.split_of(folder)


def _contradicts(origin: Origin, folders: frozenset[str], split: str | None) -> bool:
    """Whether a file and an image are in different splits or subsets."""
    is_nested = folders <= origin.folders or folders >= origin.folders
    return not is_nested or bool(split and origin.split and split != origin.split)


def _has_other_folder(name: str, key: str) -> bool:
    """Whether a path such as `video2/1.jpg` is of another folder than `images/video1/1.jpg`."""
    if "/" not in name:
        return False
    folders = [posixpath.dirname(each) for each in (name, key)]
    inner = [[n for n in it.split("/") if paths.folders_of(n.strip("."))][-1:] for it in folders]
    splits = list(map(paths.split_of, folders))
    return any(one and other and one != other for one, other in (inner, splits))


def shared_end(path: str, other: str) -> int:
    """Return how many names, from the last, two paths share."""
    return len(posixpath.commonprefix([path.split("/")[::-1], other.split("/")[::-1]]))
