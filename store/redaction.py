"""Taking the names and the words of erased examples out of a version's small files."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from recordmill.schemas.schema import Schema
from recordmill.store import layout
from recordmill.store.corrections import from_csv, to_csv

_WORD = re.compile(r"""[^\s'"(),;=]+""")
_MARK = "[erased]"


class Redactor:
    """Removes each entry that is about one of some names, and their mentions in sentences."""

    def __init__(self, names: Collection[str]) -> None:
        self._names, self._lengths = names, defaultdict[str, set[int]](set)
        for name in names:  # In a sentence, a bare number is a count.
            if not name.isdecimal() and (word := _WORD.match(name)):
                self._lengths[word[0].rstrip(".:")].add(len(name))

    def text(self, text: str) -> str:
        """Return a sentence with a mark in place of each name."""
        for word in reversed(list(_WORD.finditer(text))):
            start = word.start()
            for length in sorted(self._lengths.get(word[0].rstrip(".:"), ()), reverse=True):
                if text[start : start + length] in self._names:
                    text = text[:start] + _MARK + text[start + length :]
                    break
        return text

    def file(self, name: str, data: bytes) -> bytes:
        """Return one of a version's files without the names."""
        if name == layout.CORRECTIONS:
            return to_csv(it for it in from_csv(data) if it.key not in self._names)
        if name == layout.PROFILE:
            profile = msgspec.json.decode(data)
            pairs = profile.get("duplicates", [])
            kept = [
                it for it in pairs if not any(map(self._is_about, (it["copy"], it["original"])))
            ]
            return data if kept == pairs else msgspec.json.encode(profile | {"duplicates": kept})
        return b"".join(map(self._line, data.splitlines(keepends=True)))

    def _line(self, line: bytes) -> bytes:
        if self._is_about(entry := msgspec.json.decode(line)):
            return b""
        if (reason := self.text(entry.get("reason", ""))) != entry.get("reason", ""):
            return msgspec.json.encode(entry | {"reason": reason}) + b"\n"
        return line

    def _is_about(self, entry: dict[str, Any]) -> bool:
        return any(entry.get(field) in self._names for field in ("key", "a", "b"))


def without_words(schema: Schema, lost: Mapping[tuple[str, str], int]) -> Schema:
    """Return a schema in whose vocabularies a mark stands for each word that train has lost.

    `lost` has how often each feature's word was erased from train. Other words keep their places,
    which are a model's inputs.
    """
    statistics = dict(schema.statistics)
    for name, found in statistics.items():
        words = found.vocabulary or ()
        if any((name, word) in lost for word in words):
            before = zip(words, found.frequencies or [0] * len(words), strict=True)
            counts = [max(count - lost.get((name, word), 0), 0) for word, count in before]
            words = tuple(
                f"[erased {place}]" if (name, word) in lost and not counts[place] else word
                for place, word in enumerate(words)
            )
            statistics[name] = replace(found, vocabulary=words, frequencies=tuple(counts))
    return replace(schema, statistics=statistics)
