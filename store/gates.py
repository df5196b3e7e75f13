"""What stops a run from publishing: a broken schema, a great loss, or a lost correction."""

from collections.abc import Iterator, Mapping
from typing import Any

from recordmill.errors import DataError, SchemaError, UsageError
from recordmill.reporting.findings import (
    NEW_CORRECTIONS,
    Findings,
)
from recordmill.schemas.changes import schema_changes
from recordmill.schemas.class_changes import class_key
from recordmill.schemas.manifest import SplitInfo
from recordmill.schemas.recipe import DEFAULT_RATIOS, Recipe
from recordmill.schemas.schema import Schema
from recordmill.schemas.tables import Table
from recordmill.store.class_history import SMALL_CLASS, class_sizes
from recordmill.store.corrections import from_csv
from recordmill.store.erased import read_erased
from recordmill.store.layout import CORRECTED, CORRECTIONS, IDENTITY, SOURCES
from recordmill.store.parts import parse_sources
from recordmill.store.recorded import is_predefined, recorded_settings
from recordmill.store.reject_limits import check_boxes
from recordmill.store.versions import Version
from recordmill.text import counted, printable, quoted, some

_SHOWN = 20
_BY_RATIO = (
    "Large groups, very small classes, and examples that keep their earlier splits can each cause "
    "this."
)
_BY_TIME = (
    "Examples with the same time stay together, and later builds keep the dates at which the first "
    "build split them. --resplit chooses the dates afresh."
)
_ROUNDING = 2


def check_changes(
    schema: Schema,
    splits: Mapping[str, SplitInfo],
    findings: Findings,
    recipe: Recipe,
    previous: Version | None,
) -> None:
    """Raise at any change that stops a build, and that the recipe does not allow."""
    if recipe.function and not schema.transformed:  # A dry run does not call it.
        return
    check_gates(schema, {name: split.records for name, split in splits.items()}, recipe, previous)
    _check_classes(schema, splits, findings, recipe, previous)
    check_boxes(findings, recipe, previous)
    _check_corrected_lines(findings, recipe, previous)
    _check_erased(findings, recipe, previous)


def check_gates(
    schema: Schema, counts: Mapping[str, int], recipe: Recipe, previous: Version | None
) -> None:
    """Raise if the readers of the previous version could not, or should not, move to this one."""
    if previous is None:
        return
    if previous.schema.transformed and not (schema.transformed or recipe.allow_recipe_change):
        raise UsageError(
            f"{previous.path} was built with a function, but this build has none. Pass --function "
            "(function=) again or, if that is meant, --allow-recipe-change."
        )
    if not recipe.allow_shrink:
        _check_size(counts, recipe, previous)
    breaking = [change for change in schema_changes(previous.schema, schema) if change.breaking]
    if isinstance(recipe.source, Table) and not (recipe.source.key or schema.key):
        # pandas' row numbers stop being the key once they repeat. No model was given them.
        breaking = [change for change in breaking if change.feature != previous.schema.key]
    if breaking and not recipe.allow_schema_change:
        lines = [f"  {change}" for change in breaking[:_SHOWN]]
        lines += [f"  and {len(breaking) - _SHOWN:,} more"] * (len(breaking) > _SHOWN)
        raise SchemaError(
            "\n".join(
                [
                    f"The schema would break readers of {previous.path}:",
                    *lines,
                    "If that is meant, pass --allow-schema-change, or build into a new folder.",
                ]
            )
        )


def _check_size(counts: Mapping[str, int], recipe: Recipe, previous: Version) -> None:
    before = {name: split.records for name, split in previous.manifest.splits.items()}
    sizes = {"": (sum(counts.values()), sum(before.values()))}
    if not recipe.resplit:  # A predefined split may be on a disk of its own.
        recorded = recorded_settings(previous)
        predefined = (split for split in before if is_predefined(split, recorded, recipe))
        sizes |= {f" in {split}": (counts.get(split, 0), before[split]) for split in predefined}
    for where, (now, then) in sizes.items():
        if 2 * now < then:
            raise DataError(
                f"Found {counted(now, 'example')}{where}, fewer than half of the {then:,} in "
                f"{previous.path}. If nothing is missing from the source, pass --allow-shrink."
            )


