"""Laying a recipe's corrections and changes of classes over the labels of any source."""

import difflib
import functools
import json
import re
import unicodedata
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from recordmill.errors import DataError, UsageError
from recordmill.formats.scratch import Blob, load_value, stage_value
from recordmill.reporting.findings import (
    NEW_CORRECTIONS,
    Code,
    Expected,
    Finding,
    Guess,
    Increment,
    Matched,
    Part,
    Question,
)
from recordmill.reporting.rejects import Reject
from recordmill.schemas.class_changes import ClassChanges, class_key
from recordmill.schemas.features import Feature
from recordmill.schemas.manifest import class_names
from recordmill.schemas.settings import setting_of
from recordmill.sources.files.labels import parse_number
from recordmill.store.builds import BuildContext
from recordmill.store.corrections import (
    Corrected,
    Correction,
    corrected_in,
    corrected_part,
    corrections_in_use,
    to_csv,
)
from recordmill.store.layout import CORRECTED, CORRECTIONS
from recordmill.store.parts import stage_part, stage_rejects
from recordmill.store.recorded import recorded_settings
from recordmill.store.versions import open_version
from recordmill.text import natural_order, printable, quoted

Name = TypeVar("Name")
Parse = Callable[[str], Any]
"""Turns a user's text into one class or number, of the label's own type."""

_KEYS = "Keys in --corrections that match no example"
_GONE = "Keys in --corrections whose examples are gone"
_MOVED = "Keys in --corrections whose examples now have another name or line"
_CLASSES = "Classes that --map-class, --drop-class or --retire-class names, but no example has"
_NEW_CLASSES = "Labels in --corrections that are not classes of the source, and so are new classes"
_TYPOS = "Labels in --corrections that are spelled almost like a class of the source"
_ALIKE, _MOST_TYPED = 0.75, 200


def plain_key(key: str) -> str:
    """Return a key without what people do not take for a difference."""
    return unicodedata.normalize("NFC", key.strip()).replace("\\", "/").removeprefix("./")


def with_corrections(context: BuildContext) -> Generator[Finding, None, BuildContext]:
    """Return a context with the rows of the recipe's corrections file, if it has one."""
    recipe = context.recipe
    parent = open_version(context.staging.parent) if context.staging.parent else None
    then = recorded_settings(parent) if parent else {}
    for name in "map_class", "drop_class", "retire_class":  # Only a new name can be a typo.
        names = frozenset(getattr(recipe, name)) - set(then.get(name, ()))
        is_harmless = recipe.allow_recipe_change or name == "retire_class"
        yield Expected(_CLASSES, names, _advice("Check the spelling", is_harmless))
    if not recipe.corrections:
        return context
    from recordmill.sources.corrections_file import read_corrections  # It imports all of tables.

    rows = yield from read_corrections(str(recipe.corrections), context.scratch)
    yield stage_part(CORRECTIONS, "", to_csv(rows), context.scratch)
    yield Code(str(context.corrections_code))
    keys, earlier = frozenset(row.key for row in rows), _earlier(context)
    yield from (Increment(NEW_CORRECTIONS, len(keys - earlier.keys)), Part(CORRECTED, ""))
    # Only if the previous version noted its examples can a deleted one be told from a renamed one.
    old = keys & earlier.keys if parent and parent.has(CORRECTED) else frozenset()
    advice = _advice("Write each as `recordmill head` shows it", recipe.allow_recipe_change)
    yield from (Expected(_KEYS, keys - old, advice), Expected(_GONE, old))
    listed = frozenset(map(class_key, setting_of(recipe.source, "classes") or ()))
    yield from (Matched(_NEW_CLASSES, listed), Matched(_TYPOS, listed))
    return context._replace(corrections=stage_value(rows, context.scratch))


class _Earlier(NamedTuple):
    """How the previous version was corrected."""

    renamed: Mapping[str, str] = {}
    keys: frozenset[str] = frozenset()
    examples: Mapping[str, Corrected] = {}
    """Which example each key named, by that key."""


