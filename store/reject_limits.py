"""Whether a run has rejected too many inputs: in all, in one class, or in a test split."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping

from recordmill.errors import CorruptDataError, DataError
from recordmill.reporting.findings import (
    ANNOTATIONS_READ,
    CARRIED,
    IGNORED,
    MISFITS,
    Findings,
)
from recordmill.reporting.rejects import Faults, Reject
from recordmill.schemas.manifest import SplitInfo
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.schema import Schema
from recordmill.store.class_history import SMALL_CLASS, class_sizes
from recordmill.store.parts import read_rejects, staged_rejects
from recordmill.store.recorded import is_predefined, recorded_settings
from recordmill.store.versions import Version
from recordmill.text import counted, printable, quoted, some


def judge(
    splits: Mapping[str, SplitInfo],
    schema: Schema,
    findings: Findings,
    recipe: Recipe,
    previous: Version | None = None,
) -> str | None:
    """Return why a run's rejects must fail it, if they must. The previous version's do not."""
    findings.raise_questions()
    records = sum(split.records for split in splits.values())
    faults = _new_faults(findings, previous if records else None)
    if not records + faults.count:
        if recipe.function and findings.rejected_rows:
            return "The function returned None for every example, so the dataset would be empty."
        ignored = findings.examples.get(IGNORED)
        aside = (
            f" Ignored {findings.counts[IGNORED]:,}, such as {some(ignored)}. "
            "`recordmill --help` shows the command for each kind of file."
            if ignored
            else ""
        )
        return f"Found no {recipe.source.unit} in {printable(recipe.source.path)}.{aside}"
    inputs = max(records - findings.counters[CARRIED], 0) + faults.count
    rejected = f"{faults.count:,} of {counted(inputs, 'input')}"
    if not records:
        problem = f"{rejected}, so the dataset would be empty"
    elif faults.count > (allowed := recipe.allowed_rejects(inputs)):
        problem = f"{rejected}, more than the {allowed:,} allowed"
    elif part := next(_damaged_parts(faults, splits, schema, findings, recipe), None):
        problem = part
    else:
        return None
    return "\n".join(
        [
            f"Rejected {problem}:",
            *(f"  {printable(it.key)}: {printable(it.reason)}" for it in faults.examples),
            "Repair or remove them, or raise --max-rejects." if records else "Repair them first.",
            *findings.warnings(),
        ]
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


def _new_faults(findings: Findings, previous: Version | None) -> Faults:
    """Count the inputs that were left out unasked, and that the previous version did not reject."""
    blocks = [rows for rows in findings.rejected_rows if rows.faults.count]
    earlier: list[Reject] = []
    with contextlib.suppress(CorruptDataError):
        earlier = read_rejects(previous) if previous and (findings.rejects or blocks) else []
    known = {(reject.key, reject.cause) for reject in earlier}
    faults = Faults.among(it for it in findings.rejects if (it.key, it.cause) not in known)
    staged = staged_rejects(findings) if blocks and earlier else {}
    # A row's key is its file and line. If those change, only its reason shows that it is the same.
    keys = {reject.key for rejects in staged.values() for reject in rejects}
    moved = Counter(reject.reason for reject in earlier if reject.key not in keys)

    def is_new(reject: Reject) -> bool:
        if reject.cause not in ("invalid", "unreadable") or (reject.key, reject.cause) in known:
            return False
        moved[reject.reason] -= 1
        return moved[reject.reason] < 0

    for rows in sorted(blocks, key=lambda rows: rows.order):
        new = list(filter(is_new, staged.pop(rows.order, ())))
        faults.update(rows.faults.only(new) if earlier else rows.faults)
    return faults


def _damaged_parts(
    faults: Faults,
    splits: Mapping[str, SplitInfo],
    schema: Schema,
    findings: Findings,
    recipe: Recipe,
) -> Iterator[str]:
    """Describe each predefined test split, and each class, that has lost more than it may."""
    settings = findings.settings()

    def part_of(split: str | None) -> str:
        """Splits that are drawn from the same inputs count as one."""
        return split if split and is_predefined(split, settings, recipe) else "train"

    for split, lost in faults.by_split.items():
        if part_of(split) not in ("train", "val") and recipe.max_rejects is None:
            yield f"{counted(lost, 'input')} of {split}, whose predictions would be incomplete"
    losses = Counter[tuple[str, str]]()
    for (split, name), lost in faults.by_class.items():
        if mapped := recipe.class_changes.apply(name):
            losses[part_of(split), mapped] += lost
    sizes = {
        part: class_sizes(schema, [it for name, it in splits.items() if part_of(name) == part])
        for part in {part for part, _ in losses}
    }
    for (part, name), lost in sorted(losses.items()):
        inputs = sizes[part][name] + lost
        allowed = recipe.allowed_rejects(inputs)
        if recipe.max_rejects is None and (part == "train" or inputs >= SMALL_CLASS):
            allowed = min(allowed, inputs // 2)
        if lost > allowed:
            where = "" if part == "train" else f" in {part}"
            yield f"{lost:,} of the {counted(inputs, 'input')} of the class {quoted(name)}{where}"
