"""What a build tells people of classes that it has emptied or retired."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from recordmill.schemas.class_changes import ClassChanges, class_key
from recordmill.schemas.manifest import SplitInfo
from recordmill.schemas.schema import Schema
from recordmill.store.versions import Version
from recordmill.text import some

SMALL_CLASS = 5
"""Fewer examples than this, as a typo has, say little when they go."""
_SHOWN = 20


def warn_of_classes(
    previous: Version, schema: Schema, splits: Mapping[str, SplitInfo], changes: ClassChanges
) -> Iterator[str]:
    """Yield the classes that have just lost their last example, and every id that has moved."""
    then, now = (list(map(class_key, each.classes)) for each in (previous.schema, schema))
    before = class_sizes(previous.schema, previous.manifest.splits.values())
    emptied = before.keys() - class_sizes(schema, splits.values())
    if names := [name for name in now if name in emptied]:
        is_mask = schema[str(schema.label)].is_annotation
        advice = "" if is_mask else " --retire-empty-classes removes them."
        lost = f"Classes that have lost all their examples, and keep their ids: {some(names)}."
        yield lost + advice
    if retired := [name for name in then if name in changes.retired]:
        ids = {name: id_ for id_, name in enumerate(now)}
        kept = {
            name if name in ids else changes.renamed.get(name, name): id_
            for id_, name in enumerate(then)
            if name not in retired
        }
        moved = [
            f"{it} ({id_} -> {ids[it]})" for it, id_ in kept.items() if ids.get(it, id_) != id_
        ]
        effect = (
            f"These classes get new ids, so earlier models no longer match: {some(moved, _SHOWN)}"
        )
        yield f"Retired {some(retired, _SHOWN)}. {effect if moved else 'No other id moves'}."


def class_sizes(schema: Schema, splits: Iterable[SplitInfo]) -> Counter[str]:
    """Count each class in some splits together."""
    sizes: Counter[str] = Counter()
    for split in splits:
        for name, count in zip(schema.classes, split.class_counts, strict=False):
            sizes[class_key(name)] += count
    return +sizes
