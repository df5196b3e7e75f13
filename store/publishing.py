"""The end of a run: judge what was written, describe it, and commit it."""

import datetime
import functools
from collections.abc import Iterable, Iterator, Mapping

import msgspec
from msgspec.structs import replace

from recordmill.errors import CorruptDataError, DataError, RunError
from recordmill.formats.checksums import digest
from recordmill.reporting.findings import (
    ANNOTATIONS_MENDED,
    ANNOTATIONS_READ,
    ANNOTATIONS_WRITTEN,
    CONFLICT,
    DUPLICATE_ACROSS_SPLITS,
    DUPLICATES,
    ERASED,
    IGNORED,
    LEAKS,
    NEAR_DUPLICATES_ACROSS_SPLITS,
    NEAR_DUPLICATES_FOUND,
    PROCESSED,
    Findings,
    Part,
    added_to,
    flagged,
)
from recordmill.schemas.changes import changed_meanings, newly_optional
from recordmill.schemas.documents import to_json
from recordmill.schemas.flaws import FLAG_WORDS
from recordmill.schemas.manifest import (
    AnnotationCounts,
    Compression,
    InputCounts,
    Manifest,
    SplitInfo,
)
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.recipe_file import to_toml
from recordmill.schemas.schema import Schema
from recordmill.schemas.summary import Summary, summarize
from recordmill.storage.files import concurrently, read_file, write_file
from recordmill.store import layout
from recordmill.store.class_history import warn_of_classes
from recordmill.store.codes import RESPLIT
from recordmill.store.gates import check_changes, missed_ratios
from recordmill.store.other_tools import tfds, tfdv
from recordmill.store.parts import join_parts, parse_rejects, reject_lines
from recordmill.store.profile import profile_part, read_profile
from recordmill.store.recorded import changed_settings, classes_part
from recordmill.store.reject_limits import judge
from recordmill.store.shard_reader import is_sound
from recordmill.store.staging import Staging
from recordmill.store.upgrade import RULE_FILES
from recordmill.store.versions import Version, check_size, open_version
from recordmill.store.writer import WrittenShard
from recordmill.text import counted, natural_order, some
from recordmill.version import VERSION


def publish(
    shards: Iterable[WrittenShard],
    splits: Mapping[str, SplitInfo],
    schema: Schema,
    findings: Findings,
    recipe: Recipe,
    staging: Staging,
) -> str:
    """Publish the staged shards of some splits as a version, and return its folder. Safe to retry.

    If they hold nothing new, it returns the previous version's.
    """
    if not staging.has_claimed():
        splits = _with_shards(splits, list(shards), findings, recipe.compression)
        if staging.is_overtaken():
            raise staging.lost_race()
        if not _draft(splits, schema, findings, recipe, staging):
            write_file(staging.verdict, b"%d" % findings.counters[PROCESSED])
            return str(staging.parent)
    staging.commit()
    return staging.target


def preview(
    splits: Mapping[str, SplitInfo],
    schema: Schema,
    findings: Findings,
    recipe: Recipe,
    staging: Staging,
) -> Summary:
    """Describe the version that a dry run would publish, or fail as publishing it would."""
    previous = open_version(staging.parent) if staging.parent else None
    if failure := judge(splits, schema, findings, recipe, previous):
        raise DataError(failure)
    check_changes(schema, splits, findings, recipe, previous)
    manifest = _draft_manifest(splits, schema, findings, recipe, staging)
    return summarize(staging.target, manifest, schema)


