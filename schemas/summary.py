"""A dataset in a few figures: what `--json` prints."""

import msgspec

from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.changes import Changes
from recordmill.schemas.features import Feature
from recordmill.schemas.manifest import AnnotationCounts, Manifest
from recordmill.schemas.schema import Schema


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """A version of a dataset or, after a dry run, the one that a build would publish."""

    path: str
    version: int | None
    """None for TFRecords that another tool wrote."""
    splits: dict[str, int]
    classes: list[ClassName] = []
    rejected: int = 0
    ignored: int = 0
    duplicates: int = 0
    duplicates_across_splits: int = 0
    near_duplicates: int = 0
    near_duplicates_across_splits: int = 0
    suspects: dict[str, int] = {}
    processed: int = 0
    annotations: AnnotationCounts | msgspec.UnsetType = msgspec.UNSET
    class_counts: dict[str, tuple[int, ...]] = {}
    missing: dict[str, int]
    shards: dict[str, int]
    size: int
    compression: str
    features: dict[str, Feature]
    label: str | None = None
    guesses: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    changes: Changes | msgspec.UnsetType = msgspec.UNSET
    """Only from a later build or its dry run, unless there was too much to compare."""


def summarize(path: str, manifest: Manifest, schema: Schema) -> Summary:
    """Describe the version at `path`."""
    splits = manifest.splits
    return Summary(
        path=path,
        version=manifest.version,
        splits={name: split.records for name, split in splits.items()},
        classes=schema.classes,
        **msgspec.structs.asdict(manifest.inputs),
        annotations=manifest.annotations,
        class_counts={name: s.class_counts for name, s in splits.items() if s.class_counts},
        missing={
            name: count
            for name in schema.features
            if (count := sum(split.missing.get(name, 0) for split in splits.values()))
        },
        shards={name: len(split.shards) for name, split in splits.items() if split.shards},
        size=sum(shard.size for split in splits.values() for shard in split.shards),
        compression=manifest.compression,
        features=schema.features,
        label=schema.label,
        guesses=manifest.guesses,
        warnings=manifest.warnings,
    )
