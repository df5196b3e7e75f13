"""A dataset's objects by class and size, and its annotations that were mended or dropped."""

from collections import defaultdict
from typing import NamedTuple

import msgspec

from recordmill.readers.overlay import class_color
from recordmill.readers.report.lookup import find_positions
from recordmill.readers.report.samples import Sample, samples_at
from recordmill.schemas.profile import Profile
from recordmill.store.layout import ANNOTATIONS
from recordmill.store.versions import Version

_READ = 200_000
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


class ClassRow(NamedTuple):
    """One class. Only objects have sizes."""

    name: str
    color: str
    sizes: tuple[int, ...]


def class_rows(version: Version, profile: Profile) -> list[ClassRow]:
    """Return each class with its color in the pictures."""
    sizes = profile.object_sizes or {}
    return [
        ClassRow(
            name, "#" + bytes(class_color(id_)).hex(), sizes.get(name, (0, 0, 0)) if sizes else ()
        )
        for id_, name in enumerate(map(str, version.schema.classes))
    ]


def repairs_by_cause(version: Version) -> list[Cause]:
    """Return the causes among the first lines of annotations.jsonl, the commonest first."""
    causes = defaultdict(list)
    for data in filter(None, version.read(ANNOTATIONS).split(b"\n", _READ)[:_READ]):
        line = msgspec.json.decode(data, type=Line)
        causes[line.reason].append(line)
    commonest = sorted(causes.values(), key=len, reverse=True)
    firsts = [
        list({it.key: it for it in each[::-1]}.values())[::-1][:_OF_A_CAUSE] for each in commonest
    ]
    pictures = samples_at(
        version, find_positions(version, {it.key for each in firsts for it in each})
    )
    return [
        Cause(len(each), [(line, pictures.get(line.key)) for line in shown])
        for each, shown in zip(commonest, firsts, strict=True)
    ]