class Corrections(NamedTuple):
    """A label is corrected by its key first. Then its classes are renamed, or dropped."""

    rows: Mapping[str, Correction] = {}
    changes: ClassChanges = ClassChanges()
    where: str = ""
    earlier: _Earlier = _Earlier()
    may_change: bool = False
    """Whether the user has said that the corrections are right as they are."""

    @classmethod
    def of(cls, context: BuildContext) -> "Corrections":
        """Return those of a build."""
        recipe, rows = context.recipe, _rows(context.corrections) if context.corrections else {}
        where, earlier = printable(recipe.corrections), _earlier(context)
        return cls(rows, recipe.class_changes, where, earlier, recipe.allow_recipe_change)

    def __bool__(self) -> bool:
        return bool(self.rows or self.changes)

    def kept_ids(
        self, previous: Sequence[Name], found: Iterable[object]
    ) -> Generator[Finding, None, list[Name]]:
        """Return the previous classes under today's names. Those of the examples are `found`."""
        taken = frozenset(map(class_key, previous))
        yield Matched(_CLASSES, taken & self.changes.retired)
        yield from (Matched(topic, taken) for topic in (_NEW_CLASSES, _TYPOS) if self.rows)
        used, now = set(map(class_key, found)), self.changes.renamed
        yield from self._typos(used | taken, taken)
        # A class also keeps its id if an earlier renaming of it is changed, or taken back.
        again = {then: now.get(old, old) for old, then in self.earlier.renamed.items()}
        again = {then: new for then, new in again.items() if then not in used and new in used}
        kept = self.in_place(previous, again)
        if self.changes.retires_empty and (empty := set(map(class_key, kept)) - used):
            yield Guess({"retire_class": tuple(sorted(empty | self.changes.retired))})
            return [name for name in kept if class_key(name) not in empty]
        return kept

    def _typos(self, classes: set[str], earlier: frozenset[str]) -> Iterator[Expected]:
        """Expect the source to have each corrected label that is almost another class."""
        labels = {row.label for row in self.rows.values() if not self.may_change}
        given = {
            class_key(name) for label in labels for name in (label, *_several(label))
        } & classes
        typed = sorted(given - earlier)[:_MOST_TYPED]  # Each is compared with every class.
        alike = (it for it in typed if difflib.get_close_matches(it, classes - {it}, 1, _ALIKE))
        yield Expected(_TYPOS, frozenset(alike), _advice("Correct them", self.may_change))

    def in_place(self, classes: Sequence[Name], more: Mapping[str, str] = {}) -> list[Name]:
        """Return classes in id order. One that is renamed keeps its place, as does a merged one."""
        taken, kept, renamed = set(map(class_key, classes)), [], {**more, **self.changes.renamed}
        for name in classes:
            if (new := renamed.get(class_key(name))) and new not in taken:
                taken.add(new)
                name = class_parser(classes)(new)
            kept.append(name)
        return [name for name in kept if class_key(name) not in self.changes.retired]

    def changed(self, classes: Iterable[Name]) -> list[Name]:
        """Return what some of the source's classes become, each once and in their order."""
        classes = list(classes)
        parse = class_parser(classes)
        found = (self._changed(name, parse) for name in classes)
        names = dict.fromkeys(name for name in found if name is not None)
        return [name for name in names if class_key(name) not in self.changes.retired]

    def planned(self, found: Collection[Name], is_list: bool) -> list[Name]:
        """Return the classes that rows will have, which a source must know before it converts."""
        parse = class_parser(found)
        labels = (it.label for it in self.rows.values() if it.label and not it.exclude)
        given = (name for it in set(labels) for name in (_several(it) if is_list else [it]))
        try:
            return self.changed([*found, *map(parse, sorted(given))])
        except UsageError as error:
            raise UsageError(f"--corrections or --map-class: {error}") from None

    def apply(
        self,
        keys: Sequence[str],
        labels: Sequence[Any],
        parse: Parse | None,
        scratch: str,
        may_add: bool = False,
    ) -> Generator[Finding, None, tuple[list[Any], list[bool]]]:
        """Return the new labels of some examples, and which of those stay.

        Without `parse`, a label that is text is a class, and any other is a number. Unless it
        `may_add` labels, an example without one is of a split that has none.
        """
        new, stays, rejects, used, given = [], [], [], set(), set[str]()
        seen = {class_key(name) for label in labels for name in _parts(label)}
        for key, label in zip(keys, labels, strict=True):
            row, why = self.rows.get(plain_key(key)) if self.rows else None, None
            if row:
                used.add(row.key)
                why = "--corrections excludes it" if row.exclude else None
            if row and not why:
                label = self._corrected(row, label, parse, may_add)
                given.update(name for name in _parts(label) if isinstance(name, str))
            if self.changes and not why and (parse or class_names(label)):
                label, why = self._with_classes_changed(key, label, parse or str)
            rejects += [Reject(key, why, False, "excluded")] if why else []
            new.append(label)
            stays.append(not why)
        yield from stage_rejects(rejects, natural_order(rejects[0].key) if rejects else "", scratch)
        yield from self.matched(seen | given)
        if self.rows:
            known = frozenset({*seen, *self.changes.renamed.values()})
            yield from (Matched(topic, frozenset(used)) for topic in (_KEYS, _GONE, _MOVED))
            yield from (Matched(topic, known) for topic in (_NEW_CLASSES, _TYPOS))
            yield Expected(_NEW_CLASSES, frozenset(given))
        return new, stays

    def may_concern(self, keys: Iterable[str], sizes: Iterable[int]) -> list[bool]:
        """Tell which files are corrected, or could be a corrected one under another name."""
        earlier = {example.size for example in self.earlier.examples.values()}
        files = zip(keys, sizes, strict=True)
        return [plain_key(key) in self.rows or size in earlier for key, size in files]

    def follow(self, examples: Iterable[Corrected], by_line: bool = False) -> Iterator[Finding]:
        """Record which example each key names, and stop if a correction has lost its example.

        That happens if a file is renamed or, where keys are `by_line`, if a line is inserted.
        """
        before = self.earlier.examples
        old_keys = {example.hash: key for key, example in before.items() if key in self.rows}
        corrected, advice = [], _advice("Update the keys", self.may_change)
        for example in examples:
            key = plain_key(example.key)
            if key in self.rows:
                corrected.append(replace(example, key=key))
            elif example.hash in old_keys:  # Unless it is a copy, nothing matches that key now.
                yield Expected(_MOVED, frozenset({old_keys[example.hash]}), advice)
        hashes = {example.hash for example in before.values()}
        for example in corrected if by_line and advice else ():
            if example.key in before and example.hash not in hashes:
                yield Question(
                    f"{self.where}: {printable(example.key)} is not the row that it was in the "
                    f"previous version, as a line was inserted, removed or edited. {advice} With "
                    "--key, corrections follow their rows.",
                    _MOVED,
                )
        if corrected:
            yield corrected_part(corrected)

    def matched(self, classes: Iterable[object]) -> Iterator[Finding]:
        """Yield which of the classes that the recipe names are among some of the source's."""
        changes, found = self.changes, set(map(class_key, classes))
        found |= {changes.renamed[name] for name in found & changes.renamed.keys()}
        yield Matched(_CLASSES, frozenset(found & {*changes.renamed, *changes.dropped}))

    def class_of(self, key: str, name: Any, parse: Parse = str) -> Any:
        """Return what one class of an example becomes, or None if it is dropped."""
        if (new := self._changed(name, parse)) is not None and class_key(
            new
        ) in self.changes.retired:
            raise DataError(
                f"--retire-class {printable(new)}: {printable(key)} still has that class. Merge it "
                "into another with --map-class, or leave its examples out with --drop-class."
            )
        return new

    def _changed(self, name: Any, parse: Parse) -> Any:
        new = self.changes.apply(old := class_key(name))
        return name if new == old else new and parse(new)

    def _with_classes_changed(self, key: str, label: Any, parse: Parse) -> tuple[Any, str | None]:
        if not (old := _parts(label)):
            return label, None
        found = [self.class_of(key, name, parse) for name in old]
        if found == old:
            return label, None
        if not (new := list(dict.fromkeys(name for name in found if name is not None))):
            return label, f"--drop-class leaves out {', '.join(map(quoted, old))}"
        return _like(label, new), None

    def _corrected(self, row: Correction, label: Any, parse: Parse | None, may_add: bool) -> Any:
        where = f"{self.where}: the label {quoted(row.label)} for {printable(row.key)}"
        if label is None and not may_add:
            raise DataError(
                f"{where} cannot be applied, as that example's split has no label to correct."
            )
        is_list = isinstance(label, list | tuple)
        if parse is None:
            is_class = all(isinstance(part, str) for part in _parts(label))
            parse = class_key if is_class else _refuse_array if is_list else _number
        try:
            return _like(label, list(map(parse, _several(row.label) if is_list else [row.label])))
        except UsageError as error:
            raise DataError(f"{where}: {error}") from None


