"""What stops a run from publishing: too many rejects, a broken schema, or a great loss."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from recordmill.errors import CorruptDataError, DataError, SchemaError, UsageError
from recordmill.reporting.findings import (
    ANNOTATIONS_READ,
    CARRIED,
    IGNORED,
    MISFITS,
    NEW_CORRECTIONS,
    Findings,
)
from recordmill.reporting.rejects import Faults
from recordmill.schemas.changes import schema_changes
from recordmill.schemas.class_changes import class_key
from recordmill.schemas.manifest import SplitInfo
from recordmill.schemas.recipe import DEFAULT_RATIOS, Recipe
from recordmill.schemas.schema import Schema
from recordmill.store.class_history import class_sizes
from recordmill.store.parts import read_rejects
from recordmill.store.recorded import recorded_settings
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
_SMALL_CLASS = 5
"""A class with fewer examples, such as a typo, may vanish unless it is a tenth of them all."""


def judge(
    splits: Mapping[str, SplitInfo],
    findings: Findings,
    recipe: Recipe,
    previous: Version | None = None,
    *,
    schema: Schema,
) -> str | None:
    """Return why a run's rejects must fail it, if they must. The previous version's do not."""
    findings.raise_questions()
    records = sum(split.records for split in splits.values())
    known = []
    with contextlib.suppress(CorruptDataError):
        known = read_rejects(previous) if previous and records and findings.rejects else []
    faults = findings.faults({(reject.key, reject.cause) for reject in known})
    if not records + faults.count:
        ignored = findings.examples.get(IGNORED)
        aside = (
            f" Ignored {findings.counts[IGNORED]:,}, such as {some(ignored)}. "
            "`recordmill --help` shows the command for each kind of file."
            if ignored
            else ""
        )
        return f"Found no {recipe.source.unit} in {printable(recipe.source.path)}.{aside}"
    inputs = max(records - findings.counters[CARRIED], 0) + faults.count
    rejected = f"Rejected {faults.count:,} of {counted(inputs, 'input')}"
    if not records:
        problem = f"{rejected}, so the dataset would be empty"
    elif faults.count > (allowed := recipe.allowed_rejects(inputs)):
        problem = f"{rejected}, more than the {allowed:,} allowed"
    elif part := next(_damaged_parts(faults, class_sizes(schema, splits), recipe), None):
        problem = f"{rejected}, {part}"
    else:
        return None
    return "\n".join(
        [
            f"{problem}:",
            *(f"  {printable(it.key)}: {printable(it.reason)}" for it in faults.examples),
            "Repair or remove them, or raise --max-rejects." if records else "Repair them first.",
            *findings.warnings(),
        ]
    )


def _damaged_parts(faults: Faults, classes: Counter[str], recipe: Recipe) -> Iterator[str]:
    """Describe each class, and each predefined test split, that has lost more than it may."""
    for name, lost in sorted(faults.by_class.items()):
        inputs = classes[name] + lost
        allowed = recipe.allowed_rejects(inputs)
        if recipe.max_rejects is None:
            allowed = min(allowed, inputs // 2)
        if lost > allowed:
            yield f"with {lost:,} of the {inputs:,} in the class {quoted(name)}"
    drawn = [None, "train", "val", *(["test"] if recipe.test_ratio or recipe.test_from else [])]
    for split, lost in faults.by_split.items():
        if split not in drawn and recipe.max_rejects is None:
            yield f"with {lost:,} in {split}, whose predictions would then be incomplete"


def check_gates(
    schema: Schema, counts: Mapping[str, int], recipe: Recipe, previous: Version | None
) -> None:
    """Raise if the readers of the previous version could not, or should not, move to this one."""
    if previous is None:
        return
    if previous.schema.transformed and not (schema.transformed or recipe.allow_recipe_change):
        raise UsageError(
            f"{previous.path} was built with a function=, but this build has none. Pass it again "
            "or, if that is meant, allow_recipe_change=True (--allow-recipe-change)."
        )
    if not recipe.allow_shrink:
        _check_size(counts, recipe, previous)
    breaking = [change for change in schema_changes(previous.schema, schema) if change.breaking]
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
    if not recipe.resplit:  # A ready-made split may be on a disk of its own.
        recorded = recorded_settings(previous)
        ready_made = (s for s in before if s != "train" and f"{s}_ratio" not in recorded)
        sizes |= {f" in {split}": (counts.get(split, 0), before[split]) for split in ready_made}
    for where, (now, then) in sizes.items():
        if 2 * now < then:
            raise DataError(
                f"Found {counted(now, 'example')}{where}, fewer than half of the {then:,} in "
                f"{previous.path}. If nothing is missing from the source, pass --allow-shrink."
            )


def check_classes(
    schema: Schema,
    splits: Mapping[str, SplitInfo],
    findings: Findings,
    recipe: Recipe,
    previous: Version | None,
) -> None:
    """Raise if a class has lost over half of its examples, and no flag asked for that."""
    if not previous or recipe.allow_shrink or recipe.resplit:
        return
    now, then = class_sizes(schema, splits), class_sizes(previous.schema, previous.manifest.splits)
    is_relabelled = now.total() == then.total() or schema.label != previous.schema.label
    if is_relabelled or not now:
        return
    merged_before = recorded_settings(previous).get("map_class", {}).values()
    meant = {*recipe.map_class, *recipe.drop_class, *recipe.retire_class, *merged_before}
    names = list(map(class_key, schema.classes))
    for old, new in zip(map(class_key, previous.schema.classes), names, strict=False):
        if old not in names:  # The same id has another name, as when a list of names arrives.
            now[old] = now[new]
    least, corrected = min(_SMALL_CLASS, then.total() / 10), findings.counters[NEW_CORRECTIONS]
    shrunk = [
        f"{quoted(name)} ({size:,} to {now[name]:,})"
        for name, size in then.items()
        if size >= least and 2 * (now[name] + corrected) < size and name not in meant
    ]
    if shrunk:
        raise DataError(
            f"Classes that have lost over half of their examples since {previous.path}: "
            f"{some(shrunk)}. If nothing is missing from the source, pass --allow-shrink. If a "
            "class has a new name, --map-class OLD=NEW keeps its id."
        )


def check_boxes(findings: Findings, recipe: Recipe, previous: Version | None) -> None:
    """Raise if so many boxes needed repair that the others are probably misread too."""
    misfits, read = findings.counters[MISFITS], findings.counters[ANNOTATIONS_READ]
    allowed = max(10, read // 4, recipe.allowed_rejects(read))
    if misfits > allowed and not (previous and "max_rejects" in recorded_settings(previous)):
        raise DataError(
            f"{misfits:,} of the {read:,} boxes in {printable(recipe.source.path)} lie far outside "
            "their images, or have their corners swapped. Their numbers may mean something else, "
            "such as corners in place of a width and a height. Correct them, or pass "
            f"--max-rejects {misfits} to clip, swap and drop them."
        )


def missed_ratios(counts: Mapping[str, int], settings: Mapping[str, Any]) -> Iterator[str]:
    """Yield a warning for each split that is off its ratio by over a quarter, and over rounding."""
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
