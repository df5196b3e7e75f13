"""The lines of a version's JSON Lines files."""

from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

import msgspec

from recordmill.store.versions import Version

T = TypeVar("T")

_MOST_LINES = 200_000


def first_lines(version: Version, name: str, kind: type[T]) -> list[T]:
    """Return as many lines of a file as a report needs, or none if the version has no such file."""
    lines = version.read(name).split(b"\n", _MOST_LINES)[:_MOST_LINES] if version.has(name) else []
    return list(map(msgspec.json.Decoder(kind).decode, filter(None, lines)))


def by_cause(lines: list[T], cause_of: Callable[[T], str]) -> list[list[T]]:
    """Return the lines of each cause, the commonest first."""
    causes = defaultdict(list)
    for line in lines:
        causes[cause_of(line)].append(line)
    return sorted(causes.values(), key=len, reverse=True)