NO_CORRECTIONS = Corrections()


def label_parser(feature: Feature) -> Parse:
    """Return what reads a label of some feature from text."""
    if feature.class_names is not None:
        return class_parser(feature.class_names)
    if feature.shape or feature.dtype not in ("float32", "float64", "int64"):
        return _refuse_array
    return _number if feature.dtype.startswith("float") else class_parser([0])


def class_parser(classes: Iterable[Any]) -> Parse:
    """Return what reads a class of the same type as some others from text."""
    types = set(map(type, classes))
    return class_key if types <= {str} else functools.partial(_typed_class, types=types)


def _typed_class(text: str, types: set[type]) -> Any:
    value: Any = parse_number(text)
    if bool in types:
        value = {"true": True, "false": False, "1": True, "0": False}.get(text.lower())
    elif value is not None and value % 1 == 0:
        value = int(value)
    if value is None or (type(value) is float and float not in types):
        expected = (
            "true or false" if bool in types else "a whole number" if types == {int} else "a number"
        )
        raise UsageError(
            f"Found {quoted(text)}, expected {expected}, as the source's labels are. To give them "
            "names, use --map for a table, or --classes for arrays."
        )
    return value


def _number(text: str) -> int | float:
    if (number := parse_number(text)) is None:
        raise UsageError("Expected a plain number such as 1234.5, as the source's labels are.")
    return number


