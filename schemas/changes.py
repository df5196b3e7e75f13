"""How one version differs from another: in its examples, and in ways that would break a reader."""

from collections.abc import Iterator
from typing import Any

import msgspec

from recordmill.schemas.schema import INPUT_IDS, Schema
from recordmill.text import quoted, shortened

_DETAILS = 4


class ExampleChange(msgspec.Struct, frozen=True):
    """One example that differs, by its key or else by its place, such as `train[17]`."""

    key: str
    split: str
    how: tuple[str, ...] = ()
    """For one that both versions have: any of `content`, `label`, `annotations`, `key`, `split`."""
    old_key: str | None = None
    label: str | None = None
    old_label: str | None = None
    cause: str | None = None
    """Why one was removed: `deleted`, or its cause in rejects.jsonl. None if that is unknown."""
    reason: str | None = None
    cells: dict[str, tuple[Any, Any]] = {}
    """From `diff`: the old and the new value of each feature that differs, but for the label."""
    boxes: dict[str, list[dict[str, Any]]] = {}
    """From `diff`: the boxes that were `added` and `removed`, each a `label` and a `box`."""

    def __str__(self) -> str:
        words = {
            "key": f"was {self.old_key}",
            "label": f"label {self.old_label or 'none'} -> {self.label or 'none'}",
        }
        details = {
            "content": [f"{n} {_shown(a)} -> {_shown(b)}" for n, (a, b) in self.cells.items()],
            "annotations": [
                f"{how} {it['label']} at {it['box']}"
                for how, each in self.boxes.items()
                for it in each
            ],
        }
        said = [
            None if self.key.startswith(f"{self.split}[") else self.split,
            None if "label" in self.how else self.label or self.old_label,
            *(words.get(it, f"new {it}") for it in self.how if not details.get(it)),
            *(it for each in details.values() for it in each[:_DETAILS]),
            f"and {more:,} more"
            if (more := sum(len(it[_DETAILS:]) for it in details.values()))
            else None,
        ]
        name = f"{self.key} ({', '.join(filter(None, said))})" if any(said) else self.key
        is_fault = self.cause in ("invalid", "unreadable")
        why = (
            f"still there, but unreadable or invalid: {self.reason}"
            if is_fault
            else self.reason or self.cause
        )
        return f"{name}: {why}" if why else name


class Changes(msgspec.Struct, frozen=True):
    """How many examples a build has added, changed and removed, and the first of each."""

    added: int
    changed: int
    removed: int
    examples: dict[str, list[ExampleChange]]


class SchemaChange(msgspec.Struct, frozen=True):
    """One difference in one feature. `before` or `after` is None where there was no such one."""

    feature: str
    before: str | None
    after: str | None
    breaking: bool = False

    def __str__(self) -> str:
        if self.before is None:
            return f"{quoted(self.feature)} is new: {self.after}"
        now = f"is {self.after}" if self.after else "is gone"
        return f"{quoted(self.feature)} {now}, but was {self.before}"


def schema_changes(old: Schema, new: Schema) -> Iterator[SchemaChange]:
    """Yield the differences in features. Classes and statistics are not among them."""
    for name in {**old.features, **new.features}:
        before, after = (_describe(schema, name) for schema in (old, new))
        if before != after:
            is_lost = not after or old.label == name != new.label
            breaking = before and (is_lost or not new[name].can_replace(old[name]))
            yield SchemaChange(name, before, after, bool(breaking))
    yield from changed_meanings(old, new)


def changed_meanings(old: Schema, new: Schema) -> Iterator[SchemaChange]:
    """Yield the features whose values are made in another way, which their types cannot show."""
    if old.transformed or new.transformed:  # Then the schema does not say how.
        return
    for name in shared_features(old, new):
        before, after = (meaning(schema, name) for schema in (old, new))
        for flag in (flag for flag in before | after if before.get(flag) != after.get(flag)):
            then, now = (
                f"made with {flag} {each[flag]}" if flag in each else f"made without {flag}"
                for each in (before, after)
            )
            yield SchemaChange(name, then, now)


def meaning(schema: Schema, name: str) -> dict[str, object]:
    """Return the settings that give a feature's values their meaning, by flag."""
    column, settings = schema.columns.get(name), schema[name].settings()
    if name == INPUT_IDS and schema.tokenizer:
        return {"--tokenizer": f"sha256:{schema.tokenizer.digest}"}
    return {"--map": column.map, **settings} if column and column.map else settings


def newly_optional(old: Schema, new: Schema) -> list[str]:
    """Return the features, other than the label, that every example had and some now lack."""
    shared = (name for name in new.features if name in old.features and not new.is_target(name))
    return [name for name in shared if new[name].optional and not old[name].optional]


def shared_features(old: Schema, new: Schema) -> list[str]:
    """Return the features that both schemas store in the same way."""
    both = filter(old.features.__contains__, new.features)
    return [name for name in both if old[name].describe() == new[name].describe()]


def stores_alike(old: Schema, new: Schema) -> bool:
    """Whether a record of the old schema is also one of the new, if class ids were kept."""

    def stored(schema: Schema) -> object:
        features = [(name, f.describe()) for name, f in schema.features.items()]
        return schema.label, schema.folds, schema.tokenizer, features

    return stored(old) == stored(new) and old.classes == new.classes[: len(old.classes)]


def _shown(value: object) -> str:
    return (
        "missing"
        if value is None
        else quoted(value, 30)
        if isinstance(value, str)
        else shortened(value, 30)
    )


def _describe(schema: Schema, name: str) -> str | None:
    if name not in schema.features:
        return None
    optional = ", optional" if schema[name].optional else ""
    role = ", the label" if name == schema.label else ""
    return schema[name].describe() + optional + role