def _draft(
    splits: Mapping[str, SplitInfo],
    schema: Schema,
    findings: Findings,
    recipe: Recipe,
    staging: Staging,
) -> bool:
    """Complete the draft, and return whether it differs from the previous version."""
    previous = open_version(staging.parent) if staging.parent else None
    listed = sorted(findings.rejects, key=lambda reject: natural_order(reject.key))
    parts = [Part(layout.REJECTS, "", reject_lines(listed)), *findings.parts]
    if failure := judge(splits, schema, findings, recipe, previous):
        if findings.rejected:
            kept = f"{staging.output}/{layout.SCRATCH}"
            name = join_parts(kept, layout.REJECTS, parts).name
            failure += f"\nThe full list is in {kept}/{name}."
        raise DataError(failure)
    check_changes(schema, splits, findings, recipe, previous)
    recipe = recipe.with_settings(findings.settings())
    manifest = _draft_manifest(splits, schema, findings, recipe, staging)
    parts += [Part(layout.ANNOTATIONS, "")] if schema.annotations else []
    parts += classes_part(schema, recipe, previous)
    parts += Part(layout.RECIPE, "", to_toml(recipe)), profile_part(findings, previous)
    parts += _for_other_tools(schema, manifest, staging.output)
    join = functools.partial(join_parts, staging.draft, parts=parts)
    files = concurrently(join, sorted({part.name for part in parts}), staging.draft)
    manifest = msgspec.structs.replace(
        manifest, files=(*files, *sorted(findings.files, key=lambda it: it.name))
    )
    if previous and _repeats(previous, manifest, recipe, findings, staging):
        return False
    write_file(f"{staging.draft}/{layout.SCHEMA}", to_json(schema))
    try:
        check = functools.partial(check_size, staging.draft)
        list(concurrently(check, manifest.all_files(), staging.draft))
    except CorruptDataError:
        raise RunError(
            f"Temporary files in {staging.folder} were lost during the run. Run it again."
        ) from None
    write_file(f"{staging.draft}/{layout.MANIFEST}", to_json(manifest))
    return True


def _for_other_tools(schema: Schema, manifest: Manifest, output: str) -> Iterator[Part]:
    yield Part(layout.TFDV_SCHEMA, "", tfdv.schema_pbtxt(schema))
    if manifest.compression == "none":  # TFDS would take GZIP shards for damaged ones.
        info = tfds.dataset_info_json(output, manifest.version, manifest.splits)
        yield Part(layout.TFDS_INFO, "", info)
        yield Part(layout.TFDS_FEATURES, "", tfds.features_json(schema))


def _with_shards(
    splits: Mapping[str, SplitInfo],
    shards: list[WrittenShard],
    findings: Findings,
    compression: Compression,
) -> dict[str, SplitInfo]:
    """Return each split with its shards, or raise unless those are the whole of it."""
    result = {}
    for name, split in splits.items():
        own = sorted((it.info for it in shards if it.split == name), key=lambda info: info.name)
        found = [info.name for info in own]
        expected = [
            layout.shard_names(name, n, len(own), compression).shard for n in range(len(own))
        ]
        if found != expected or sum(info.records for info in own) != split.records:
            raise RunError(
                f"Found the shards {some(found) or 'none'}, which are not the whole of {name} with "
                f"compression {compression}. Nothing was published. Every shard that was written "
                "must reach the step that publishes, once."
            )
        result[name] = replace(split, shards=tuple(own), added=findings.counters[added_to(name)])
    return result


def _repeats(
    previous: Version, manifest: Manifest, recipe: Recipe, findings: Findings, staging: Staging
) -> bool:
    compared: tuple[str, ...] = layout.CORRECTIONS, layout.CORRECTED, layout.EMBEDDINGS
    compared += (layout.REMOVED, *RULE_FILES) if recipe.forget_removed else ()

    def substance(of: Manifest) -> object:
        splits = of.splits.items()
        shards = [(name, s.size, s.checksum) for name, it in splits for s in it.shards if s.records]
        return of.schema_digest, shards, [f for f in of.files if f.name.startswith(compared)]

    def causes(folder: str) -> object:
        rejects = parse_rejects(read_file(f"{folder}/{layout.REJECTS}"))
        return sorted((reject.key, reject.cause) for reject in rejects)

    if recipe.rebuild or recipe.resplit or substance(manifest) != substance(previous.manifest):
        return False
    if manifest.annotations != previous.manifest.annotations:
        return False
    if changed_settings(recipe, previous) or not is_sound(previous):
        return False
    if causes(previous.path) != causes(staging.draft):
        return False
    # With --dedupe, mending a copy's label changes no record.
    return read_profile(previous).conflicting_labels == findings.counts[CONFLICT]


