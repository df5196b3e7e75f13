"""Whether a column keeps the type that it had in the previous version."""

import shlex
from collections.abc import Collection, Generator, Mapping

from recordmill.reporting.findings import Code, Finding, NamedWarning, Question
from recordmill.schemas.schema import FILE_TYPES
from recordmill.sources.tables import numbers
from recordmill.sources.tables.inference import Inference
from recordmill.sources.tables.profiles import EXACT
from recordmill.store.codes import TYPES_REJECT_ROWS, codes_of
from recordmill.store.versions import open_version
from recordmill.text import printable, quoted

MISFITS = "Columns whose earlier type rejects some rows (--allow-schema-change retypes them)"
READ_AS = {
    "float32": "float64",
    "uint8": "int64",
    **dict.fromkeys(("category", *FILE_TYPES), "text"),
}
"""The stored types whose cells are read as another."""
_CHOSEN = "type of "
_WIDER = {"int64": ("float64", "whole numbers"), "date": ("timestamp", "dates")}


def type_flag(name: str, type_: str) -> str:
    """Return the flag that gives a column a type, as a shell takes it."""
    return f"--type {printable(shlex.quote(f'{name}={type_}'))}"


def chosen_types(given: Collection[str], previous: str | None) -> Generator[Code, None, set[str]]:
    """Return the columns whose type the user has chosen, now or for an earlier version.

    A recipe records guessed types too, so it cannot tell that a question has been answered.
    """
    codes = codes_of(open_version(previous).manifest) if previous else set()
    names = {*given, *(code.removeprefix(_CHOSEN) for code in codes if code.startswith(_CHOSEN))}
    yield from (Code(_CHOSEN + name) for name in names)
    return names


def kept_types(
    held: Mapping[str, str], chosen: Collection[str], inference: Inference, retype: bool
) -> Generator[Finding, None, dict[str, str]]:
    """Return the `held` types that most cells still fit or, to `retype`, that all do."""
    kept = {}
    for name, type_ in sorted(held.items()):
        profile = inference.profile(name)
        share = inference.share_that_fits(name, READ_AS.get(type_, type_))
        is_asked = name not in chosen and share > 0.5
        has_codes = profile.fits[numbers.PADDED] or EXACT in profile.facts
        if is_asked and has_codes and type_ in ("int64", "float32", "float64"):
            yield Question(
                f"Column {quoted(name)} held numbers, but now has codes such as 007 or 1.10, whose "
                f"zeros a number would lose. Pass {type_flag(name, 'text')} --allow-schema-change "
                f"to keep them, or {type_flag(name, type_)}."
            )
        if is_asked and (problem := _outgrown(name, type_, inference)):
            if not retype:
                yield Question(
                    f"Column {quoted(name)} {problem}. Pass --allow-schema-change to store it in "
                    f"a type that fits, or {type_flag(name, type_)} to keep its type."
                )
        elif share == 1 or (share > 0.5 and not retype):
            kept[name] = type_
            if share < 1:
                yield from (NamedWarning(MISFITS, name, type_), Code(TYPES_REJECT_ROWS))
    return kept


def _outgrown(name: str, type_: str, inference: Inference) -> str | None:
    """Say how a type would lose or change valid values, if it would."""
    profile = inference.profile(name)
    if type_ in _WIDER:
        wider, what = _WIDER[type_]
        if inference.share_that_fits(name, wider) > inference.share_that_fits(name, type_):
            return f"held only {what}, and that type would reject its rows with other values"
    if type_ == "float32" and profile.extent.needs_float64:
        return f"is float32, which changes its numbers by up to {profile.extent.rounding:.3g}"
    if type_ == "text" and (markers := inference.gaps(name)):
        return f"is text only because of {quoted(min(markers))}, which marks a missing value"
    return None
