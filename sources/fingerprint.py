"""One digest of a recipe and of the listing of its files, to tell cheaply that nothing changed."""

import hashlib
import marshal
import operator
import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from recordmill.schemas.recipe import Recipe
from recordmill.schemas.recipe_file import to_toml
from recordmill.sources import listing
from recordmill.sources.archives import find_archive
from recordmill.storage.files import one_after_another
from recordmill.version import VERSION

_FACTS = operator.attrgetter("name", "kind", "size", "revision")


class SourceListing(NamedTuple):
    """What is under a recipe's paths, or under some of them."""

    entries: int = 0
    size: int = 0
    digest: int = 0
    """It changes with any file's name, size or revision. As a sum, it needs no order."""

    def fingerprint(self, recipe: Recipe) -> str:
        """Return a digest that also changes with any setting."""
        return _hash(b"%s %d %s" % (VERSION.encode(), self.digest, to_toml(recipe))).hex()


def list_inputs(recipe: Recipe) -> SourceListing:
    """List every path that a recipe reads, without opening any file."""
    total = SourceListing()
    for path in recipe.input_paths:
        output = None if path in (*recipe.source.tables, recipe.corrections) else str(recipe.output)
        path = _listed_path(path)
        found = listing.find_branches(path, {}, output, bool)
        walks = (listing.walk(it, _sum_up) for it in found if isinstance(it, listing.Branch))
        for page in one_after_another(walks, path):
            total = SourceListing(*map(operator.add, total, page))
    return total


def _listed_path(path: str) -> str:
    """Return the archive that a path leads into, or else the path."""
    return (find_archive(path) or [path])[0]


def _sum_up(branch: listing.Branch, parent: str) -> Iterator[SourceListing | str]:
    for page in listing.open_folder(branch, parent) or ():
        facts = branch.selection.folder, parent, sorted(map(_FACTS, page))
        # Version 2 writes equal values alike, whichever of them are one object.
        digest = int.from_bytes(_hash(marshal.dumps(facts, 2)))
        yield SourceListing(len(page), sum(entry.size for entry in page), digest)
        yield from (posixpath.join(parent, e.name) for e in page if e.kind == "folder")


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
