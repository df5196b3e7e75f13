"""The difference between two versions of a dataset."""

import os
import posixpath

import msgspec

from recordmill.errors import DataError
from recordmill.readers.drift import ClassDrift, FeatureDrift, class_drift, feature_drift
from recordmill.readers.example_changes import compare_versions
from recordmill.schemas.changes import ExampleChange, SchemaChange, schema_changes
from recordmill.store.layout import version_name
from recordmill.store.versions import Version, is_version, open_version


class Difference(msgspec.Struct, frozen=True, kw_only=True):
    """What changed from the version in the folder `old` to that in `new`."""

    old: str
    new: str
    added: list[ExampleChange]
    changed: list[ExampleChange]
    removed: list[ExampleChange]
    schema_changes: list[SchemaChange]
    class_drift: list[ClassDrift]
    feature_drift: list[FeatureDrift]


def diff(
    dataset: str | os.PathLike[str], newer: str | os.PathLike[str] | None = None
) -> Difference:
    """Compare a version with a `newer` one or, without that, with the one before it."""
    first = open_version(dataset)
    old, new = (first, open_version(newer)) if newer else (version_before(first), first)
    added, changed, removed = compare_versions(old, new)
    return Difference(
        old=old.path,
        new=new.path,
        added=added,
        changed=changed,
        removed=removed,
        schema_changes=list(schema_changes(old.schema, new.schema)),
        class_drift=class_drift(old, new),
        feature_drift=feature_drift(old, new),
    )


def version_before(version: Version) -> Version:
    """Open the version that another was built on. Raises DataError if it is not beside it."""
    if version.manifest.parent is None:
        raise DataError(f"{version.path} is a first version. Name two versions to compare.")
    folder = f"{posixpath.dirname(version.path)}/{version_name(version.manifest.parent)}"
    if not is_version(folder):
        raise DataError(f"{folder}, the version before, is gone. Name two versions to compare.")
    return open_version(folder)
