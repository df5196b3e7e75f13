"""Writing and reading a version's profile."""

import msgspec

from recordmill.errors import CorruptDataError
from recordmill.reporting.findings import CONFLICT, Findings, Part
from recordmill.schemas.documents import from_json
from recordmill.schemas.profile import Previous, Profile, first_of_each_kind
from recordmill.store.layout import PROFILE
from recordmill.store.versions import Version


def profile_part(findings: Findings, previous: Version | None) -> Part:
    """Return the file of a run's profile."""
    sizes = findings.object_sizes
    by_class = {name: (sizes[name, 0], sizes[name, 1], sizes[name, 2]) for name, _ in sizes}
    profile = Profile(
        object_sizes=by_class or msgspec.UNSET,
        original_sizes=findings.sizes,
        conflicting_labels=findings.counts[CONFLICT],
        duplicates=tuple(first_of_each_kind(findings.duplicates)),
        previous=counts_of(previous) if previous and not previous.is_recovered else None,
    )
    document = msgspec.to_builtins(profile, str_keys=True)  # Only text keys can be sorted.
    return Part(PROFILE, "", msgspec.json.encode(document, order="deterministic") + b"\n")


def read_profile(version: Version) -> Profile:
    """Return a version's profile."""
    return from_json(version.read(PROFILE), Profile, f"{version.path}/{PROFILE}", CorruptDataError)


def counts_of(version: Version) -> Previous:
    """Return how many examples a version has in each split and of each class."""
    splits = version.manifest.splits
    by_split = (split.class_counts for split in splits.values() if split.class_counts)
    return Previous(
        run=version.manifest.run,
        splits={name: split.records for name, split in splits.items()},
        classes=tuple(version.schema.classes),
        class_counts=tuple(map(sum, zip(*by_split, strict=True))),
    )
