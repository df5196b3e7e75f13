"""Noticing that `--duration` would cut recordings short of the words that go with them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from recordmill.errors import BadInputError
from recordmill.formats.audio import read_seconds
from recordmill.formats.lists import values_of
from recordmill.reporting.findings import Question
from recordmill.reporting.stats import Stats
from recordmill.schemas.features import Waveform
from recordmill.schemas.schema import Schema
from recordmill.schemas.settings import setting_of
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.files.decoding import plain_columns, read_part
from recordmill.sources.files.table import FileTable, files_by_feature
from recordmill.store.builds import BuildContext
from recordmill.store.parts import for_each_file
from recordmill.text import printable, quoted

_NAME = re.compile(
    r"(?i)transcri|translat|sentence|caption|phoneme|lyric|^utterance$|(^|[\W_])(text|words)$"
)
# Three words, or a few characters of Thai, Japanese or Chinese, which have no spaces.
_PHRASE = re.compile(r"\S\s+\S+\s+\S|[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{5}")
_SAMPLED = 200


class CutClips(Stats):
    """The recordings that `--duration` cuts, and that have a text which may be their transcript."""

    texts: dict[str, dict[str, str]] = {}
    """By column, the texts of the first few by their keys."""
    longest: tuple[float, str] = (0, "")
    """Its seconds and its key."""

    def update(self, other: "CutClips") -> None:
        self.longest = max(self.longest, other.longest)
        for column, texts in other.texts.items():
            both = self.texts.get(column, {}) | texts
            self.texts[column] = dict(sorted(both.items())[:_SAMPLED])

    def questions(self) -> Iterator[Question]:
        """Yield a question if a column is named as transcripts are, or has a phrase for each."""
        seconds, key = self.longest
        for column, texts in self.texts.items():
            phrases = set(filter(_PHRASE.search, texts.values()))
            if _NAME.search(column) or 2 * len(phrases) > len(texts):
                yield Question(
                    f"--duration would cut recordings such as {printable(key)} ({seconds:.2f} s), "
                    f"while {quoted(column)} keeps all of their words. Pass --long-clips drop to "
                    "leave those recordings out, or --long-clips cut if the text still fits. "
                    "Without --duration, each keeps its length.",
                    topic="--long-clips",
                )


def find_cut_clips(files: FileTable, context: BuildContext) -> Iterator[CutClips]:
    """Yield what is cut of some inputs. Reused records count too, as their texts may be new."""
    source, draft = context.recipe.source, context.plan.schema
    if not setting_of(source, "duration") or setting_of(source, "long_clips"):
        return
    keys, texts = values_of(files["key"]), _likely_texts(plain_columns(files, draft), draft)
    for feature, own in zip(draft.files.values(), files_by_feature(files), strict=True):
        if not (texts and isinstance(feature, Waveform)):
            continue
        clips = {row: clip for row, clip in enumerate(own) if clip}
        lengths = for_each_file(_seconds, list(clips.values()))
        cut = {
            r: it for r, it in zip(clips, lengths, strict=True) if feature.preprocessing.cuts(it)
        }
        of_cut = {
            column: {keys[row]: values[row] for row in cut if values[row]}
            for column, values in texts.items()
        }
        if cut:
            longest = max((seconds, clips[row].key) for row, seconds in cut.items())
            yield CutClips({column: it for column, it in of_cut.items() if it}, longest)


def _likely_texts(columns: Mapping[str, pa.Array], draft: Schema) -> dict[str, list[str]]:
    """Return the columns that could be transcripts, by their names in the source."""
    found = {}
    for name, column in columns.items():
        texts = list(map(_text, column.to_pylist()))
        in_source = draft.columns[name].name if name in draft.columns else name
        if name != draft.key and (_NAME.search(in_source) or any(map(_PHRASE.search, texts))):
            found[in_source] = texts
    return found


def _text(value: Any) -> str:
    parts = value if isinstance(value, list) else [value]
    return max((part for part in parts if isinstance(part, str)), key=len, default="")[:200]


def _seconds(file: SourceFile) -> float:
    found = read_part(file, read_seconds)
    return 0 if isinstance(found, BadInputError) else found  # Decoding will name the fault.
