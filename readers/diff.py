"""The difference between two versions of a dataset."""

import os
import posixpath

import msgspec

from recordmill.errors import DataError
from recordmill.readers.drift import ClassDrift, FeatureDrift, class_drift, feature_drift
from recordmill.readers.edits import changed_values
from recordmill.schemas.changes import ExampleChange, SchemaChange, schema_changes
from recordmill.store.comparison import compare_versions
from recordmill.store.layout import is_version_name, version_name
from recordmill.store.tags import read_tags
from recordmill.store.versions import Version, is_version, open_version


class Difference(msgspec.Struct, frozen=True, kw_only=True):
    """What changed between two versions, as `diff` returns it.

    Attributes:
        old: The folder of the older version.
        new: The folder of the newer version.
        added: The examples that only the newer version has.
        changed: The examples whose content, label, annotations, key or split differs.
        removed: The examples that only the older version has.
        schema_changes: The features that were added, removed or changed.
        class_drift: Each class's id, count and share in both versions.
        feature_drift: The features whose statistics or vocabulary differ.
    """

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
    """Return what changed between two versions of a dataset.

    Args:
        dataset: A dataset's folder, which means its newest version, or one version's folder.
        newer: Another version's folder, its tag, or its name, such as `"v0001"`. Of two versions of
            one dataset, the older comes first. Without it, `dataset` is compared with the version
            before it.
    """
    old, new = _versions(open_version(dataset), newer)
    changes = compare_versions(old, new, details=changed_values)
    assert changes
    return Difference(
        old=old.path,
        new=new.path,
        **changes.examples,
        schema_changes=list(schema_changes(old.schema, new.schema)),
        class_drift=class_drift(old, new),
        feature_drift=feature_drift(old, new),
    )


def _versions(first: Version, other: str | os.PathLike[str] | None) -> tuple[Version, Version]:
    if not other:
        return version_before(first), first
    name = os.fspath(other).rstrip("/")
    folder = posixpath.dirname(first.path)
    is_name = (is_version_name(name) or name in read_tags(folder)) and not os.path.exists(name)
    second = open_version(f"{folder}@{name}" if is_name else other)
    if (
        posixpath.dirname(second.path) == folder
        and second.manifest.version < first.manifest.version
    ):
        return second, first
    return first, second


def version_before(version: Version) -> Version:
    """Open the version that another was built on. Raises DataError if it is not beside it."""
    if version.manifest.parent is None:
        raise DataError(f"{version.path} is a first version. Name two versions to compare.")
    folder = f"{posixpath.dirname(version.path)}/{version_name(version.manifest.parent)}"
    if not is_version(folder):
        raise DataError(f"{folder}, the version before, is gone. Name two versions to compare.")
    return open_version(folder)
