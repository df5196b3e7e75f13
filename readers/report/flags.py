"""What a person should look at: suspects, copies, repairs, disputed labels and recent changes."""

import math
from collections.abc import Iterator

import msgspec

from recordmill.readers.diff import Difference
from recordmill.readers.report.listed import first_lines
from recordmill.readers.report.predictions import Judged
from recordmill.schemas.flaws import FLAG_WORDS, NearDuplicate, Suspect
from recordmill.schemas.schema import Schema
from recordmill.store.layout import ANNOTATIONS, NEAR_DUPLICATES, SUSPECTS
from recordmill.store.profile import read_profile
from recordmill.store.versions import Version

WORDS = FLAG_WORDS | {
    "wrong_label": "likely wrong label",
    "outlier": "outlier",
    "near_duplicate": "near-duplicate",
    "disputed": "disputed label",
    "mended": "repaired annotation",
    "dropped": "dropped annotation",
}
"""What the page calls each flag, if not by its name."""


class Flag(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One reason to look at one example."""

    name: str
    key: str
    note: str = ""
    score: float | None = None
    suggested: str | None = None
    other: str = ""
    """The key of its copy or near-duplicate."""
    other_id: int = -1
    box: tuple[float, ...] | None = None


class Repair(msgspec.Struct, frozen=True):
    """A line of annotations.jsonl."""

    key: str
    file: str
    where: str
    name: str = msgspec.field(name="class")
    outcome: str = ""
    reason: str = ""
    box: tuple[float, ...] | None = None


def stored_flags(version: Version) -> Iterator[Flag]:
    """Yield what the version's own files say."""
    for it in first_lines(version, SUSPECTS, Suspect):
        if it.key:
            yield Flag(it.flag, it.key, it.reason, it.score, it.suggested)
    for pair in first_lines(version, NEAR_DUPLICATES, NearDuplicate):
        for own, other, split in (pair.a, pair.b, pair.splits[1]), (pair.b, pair.a, pair.splits[0]):
            note = f"it looks like {other}, which {f'is in {split}' if split else 'was dropped'}"
            yield Flag("near_duplicate", own, note, pair.score, other=other)
    for copies in read_profile(version).duplicates:
        for one, twin in (copies.copy, copies.original), (copies.original, copies.copy):
            yield Flag("duplicate", one.key, f"it is identical to {twin.key}", other=twin.key)
    for line in first_lines(version, ANNOTATIONS, Repair):
        place = " ".join(filter(None, [line.file, line.where, line.name]))
        yield Flag(line.outcome, line.key, f"{place}: {line.reason}", box=line.box)


def disputed_flags(judged: Judged, schema: Schema) -> Iterator[Flag]:
    """Yield the labels that a model's predictions dispute."""
    for it in judged.disputed:
        said = str(schema.classes[it.predicted])
        note = f"the model says {said}" + ("" if math.isnan(it.score) else f" ({it.score:.2f})")
        yield Flag("disputed", it.key, note, float(it.margin), said)


def changed_flags(difference: Difference) -> Iterator[Flag]:
    """Yield the examples that are new or edited since the version before."""
    yield from (Flag("added", it.key) for it in difference.added)
    for it in difference.changed:
        yield Flag(
            "relabelled" if {"label", "annotations"} & set(it.how) else "edited", it.key, str(it)
        )
