"""A dataset's annotations that were mended or dropped."""

from typing import NamedTuple

import msgspec

from recordmill.readers.report.listed import by_cause, first_lines
from recordmill.readers.report.samples import Sample, find_samples
from recordmill.store.layout import ANNOTATIONS
from recordmill.store.versions import Version

_OF_A_CAUSE = 8


class Line(msgspec.Struct, frozen=True):
    """One of annotations.jsonl."""

    key: str
    file: str
    where: str
    name: str = msgspec.field(name="class")
    outcome: str = ""
    reason: str = ""


class Cause(NamedTuple):
    """The annotations that had one thing wrong, and the first of them in each of a few images."""

    total: int
    shown: list[tuple[Line, Sample | None]]


def repairs_by_cause(version: Version) -> list[Cause]:
    """Return the causes among the first lines of annotations.jsonl, the commonest first."""
    commonest = by_cause(first_lines(version, ANNOTATIONS, Line), lambda it: it.reason)
    firsts = [
        list({it.key: it for it in each[::-1]}.values())[::-1][:_OF_A_CAUSE] for each in commonest
    ]
    pictures = find_samples(version, {it.key for each in firsts for it in each})
    return [
        Cause(len(each), [(line, pictures.get(line.key)) for line in shown])
        for each, shown in zip(commonest, firsts, strict=True)
    ]
