"""Names for versions. Each is a file in OUTPUT/tags, so no version is changed by getting one."""

import os
import posixpath
import re

from recordmill.errors import UsageError
from recordmill.storage.files import absolute, storage_for, write_file
from recordmill.store.layout import TAG_NAME, TAGS, is_version_name, version_name
from recordmill.store.versions import Version, open_version, read_tag
from recordmill.text import printable, quoted


def tag(dataset: str | os.PathLike[str], name: str, *, delete: bool = False) -> str:
    """Name a version, so that `FOLDER@NAME` opens it and pruning spares it. Return its folder.

    Args:
        dataset: A dataset's folder, which means its newest version, or one version's folder.
        name: Up to 100 letters, digits, dots, dashes and underscores.
        delete: Removes the name, and leaves its version.
    """
    if not (isinstance(name, str) and re.fullmatch(TAG_NAME, name)) or is_version_name(name):
        raise UsageError(
            f"Found the tag {quoted(name)}, expected a name such as release-1.2, and not a "
            "version's own."
        )
    version = open_version(absolute(dataset))
    output, own = posixpath.split(version.path)
    if own != version_name(version.manifest.version):
        raise UsageError(
            f"{printable(version.path)} is not in a dataset's folder, as OUTPUT/v0001 is."
        )
    path, taken = f"{output}/{TAGS}/{name}", read_tags(output).get(name)
    if delete:
        if not taken:
            raise UsageError(f"{printable(output)} has no tag {name!r}.")
        storage_for(path).remove(path)
        return f"{output}/{taken}"
    if taken not in (None, own):
        raise UsageError(f"{name!r} already names {taken}. To move it, first pass --delete.")
    write_file(path, f"{own} {version.manifest.run}\n".encode())
    return version.path


def read_tags(output: str) -> dict[str, str]:
    """Return the name of the version that each tag stands for."""
    storage, folder = storage_for(output), f"{output}/{TAGS}"
    names = sorted(it.name for it in storage.list(folder)) if storage.stat(folder) else []
    return {it: read_tag(output, it)[0] for it in names if re.fullmatch(TAG_NAME, it)}


def tags_of(version: Version) -> list[str]:
    """Return a version's tags."""
    output, own = posixpath.split(version.path)
    return [name for name, it in read_tags(output).items() if it == own]