def _draft_manifest(
    splits: Mapping[str, SplitInfo],
    schema: Schema,
    findings: Findings,
    recipe: Recipe,
    staging: Staging,
) -> Manifest:
    """Return the manifest of a run, but for its list of other files."""
    counts = {name: split.records for name, split in splits.items()}
    warnings = [*findings.warnings(), *_gaps(splits, schema)]
    warnings += missed_ratios(counts, findings.settings())
    if staging.parent:
        previous = open_version(staging.parent)
        warnings += previous.manifest.warnings if previous.is_recovered else ()
        warnings += _unlike_before(previous.schema, schema)
        if not recipe.resplit:
            warnings += warn_of_classes(previous, schema, splits, recipe.class_changes)
    codes, guesses = set(findings.codes), {it.text for it in findings.guesses if it.text}
    if erased := findings.counters[ERASED]:
        guesses.add(f"Left out {counted(erased, 'erased example')}, which the source still has.")
    if recipe.resplit and staging.parent:
        warnings.append("--resplit: metrics are no longer comparable with earlier versions'.")
        codes.add(RESPLIT)
    return Manifest(
        format_version=schema.format_version,
        version=staging.number,
        parent=layout.version_number(staging.parent.rpartition("/")[2]) if staging.parent else None,
        run=staging.run,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        created_by=f"recordmill {VERSION}",
        schema_digest=digest(to_json(schema)),
        compression=recipe.compression,
        splits={name: splits[name] for name in sorted(splits, key=layout.split_order)},
        inputs=InputCounts(
            processed=findings.counters[PROCESSED],
            rejected=findings.rejected,
            ignored=findings.counts[IGNORED],
            leaks_left_out=findings.counters[LEAKS],
            duplicates=findings.counters[DUPLICATES],
            duplicates_across_splits=findings.counts[DUPLICATE_ACROSS_SPLITS],
            near_duplicates=findings.counters[NEAR_DUPLICATES_FOUND],
            near_duplicates_across_splits=findings.counters[NEAR_DUPLICATES_ACROSS_SPLITS],
            suspects={it: n for it in FLAG_WORDS if (n := findings.counters[flagged(it)])},
        ),
        annotations=_annotation_counts(findings) if schema.annotations else msgspec.UNSET,
        guesses=tuple(sorted(guesses)),
        warnings=tuple(warnings),
        codes=tuple(sorted(codes)),
    )


def _annotation_counts(findings: Findings) -> AnnotationCounts:
    """Whatever was read and is not written was dropped, if only along with a rejected image."""
    read, written = findings.counters[ANNOTATIONS_READ], findings.counters[ANNOTATIONS_WRITTEN]
    return AnnotationCounts(written, findings.counters[ANNOTATIONS_MENDED], read - written)


def _unlike_before(old: Schema, new: Schema) -> Iterator[str]:
    if gappy := newly_optional(old, new):
        yield f"Features that some examples now lack, unlike before: {some(gappy)}."
    for change in changed_meanings(old, new):
        yield f"{change}. A model trained on the earlier values may misread the new ones."


def _gaps(splits: Mapping[str, SplitInfo], schema: Schema) -> Iterator[str]:
    if "train" not in splits:
        yield "There is no train split: every input is in a predefined split."
    for name in sorted(splits, key=layout.split_order):
        split = splits[name]
        counts = zip(schema.classes, split.class_counts, strict=False)
        if schema.label and not split.labelled and name != "test":
            yield f"{name} has no labels."
        elif missing := [label for label, count in counts if not count]:
            classes = counted(len(missing), "class", "classes")
            yield f"{name} has no example of {classes}: {some(missing)}."
