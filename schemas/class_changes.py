"""What a recipe does to the source's classes: it renames, merges, drops and retires them."""

import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from recordmill.errors import UsageError
from recordmill.text import quoted


def class_key(name: object) -> str:
    """Return a class of any type as text, with its accents and spaces spelled one way."""
    if isinstance(name, float) and name.is_integer():
        name = int(name)
    visible = str(name).replace("\u200b", "").replace("\ufeff", "")
    return unicodedata.normalize("NFC", " ".join(visible.split()))


class ClassChanges(NamedTuple):
    """`--map-class`, `--drop-class` and `--retire-class`. Each name is a `class_key`."""

    renamed: Mapping[str, str] = {}
    dropped: frozenset[str] = frozenset()
    retired: frozenset[str] = frozenset()
    retires_empty: bool = False

    def __bool__(self) -> bool:
        return bool(self.renamed or self.dropped or self.retired)

    def apply(self, name: str) -> str | None:
        """Return the class that the examples of one get, or None if they are left out."""
        new = self.renamed.get(name, name)
        return None if name in self.dropped or new in self.dropped else new

    def check(self) -> None:
        """Raise unless doing these again every night gives the same classes."""
        if "" in {*self.renamed, *self.renamed.values(), *self.dropped, *self.retired}:
            raise UsageError("--map-class, --drop-class and --retire-class take no empty name.")
        for old, new in self.renamed.items():
            if self.renamed.get(new, new) != new:
                raise UsageError(
                    f"--map-class turns {quoted(old)} into {quoted(new)}, and that into "
                    f"{quoted(self.renamed[new])}. Give each class its final name directly. A new "
                    "name cannot be that of a class that is also renamed."
                )
