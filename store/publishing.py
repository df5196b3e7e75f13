"""The end of a run: judge what was written, describe it, and commit it."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from recordmill.errors import DataError
from recordmill.formats.checksums import digest
from recordmill.formats.files import write_file
from recordmill.schemas.documents import to_json
from recordmill.schemas.manifest import InputCounts, Manifest, SplitInfo
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.recipe_file import to_toml
from recordmill.schemas.schema import Schema
from recordmill.store import layout
from recordmill.store.chunks import natural_order
from recordmill.store.contents import Contents, describe_split
from recordmill.store.moments import with_pixel_statistics
from recordmill.store.notes import (
    DUPLICATE,
    DUPLICATE_ACROSS_SPLITS,
    IGNORED,
    PROCESSED,
    Findings,
    Part,
)
from recordmill.store.parts import join_parts, reject_lines
from recordmill.store.staging import Staging
from recordmill.store.writer import WrittenShard
from recordmill.text import counted, printable, some
from recordmill.version import VERSION


def publish(
    shards: Iterable[WrittenShard],
    schema: Schema,
    findings: Findings,
    recipe: Recipe,
    staging: Staging,
) -> str:
    """Publish the staged shards as a version, and return its folder. Safe to retry."""
    if not staging.is_published():
        splits, train = _describe_splits(shards, schema)
        schema = with_pixel_statistics(schema, train)
        listed = sorted(findings.rejects, key=lambda reject: natural_order(reject.key))
        parts = [Part(layout.REJECTS, "", reject_lines(listed)), *findings.parts]
        if failure := judge(splits, findings, recipe):
            if findings.rejected:
                kept = f"{staging.output}/{layout.SCRATCH}"
                failure += (
                    f"\nThe full list is in {kept}/{join_parts(kept, layout.REJECTS, parts).name}."
                )
            raise DataError(failure)
        parts.append(Part(layout.RECIPE, "", to_toml(recipe.with_settings(findings.settings()))))
        names = sorted({part.name for part in parts})
        manifest = msgspec.structs.replace(
            draft_manifest(splits, schema, findings, recipe, staging),
            files=tuple(join_parts(staging.draft, name, parts) for name in names),
        )
        write_file(f"{staging.draft}/{layout.SCHEMA}", to_json(schema))
        write_file(f"{staging.draft}/{layout.MANIFEST}", to_json(manifest))
    staging.commit()
    return staging.target


def judge(splits: Mapping[str, SplitInfo], findings: Findings, recipe: Recipe) -> str | None:
    """Return why a run with this outcome must fail, if it must."""
    records = sum(split.records for split in splits.values())
    faults, shown = findings.faults()
    inputs = records + faults
    if not inputs:
        ignored = findings.examples.get(IGNORED)
        aside = (
            f" Ignored {findings.counts[IGNORED]:,}, such as {some(ignored)}." if ignored else ""
        )
        return f"Found no {recipe.source.unit} in {printable(recipe.source.path)}.{aside}"
    allowed = recipe.allowed_rejects(inputs)
    if records and faults <= allowed:
        return None
    problem = f"more than the {allowed:,} allowed" if records else "so the dataset would be empty"
    return "\n".join(
        [
            f"Rejected {faults:,} of {counted(inputs, 'input')}, {problem}:",
            *(f"  {printable(reject.key)}: {printable(reject.reason)}" for reject in shown),
            "Mend or remove them, or raise --max-rejects." if records else "Mend them first.",
            *findings.warnings(),
        ]
    )


def draft_manifest(
    splits: Mapping[str, SplitInfo],
    schema: Schema,
    findings: Findings,
    recipe: Recipe,
    staging: Staging,
) -> Manifest:
    """Return the manifest of a run, but for its list of other files."""
    warnings = [*findings.warnings(), *_gaps(splits, schema)]
    if recipe.resplit and staging.parent:
        warnings.append("--resplit: metrics are no longer comparable with earlier versions'.")
    return Manifest(
        version=staging.number,
        parent=layout.version_number(staging.parent.rpartition("/")[2]) if staging.parent else None,
        run=staging.run,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        created_by=f"recordmill {VERSION}",
        schema_digest=digest(to_json(schema)),
        compression=recipe.compression,
        splits={name: splits[name] for name in sorted(splits, key=layout.split_order)},
        inputs=InputCounts(
            processed=findings.counts[PROCESSED],
            rejected=findings.rejected,
            ignored=findings.counts[IGNORED],
            duplicates=findings.counts[DUPLICATE],
            duplicates_across_splits=findings.counts[DUPLICATE_ACROSS_SPLITS],
        ),
        guesses=tuple(sorted({guess.text for guess in findings.guesses if guess.text})),
        warnings=tuple(warnings),
    )


def _describe_splits(
    shards: Iterable[WrittenShard], schema: Schema
) -> tuple[dict[str, SplitInfo], Contents]:
    """Return each split's entry, and the contents of train."""
    infos, contents = defaultdict(list), defaultdict[str, Contents](Counter)
    for shard in sorted(shards, key=lambda shard: shard.info.name):
        infos[shard.split].append(shard.info)
        contents[shard.split].update(shard.contents)
    splits = {
        name: describe_split(sum(info.records for info in each), contents[name], schema, (*each,))
        for name, each in infos.items()
    }
    return splits, contents["train"]


def _gaps(splits: Mapping[str, SplitInfo], schema: Schema) -> Iterator[str]:
    if "train" not in splits:
        yield "There is no train split: every input is in a ready-made one."
    for name in sorted(splits, key=layout.split_order):
        split = splits[name]
        counts = zip(schema.classes, split.class_counts, strict=False)
        if not split.records:
            yield f"{name} is empty: all of its inputs were rejected."
        elif schema.label and not split.labelled and name != "test":
            yield f"{name} has no labels."
        elif missing := [label for label, count in counts if not count]:
            classes = counted(len(missing), "class", "classes")
            yield f"{name} has no example of {classes}: {some(missing)}."
