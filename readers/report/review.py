"""What a person should look at: near-duplicates, suspects, disputed labels and recent changes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from recordmill.readers.columns import read_keys, read_values
from recordmill.readers.dataset import Dataset
from recordmill.readers.diff import Difference
from recordmill.readers.pictures import picture_names
from recordmill.readers.report.listed import first_lines
from recordmill.readers.report.predictions import Judged
from recordmill.readers.report.samples import Sample, find_samples
from recordmill.schemas.changes import ExampleChange
from recordmill.schemas.flaws import FLAG_WORDS, NearDuplicate, Suspect
from recordmill.schemas.schema import Schema
from recordmill.store.corrections import Correction, from_csv
from recordmill.store.layout import CORRECTIONS, NEAR_DUPLICATES, SUSPECTS

_MOST, _OF_A_FLAG = 100, 50


class Card(NamedTuple):
    """One example, and why it is shown."""

    flag: str
    key: str
    found_by: str
    """What `find_positions` knows it by."""
    split: str
    label: str
    note: str
    suggestion: str = ""
    sample: Sample | None = None


class Review(NamedTuple):
    """The first cards of each flag, the suspect columns, and the corrections in use."""

    cards: dict[str, list[Card]]
    columns: list[Suspect]
    corrections: list[Correction]


def review_of(data: Dataset, difference: Difference | None, judged: Judged | None) -> Review:
    """Return the cards of a version."""
    suspects = first_lines(version := data._version, SUSPECTS, Suspect)
    pairs = first_lines(version, NEAR_DUPLICATES, NearDuplicate)
    added, changed = (difference.added, difference.changed) if difference else ([], [])
    if data._is_narrowed:
        keys = {it for split in data.values() for it in read_values(split.reader, "key")}
        keys = {
            *map(str, keys),
            *(it for split in data.values() for it in read_keys(split.reader, split.schema)),
        }
        suspects = [it for it in suspects if it.column or it.key in keys]
        pairs = [it for it in pairs if it.a in keys or it.b in keys]
        added, changed = ([it for it in each if it.key in keys] for each in (added, changed))
        judged = judged and judged._replace(
            disputed=[it for it in judged.disputed if it.key in keys]
        )
    relabelled = [it for it in changed if {"label", "annotations"} & set(it.how)]
    cards = [
        *_pair_cards(pairs),
        *_suspect_cards(suspects),
        *(_disputed_cards(judged, version.schema) if judged else ()),
        *_change_cards(added, "added", version.schema),
        *_change_cards(relabelled, "relabelled", version.schema),
    ]
    samples = find_samples(version, {it.found_by for it in cards} - {""})
    by_flag = defaultdict(list)
    for card in cards:
        by_flag[card.flag].append(card._replace(sample=samples.get(card.found_by)))
    corrections = from_csv(version.read(CORRECTIONS)) if version.has(CORRECTIONS) else []
    return Review(dict(by_flag), [it for it in suspects if it.column], corrections)


def _pair_cards(pairs: list[NearDuplicate]) -> Iterator[Card]:
    """Yield two cards for each pair: first those across splits, then those of two labels."""
    pairs.sort(key=lambda it: (not it.is_across_splits, it.labels[0] == it.labels[1], -it.score))
    for pair in pairs[:_MOST]:
        keys, note = (pair.a, pair.b), f"{pair.score:.3f}"
        for key, name, split, label in zip(
            keys, pair.hashes or keys, pair.splits, pair.labels, strict=True
        ):
            yield Card(
                "near-duplicate", key, name if split else "", split or "dropped", label, note
            )


def _suspect_cards(suspects: list[Suspect]) -> Iterator[Card]:
    seen = Counter[str]()
    for it in suspects:
        seen[it.flag] += 1
        if it.key and seen[it.flag] <= _OF_A_FLAG:
            yield Card(
                FLAG_WORDS[it.flag],
                it.key,
                it.hash or it.key,
                it.split or "",
                it.label or "",
                it.reason,
            )


def _disputed_cards(judged: Judged, schema: Schema) -> Iterator[Card]:
    for it in judged.disputed[:_MOST]:
        label, said = (str(schema.classes[id_]) for id_ in (it.label, it.predicted))
        note = f"the model says {said}" + ("" if math.isnan(it.score) else f" ({it.score:.2f})")
        place = "{}[{}]".format(*it.position)
        yield Card("disputed label", it.key, place, it.position.split, label, note, said)


def _change_cards(changes: Sequence[ExampleChange], flag: str, schema: Schema) -> Iterator[Card]:
    for it in changes[:_MOST] if picture_names(schema) else ():
        note = f"was {it.old_label or 'unlabelled'}" if "label" in it.how else ""
        yield Card(flag, it.key, it.key, it.split, it.label or "", note)
