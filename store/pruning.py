"""Removing old versions and abandoned staging."""

import logging
import os
import posixpath
import re

from recordmill.errors import CorruptDataError, DataError, SchemaError, UsageError
from recordmill.schemas.documents import from_json
from recordmill.schemas.manifest import Manifest
from recordmill.schemas.settings import refuse
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import absolute, read_file, storage_for
from recordmill.store import runs
from recordmill.store.layout import LATEST, MANIFEST, SCHEMA, SCRATCH, version_name
from recordmill.store.shard_reader import check_files
from recordmill.store.staging import finish_publishing, finished_erasures
from recordmill.store.tags import read_tags
from recordmill.store.versions import (
    Version,
    claimed_numbers,
    is_dataset,
    is_version,
    open_version,
    without_tag,
)
from recordmill.text import printable

_LOG = logging.getLogger("recordmill")
_DOOMED = re.compile(r"removing-(v[0-9]+)\.json")


def prune(dataset: str | os.PathLike[str], *, keep: int, dry_run: bool = False) -> list[str]:
    """Delete old versions and the temporary files of crashed builds, and return those folders.

    A version stays if it has a tag, if a running job builds on it, or if a program on this disk has
    it open. So does any file that no build wrote.

    Args:
        dataset: The dataset's folder.
        keep: How many of the newest versions to keep.
        dry_run: Returns what would be deleted, and deletes nothing.
    """
    output = absolute(dataset)
    if isinstance(keep, bool) or not isinstance(keep, int) or keep < 1:
        refuse("keep", keep, "at least 1")
    if not is_dataset(output):
        raise DataError(f"{printable(output)} holds no version. Expected the OUTPUT of a build.")
    finished_erasures(output)
    if not dry_run:
        finish_publishing(output)
    folders = (f"{output}/{version_name(number)}" for number in claimed_numbers(output))
    versions = list(filter(is_version, folders))
    if not versions and is_version(without_tag(output)):
        raise UsageError(f"{printable(output)} is one version. Expected the folder above it.")
    found = list(runs.list_runs(output))
    needed = {posixpath.basename(run.claim.parent or "") for run in found if run.alive}
    needed |= set(read_tags(output).values()) if versions[keep:] else set()
    old = [each for each in reversed(versions[keep:]) if posixpath.basename(each) not in needed]
    for version in [it for it in old if storage_for(it).is_in_use(f"{it}/{MANIFEST}")]:
        _LOG.warning("Left %s, as a program is reading it.", printable(version))
        old.remove(version)
    if old:  # They may hold the only good copy of something.
        newest = open_version(versions[0])
        check_files(newest, newest.manifest.all_files())
    if dry_run:
        return old + sorted(run.folder for run in found if not run.alive)
    removed = list(filter(_withdraw, old))
    _remove_withdrawn(output)
    return removed + runs.sweep(output)


def tidy(output: str, newest: Version, keep: int | None) -> None:
    """End a build: point `latest` at its version, and remove what no version or run needs."""
    storage_for(output).point(f"{output}/{LATEST}", version_name(newest.manifest.version))
    runs.sweep(output)
    if keep:
        prune(output, keep=keep)


def _withdraw(version: str) -> bool:
    """Move a version's manifest away. It is then no version, and any prune can finish the rest."""
    output, name = posixpath.split(version)
    storage, path = storage_for(output), f"{version}/{MANIFEST}"
    try:
        from_json(read_file(path), Manifest, path, CorruptDataError)
        storage.link(path, f"{output}/{SCRATCH}/removing-{name}.json")  # It fits on a full disk.
    except FileNotFoundError:  # Another prune was first.
        return False
    except (CorruptDataError, SchemaError) as error:
        _LOG.warning("Left %s, as its files are not known: %s", version, error)
        return False
    storage.remove(path)
    return True


def _remove_withdrawn(output: str) -> None:
    storage, scratch = storage_for(output), f"{output}/{SCRATCH}"
    for entry in list(storage.list(scratch)) if storage.stat(scratch) else ():
        if match := _DOOMED.fullmatch(entry.name):
            version, note = f"{output}/{match[1]}", f"{scratch}/{entry.name}"
            try:
                manifest = from_json(read_file(note), Manifest, note, CorruptDataError)
            except UNREADABLE:
                continue
            if not is_version(version):
                names = SCHEMA, *(file.name for file in manifest.all_files())
                storage.remove_files([f"{version}/{name}" for name in names])
                storage.remove_if_empty(f"{version}/index")
                storage.remove_if_empty(version)
            storage.remove(note)
