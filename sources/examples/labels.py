"""Whether a tensor's label is a class or a value, and what its classes are."""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

from recordmill.errors import DataError
from recordmill.features.class_ids import (
    MAX_CLASSES,
    announce_new,
    ask_about_spellings,
    guess_task,
    number_classes,
    plain_classes,
)
from recordmill.reporting.findings import DatasetWarning, Finding
from recordmill.schemas.arrays import Tensors
from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.class_changes import class_key
from recordmill.schemas.features import ClassLabel, Feature
from recordmill.schemas.specs import plain_feature
from recordmill.sources.corrections import Corrections
from recordmill.sources.examples.stats import ExampleStats, Kind
from recordmill.text import quoted

Names = Sequence[ClassName]


class ExampleLabel(NamedTuple):
    """The label's feature. If the source holds ids and not classes, `names` are theirs."""

    feature: Feature
    names: Names | None = None


def plan_label(
    name: str,
    kind: Kind,
    stats: ExampleStats,
    source: Tensors,
    previous: Names,
    corrections: Corrections,
    has_placeholders: bool,
) -> Generator[Finding, None, ExampleLabel]:
    """Return the label, yielding what was guessed. `previous` classes keep their ids."""
    found, known = stats.labels, stats.roles.classes.get(name)
    if found and has_placeholders:
        found = found - {-1, "-1"}
    sizes = {size for _, size in stats.label_sizes}
    if kind.shape and sizes != {1}:
        found = None
    task = source.task or ("classify" if source.classes or previous or known else None)
    if task is None:
        is_number = kind.dtype not in ("text", "bytes", "bool")
        task = yield from guess_task(name, found, is_number, stats.rows)
        if task == "regress" and kind.shape and 1 in sizes and len(sizes) > 1:
            yield DatasetWarning(
                f"The label {quoted(name)} has one value in some examples and more or fewer in "
                "others, so it is stored as a list of numbers, not as classes."
            )
    if task == "regress" and kind.dtype not in ("text", "bytes"):
        return ExampleLabel(plain_feature(name, kind.dtype, kind.shape))
    values = plain_classes(value for value in found or () if value == value)
    if kind.dtype == "text":
        values = list({class_key(value) or value for value in values})
    too_large = kind.dtype == "uint64" and max(values, default=0) >= 2**63
    if found is None or kind.dtype == "bytes" or too_large:
        raise DataError(
            f"The label {quoted(name)} is {kind.dtype} {kind.shape}, but classes need one number "
            f"or text for each example, with at most {MAX_CLASSES:,} distinct values. Check "
            "--label and --task."
        )
    if kind.dtype == "text" and not all(isinstance(each, str) for each in previous):
        raise DataError(
            f"The label {quoted(name)} is text now, but the previous version's classes are not. "
            "Pass --resplit to number the classes afresh."
        )
    names, order = _names_and_order(kind, values, known, source.classes, previous)
    if names is not None and (wrong := [v for v in values if v not in range(len(names))]):
        raise DataError(
            f"The label {quoted(name)} has the id {min(wrong)}, but its {len(names)} classes are "
            "numbered from 0. Check the files, and any --layout or --classes."
        )
    planned = corrections.planned(values if names is None else names, is_list=False)
    previous = yield from corrections.kept_ids(previous, planned)
    order = order and corrections.in_place(order)
    if names and not order:
        order = list(dict.fromkeys([*previous, *planned])) if corrections else names
    classes = number_classes(planned, order, previous)
    yield from ask_about_spellings(planned, source)
    yield from announce_new(classes, len(previous))
    return ExampleLabel(ClassLabel(classes=classes), names)


def _names_and_order(
    kind: Kind, values: list[Any], known: Names | None, asked: Names | None, previous: Names
) -> tuple[Names | None, Names | None]:
    """Return the names of the source's ids, if it holds ids, and any order that was asked for."""
    if known and isinstance(known[0], int):  # A set in MNIST's form may have more classes.
        known = range(min(max(len(known), int(max(values, default=0)) + 1), MAX_CLASSES))
    if not asked:
        named_before = kind.dtype != "text" and any(isinstance(each, str) for each in previous)
        return known or (previous if named_before else None), None
    if known and set(asked) & set(known):
        return known, asked
    spelled = [_as_class(str(each), kind) for each in asked]
    return (asked, None) if None in spelled else (known, spelled)


def _as_class(name: str, kind: Kind) -> Any:
    """Return a class of `--classes` in the label's type, or None if it cannot be."""
    if kind.dtype in ("text", "bool"):
        return name if kind.dtype == "text" else {"false": False, "true": True}.get(name.lower())
    try:
        return int(name) if name.lstrip("-").isdigit() else plain_classes([float(name)])[0]
    except ValueError:
        return None
