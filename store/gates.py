"""What stops a run from publishing: too many rejects, a broken schema, or a great loss."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from recordmill.errors import CorruptDataError, DataError, SchemaError
from recordmill.reporting.findings import CARRIED, IGNORED, Findings
from recordmill.schemas.changes import schema_changes
from recordmill.schemas.manifest import SplitInfo
from recordmill.schemas.recipe import DEFAULT_RATIOS, Recipe
from recordmill.schemas.schema import Schema
from recordmill.store.parts import read_rejects
from recordmill.store.recorded import recorded_settings
from recordmill.store.versions import Version
from recordmill.text import counted, printable, some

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


def judge(
    splits: Mapping[str, SplitInfo],
    findings: Findings,
    recipe: Recipe,
    previous: Version | None = None,
) -> str | None:
    """Return why a run's rejects must fail it, if they must. The previous version's do not."""
    findings.raise_questions()
    records = sum(split.records for split in splits.values())
    known = []
    with contextlib.suppress(CorruptDataError):
        known = read_rejects(previous) if previous and records and findings.rejects else []
    faults, shown = findings.faults({(reject.key, reject.reason) for reject in known})
    if not records + faults:
        ignored = findings.examples.get(IGNORED)
        aside = (
            f" Ignored {findings.counts[IGNORED]:,}, such as {some(ignored)}. "
            "`recordmill --help` shows the command for each kind of file."
            if ignored
            else ""
        )
        return f"Found no {recipe.source.unit} in {printable(recipe.source.path)}.{aside}"
    inputs = max(records - findings.counters[CARRIED], 0) + faults
    allowed = recipe.allowed_rejects(inputs)
    if records and faults <= allowed:
        return None
    problem = f"more than the {allowed:,} allowed" if records else "so the dataset would be empty"
    return "\n".join(
        [
            f"Rejected {faults:,} of {counted(inputs, 'input')}, {problem}:",
            *(f"  {printable(reject.key)}: {printable(reject.reason)}" for reject in shown),
            "Repair or remove them, or raise --max-rejects." if records else "Repair them first.",
            *findings.warnings(),
        ]
    )


def check_gates(
    schema: Schema, counts: Mapping[str, int], recipe: Recipe, previous: Version | None
) -> None:
    """Raise if the readers of the previous version could not, or should not, move to this one."""
    if previous is None:
        return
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