def _check_classes(
    schema: Schema,
    splits: Mapping[str, SplitInfo],
    findings: Findings,
    recipe: Recipe,
    previous: Version | None,
) -> None:
    """Raise if a class has lost over half of its examples, and no flag asked for that.

    It is counted in all, in train, and in each predefined split.
    """
    if not previous or recipe.allow_shrink or recipe.resplit:
        return
    if schema.label != previous.schema.label:
        return
    recorded, before = recorded_settings(previous), previous.manifest.splits
    merged_before = recorded.get("map_class", {}).values()
    meant = {*recipe.map_class, *recipe.drop_class, *recipe.retire_class, *merged_before}
    # The same id may have another name, as when a list of names arrives.
    old_names, names = (list(map(class_key, it.classes)) for it in (previous.schema, schema))
    same_id = zip(old_names, names, strict=False)
    renamed = {old: new for old, new in same_id if old not in names}
    predefined = [split for split in before if is_predefined(split, recorded, recipe)]
    parts = {"": [*{*before, *splits}], **{f" in {it}": [it] for it in ("train", *predefined)}}
    for where, chosen in parts.items():
        now = class_sizes(schema, [splits[it] for it in chosen if it in splits])
        then = class_sizes(previous.schema, [before[it] for it in chosen if it in before])
        if not now or now.total() == then.total():  # Its examples only have other labels.
            continue
        least = min(SMALL_CLASS, then.total() / 10) if not where else SMALL_CLASS
        corrected = findings.counters[NEW_CORRECTIONS]
        shrunk = [
            f"{quoted(name)} ({size:,} to {now[name]:,})"
            for name, size in then.items()
            if size >= least and name not in meant
            if 2 * (now[renamed.get(name, name)] + corrected) < size
        ]
        if shrunk:
            raise DataError(
                f"Classes that have lost over half of their examples{where} since "
                f"{previous.path}: {some(shrunk)}. If nothing is missing from the source, pass "
                "--allow-shrink. If a class has a new name, --map-class OLD=NEW keeps its id."
            )


def _check_corrected_lines(findings: Findings, recipe: Recipe, previous: Version | None) -> None:
    """Raise if a file has changed in which a version corrected lines without noting their rows."""
    if not previous or previous.has(CORRECTED) or recipe.allow_recipe_change:
        return
    if not (recipe.corrections and previous.has(CORRECTIONS) and previous.has(SOURCES)):
        return
    named = {row.key.rpartition(":")[0] for row in from_csv(previous.read(CORRECTIONS))}
    listed = b"".join(part.data for part in findings.parts if part.name == SOURCES)
    now = {(source.key, source.digest) for source in parse_sources(listed)}
    for source in parse_sources(previous.read(SOURCES)):
        if source.key in named and (source.key, source.digest) not in now:
            raise DataError(
                f"--corrections names lines of {printable(source.key)}, which has changed since "
                f"{previous.path}. Check that they are still the same rows, and then pass "
                "--allow-recipe-change once."
            )


def _check_erased(findings: Findings, recipe: Recipe, previous: Version | None) -> None:
    """Raise if rows are hashed in another way, so that erased ones would not be recognised."""
    may_differ = (recipe.resplit or recipe.allow_schema_change) and not recipe.allow_recipe_change
    if may_differ and previous and previous.has(IDENTITY) and read_erased(str(recipe.output)).ids:
        now = b"".join(part.data for part in findings.parts if part.name == IDENTITY)
        if now != previous.read(IDENTITY):
            raise DataError(
                f"Rows were erased from {printable(recipe.output)}, and this build would not "
                "recognise them, as it tells rows apart by other columns or types. Make sure that "
                "the source no longer has them, and pass --allow-recipe-change."
            )


def missed_ratios(counts: Mapping[str, int], settings: Mapping[str, Any]) -> Iterator[str]:
    """Yield a warning for each split that is off its ratio by over a quarter, and over rounding."""
    if "fold_column" in settings:  # Its val is whole folds.
        return
    ratios = {s: settings[f"{s}_ratio"] for s in DEFAULT_RATIOS if settings.get(f"{s}_ratio")}
    total = sum(counts.get(split, 0) for split in ("train", *ratios))
    why = _BY_TIME if "split_by_time" in settings else _BY_RATIO
    for split, ratio in ratios.items():
        found = counts.get(split, 0)
        if abs(found - ratio * total) > max(min(ratio, 1 - ratio) * total / 4, _ROUNDING):
            yield (
                f"{split} has {found:,} of {total:,} examples ({found / total:.1%}), but "
                f"--{split}-ratio is {ratio:g}. {why}"
            )
