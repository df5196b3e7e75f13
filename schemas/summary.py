"""A dataset in a few figures: what `--json` prints."""

import msgspec

from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.changes import Changes
from recordmill.schemas.features import Feature
from recordmill.schemas.manifest import AnnotationCounts, Erasure, Manifest
from recordmill.schemas.schema import Schema


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """A description of one version. `--json` prints the same fields.

    Attributes:
        path: The version's folder.
        version: Its number, or None for TFRecords that another tool wrote.
        digest: A short hash of its schema and records, for a training run to log.
        splits: How many examples each split has.
        classes: The names of the classes, by id.
        rejected: How many inputs were left out, and are listed in rejects.jsonl.
        ignored: How many files, or rows, were passed over because they are not inputs.
        leaks_left_out: How many of the rejected were left out of train, because another split or
            fold has their copy or their person.
        duplicates: How many extra copies `dedupe` would drop.
        duplicates_across_splits: How many of those are in another split than their original.
        near_duplicates: How many pairs of images look the same.
        near_duplicates_across_splits: How many of those pairs are in different splits.
        suspects: How many images or columns have each flag, such as `blank`.
        processed: How many files the build decoded or parsed.
        annotations: Only with boxes or masks: how many were `written`, how many of those were
            repaired (`mended`), and how many were `dropped`.
        class_counts: For each split, how many examples each class has or, with boxes, how many
            objects.
        missing: For each feature, how many examples of all splits lack it.
        shards: How many TFRecord files each split has.
        size: The bytes in all shards.
        compression: `gzip` or `none`.
        features: The features by name, as in the `Schema`.
        label: The name of the feature to predict, if there is one.
        guesses: The sentences that say what the build guessed.
        warnings: The build's warnings.
        changes: Only from a later build or its dry run: how many examples were `added`, `changed`
            and `removed`, and under `examples` the first ten of each. It is left out if there was
            too much to compare.
        erasures: Only if `erase` has altered the version: for each time, the `time`, how many
            `records` it lost, and its `old_digest`.
        leaks: Only from `verify`: for each split but train, how many of its examples have a copy,
            their person or their group in train.
    """

    path: str
    version: int | None
    digest: str | None = None
    splits: dict[str, int]
    classes: list[ClassName] = []
    rejected: int = 0
    ignored: int = 0
    leaks_left_out: int = 0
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
    erasures: tuple[Erasure, ...] | msgspec.UnsetType = msgspec.UNSET
    leaks: dict[str, int] | msgspec.UnsetType = msgspec.UNSET


def summarize(path: str, manifest: Manifest, schema: Schema) -> Summary:
    """Describe the version at `path`."""
    splits = manifest.splits
    return Summary(
        path=path,
        version=manifest.version,
        digest=manifest.digest if all(it.shards for it in splits.values()) else None,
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
        erasures=manifest.erasures,
    )
