"""What stops a run from publishing: too many rejects, a broken schema, or a great loss."""

from collections.abc import Mapping

from recordmill.errors import DataError, SchemaError
from recordmill.schemas.changes import schema_changes
from recordmill.schemas.manifest import SplitInfo
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.schema import Schema
from recordmill.store.notes import CARRIED, IGNORED, Findings
from recordmill.store.parts import read_rejects
from recordmill.store.versions import Version
from recordmill.text import counted, printable, some

_SHOWN = 20


def judge(
    splits: Mapping[str, SplitInfo],
    findings: Findings,
    recipe: Recipe,
    previous: Version | None = None,
) -> str | None:
    """Return why a run's rejects must fail it, if they must. The previous version's do not."""
    records = sum(split.records for split in splits.values())
    known = read_rejects(previous) if previous and records and findings.rejects else ()
    faults, shown = findings.faults({(reject.key, reject.reason) for reject in known})
    if not records + faults:
        ignored = findings.examples.get(IGNORED)
        aside = (
            f" Ignored {findings.counts[IGNORED]:,}, such as {some(ignored)}." if ignored else ""
        )
        return f"Found no {recipe.source.unit} in {printable(recipe.source.path)}.{aside}"
    inputs = max(records - findings.figures[CARRIED], 0) + faults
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


def check_gates(schema: Schema, records: int, recipe: Recipe, previous: Version | None) -> None:
    """Raise if the readers of the previous version could not, or should not, move to this one."""
    if previous is None:
        return
    before = sum(split.records for split in previous.manifest.splits.values())
    if 2 * records < before and not recipe.allow_shrink:
        raise DataError(
            f"Found {counted(records, 'example')}, fewer than half of the {before:,} in "
            f"{previous.path}. Is all of {printable(recipe.source.path)} there? If so, pass "
            "--allow-shrink."
        )
    breaking = [change for change in schema_changes(previous.schema, schema) if change.breaking]
    if breaking and not recipe.allow_schema_change:
        lines = [f"  {change}" for change in breaking[:_SHOWN]]
        lines += [f"  and {len(breaking) - _SHOWN:,} more"] * (len(breaking) > _SHOWN)
        raise SchemaError(
            "\n".join(
                [
                    f"The schema would break readers of {previous.path}:",
                    *lines,
                    "If that is meant, pass --allow-schema-change.",
                ]
            )
        )