def _refuse_array(text: str) -> None:
    raise UsageError("Only classes and single numbers can be corrected. Edit the source instead.")


def _several(text: str) -> list[str]:
    """Return the classes in `a;b` or `a, b` or, for names that have such marks, in a JSON list."""
    try:
        names = json.loads(text) if text.startswith("[") else None
    except (ValueError, RecursionError):
        names = None
    return [
        str(it).strip()
        for it in (re.split("[;,]", text) if names is None else names)
        if str(it).strip()
    ]


def _parts(label: Any) -> list[Any]:
    return list(label) if isinstance(label, list | tuple) else [] if label is None else [label]


def _like(label: Any, parts: list[Any]) -> Any:
    """A file's classes are a sorted tuple, and a row's a list."""
    if isinstance(label, tuple):
        return tuple(sorted(set(parts)))
    return parts if isinstance(label, list) else parts[0]


@functools.lru_cache(1)
def _rows(blob: Blob) -> dict[str, Correction]:
    return {row.key: row for row in load_value(blob)}


def _advice(remedy: str, is_allowed: bool) -> str:
    """Return how a question ends, or nothing if it has been answered."""
    return "" if is_allowed else f"{remedy}, or pass --allow-recipe-change if that is meant."


def _earlier(context: BuildContext) -> _Earlier:
    parent = context.staging.parent
    return _earlier_in(parent, context.staging.run) if parent else _Earlier()


@functools.lru_cache(1)
def _earlier_in(path: str, run: str) -> _Earlier:
    version = open_version(path)
    rows = corrections_in_use(version)
    examples = corrected_in(version)
    return _Earlier(
        recorded_settings(version).get("map_class", {}),
        frozenset(row.key for row in rows),
        {example.key: example for example in examples},
    )
