"""From the values in all masks to class ids. Indices stay; gray levels and colors are numbered."""

import itertools
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from typing import NamedTuple

from recordmill.errors import DataError, UsageError
from recordmill.formats.images.mask_files import COLOR, as_color
from recordmill.reporting.findings import DatasetWarning, Finding, Guess, Question
from recordmill.reporting.stats import Stats
from recordmill.schemas.annotation_features import ClassMask
from recordmill.schemas.class_changes import ClassChanges
from recordmill.schemas.features import Preprocessing
from recordmill.sources.annotations.mask_survey import Survey
from recordmill.sources.annotations.mask_table import MaskClass
from recordmill.text import printable, quoted, some

_WHITES = frozenset({255, 65_535})
_LEAST_LEVEL_GAP = 21
"""Gray levels are far enough apart to see. Ids are nearer, even 0 and Pascal VOC's last, 20."""
_MOST_UNNAMED_COLORS = 255
_NAME_THEM = "Name the classes with --mask-classes FILE"
_FROM_ZERO = (
    "Its first name is for the id 0. If it is meant for 1, put a name such as background before "
    "it. Otherwise add the missing names at its end."
)


class MaskValues(Stats):
    """The values of any number of masks."""

    found: dict[tuple[int, int], str] = {}
    """Each value and its color in a palette, or else 0, with the first mask that has it."""
    binary: dict[int, str] = {}
    """The first mask of only 0 and 1, the first of only 0 and 255, and under 0 the first other."""
    table: Sequence[MaskClass] = ()

    @classmethod
    def of(cls, survey: Survey) -> "MaskValues":
        """Return those of one mask."""
        pairs = itertools.zip_longest(survey.values, survey.colors, fillvalue=0)
        others = set(survey.values) - {0}
        kind = min(others) if others in ({1}, {255}) else 0
        return cls(dict.fromkeys(pairs, survey.key), {kind: survey.key} if others else {})

    def update(self, other: "MaskValues") -> None:
        for mine, theirs in (self.found, other.found), (self.binary, other.binary):
            mine.update({it: min(key, mine.get(it, key)) for it, key in theirs.items()})  # type: ignore
        self.table = self.table or other.table


class MaskRule(NamedTuple):
    """How to store masks."""

    feature: ClassMask
    by_color: bool
    merged: Mapping[int | None, int] = {}
    """The id that the pixels of some classes are stored with, in place of their own."""

    def changed(self, changes: ClassChanges, has_boxes: bool) -> "MaskRule":
        """Return this rule with classes merged into others, or dropped and so ignored."""
        ids = {name: id_ for id_, name in enumerate(self.feature.classes)}
        merged: dict[int | None, int] = {}
        for name, id_ in ids.items():
            new = changes.apply(name)
            if not has_boxes and (name in changes.retired or (new and new not in ids)):
                raise UsageError(
                    f"{quoted(name)} is a class of masks. It can be merged into another class or "
                    "dropped, but it keeps its id and cannot be retired. Only --mask-classes can "
                    "give it another name."
                )
            if new != name:
                merged[id_] = self.feature.ignore if new is None else ids.get(new, id_)
        return self._replace(merged=merged)

    def ids_of(self, survey: Survey) -> list[int | None]:
        """Return the id of each of a mask's values, or None for one that has no class."""
        return [self.merged.get(id_, id_) for id_ in self._own_ids(survey)]

    def _own_ids(self, survey: Survey) -> list[int | None]:
        feature = self.feature
        if not feature.source_values:
            return [it if it < len(feature.classes) else feature.ignore for it in survey.values]
        values = (survey.colors or map(as_color, survey.values)) if self.by_color else survey.values
        return [feature.source_values.get(_spelled(value)) for value in values]


def plan_masks(
    stats: MaskValues, before: ClassMask | None, steps: Preprocessing
) -> Generator[Finding, None, MaskRule]:
    """Return the rule for all masks, which keeps the ids of the feature `before`."""
    table, values = stats.table, sorted({value for value, _ in stats.found})
    colors = sorted({color or as_color(value) for value, color in stats.found})
    by_color = _are_colors(stats, colors, before)
    if by_color:
        classes, ids = _numbered(_color_names(colors, table), before)
    elif _are_levels(stats, values, before):
        classes, ids = _numbered(_level_names(values, table, before), before)
    else:
        classes, ids = (yield from _indexed(stats, values, before)), {}
    dtype, ignore = ("uint16", 65_535) if len(classes) > 255 else ("uint8", 255)
    shape = (*steps.shape[:2], 1)
    feature = ClassMask(dtype=dtype, shape=shape, classes=classes, ignore=ignore, source_values=ids)  # type: ignore[arg-type]
    if ids:
        pairs = some((f"{value} as {id_}" for value, id_ in ids.items()), 6)
        yield Guess(
            {}, f"Stored the masks' {'colors' if by_color else 'gray levels'} as ids: {pairs}."
        )
    else:
        yield Guess({}, f"Took the masks' values as class ids, and {ignore} as pixels to ignore.")
    return MaskRule(feature, by_color)


def _are_colors(stats: MaskValues, colors: list[int], before: ClassMask | None) -> bool:
    in_color = min((key for (value, _), key in stats.found.items() if value >= COLOR), default="")
    if before and not any(value.startswith("#") for value in before.source_values):
        if in_color:
            raise DataError(
                f"{printable(in_color)} is in color, but the previous version's masks were not. "
                "Repair that mask, or pass --resplit to number the classes afresh."
            )
        return False
    named = {each.color for each in stats.table}
    return bool(before or in_color) or 2 * len(named.intersection(colors)) > len(colors)


def _are_levels(stats: MaskValues, values: list[int], before: ClassMask | None) -> bool:
    listed = _names_by_value(stats.table)
    if stats.binary.keys() == {1, 255} and not listed:
        raise DataError(
            f"{printable(stats.binary[1])} holds 0 and 1, but {printable(stats.binary[255])} holds "
            "0 and 255. The value 255 may be the same class as 1, or mark pixels to ignore. "
            f"{_NAME_THEM}, with the columns value and name."
        )
    if before:
        _check_binary(stats, before)
        return bool(before.source_values)
    if len(set(listed.values())) < len(listed) and listed.get(255) in list(listed.values())[:-1]:
        return True  # Such as 1 and 255 for one class.
    values = sorted(listed) if set(values) <= listed.keys() else values
    if set(values) - {0} in ({255}, {65_535}):
        return True
    if not listed and len(values) < len(stats.table) > max(set(values) - _WHITES, default=0):
        return False  # Its names are for ids, of which the masks use only some.
    gaps = [high - low for low, high in itertools.pairwise(values)]
    has_palette = any(color for _, color in stats.found)
    return not has_palette and min(gaps, default=0) >= _LEAST_LEVEL_GAP and values[-1] < 256


def _names_by_value(table: Sequence[MaskClass]) -> dict[int, str]:
    return {each.value: each.name for each in table if each.value is not None}


def _check_binary(stats: MaskValues, before: ClassMask) -> None:
    """Masks that were all saved again with another white must not lose their class."""
    was = 255 if "255" in before.source_values else 1
    is_new = str(256 - was) not in before.source_values
    has_ids = not before.source_values  # Then the new white would be ignored.
    if (len(before.classes) == 2 or has_ids) and is_new and stats.binary.keys() == {256 - was}:
        had = f"0 and {was}" if len(before.classes) == 2 else "class ids"
        raise DataError(
            f"The masks hold 0 and {256 - was}, but the previous version's masks had {had}. "
            "Save them as they were, or pass --resplit to number the classes afresh."
        )


def _color_names(colors: list[int], table: Sequence[MaskClass]) -> dict[int, str]:
    if table and table[0].color is None:
        raise DataError(
            f"The masks are in color, so their classes need colors. {_NAME_THEM}, with the "
            "columns name, r, g and b."
        )
    if not table and len(colors) > _MOST_UNNAMED_COLORS:
        raise DataError(
            f"The masks have {len(colors):,} colors, so their edges may be blended. {_NAME_THEM}, "
            "with the columns name, r, g and b. All other colors are then ignored."
        )
    return {each.color or 0: each.name for each in table} or {it: _spelled(it) for it in colors}


def _level_names(
    values: list[int], table: Sequence[MaskClass], before: ClassMask | None
) -> dict[int, str]:
    listed = _names_by_value(table)
    if listed.keys() & set(values) - {0}:
        return listed
    earlier = list(map(int, before.source_values if before else ()))
    levels = list(dict.fromkeys([*earlier, *values]))
    if table and len(table) != len(levels):
        raise DataError(
            f"The masks have the gray levels {some(levels, 10)}, but there are {len(table)} names "
            f"for them. {_NAME_THEM}, with the columns value and name."
        )
    return dict(zip(levels, [each.name for each in table] or map(str, levels), strict=True))


def _numbered(
    names: dict[int, str], before: ClassMask | None
) -> tuple[tuple[str, ...], dict[str, int]]:
    """Give each name an id. A value that had no name before keeps its id under its new one."""
    classes, ids = (list(before.classes), dict(before.source_values)) if before else ([], {})
    places = {name: id_ for id_, name in enumerate(classes)}
    for value, name in names.items():
        spelled = _spelled(value)
        if name == spelled and spelled in ids:
            continue
        if name not in places and spelled in places:
            classes[places.setdefault(name, places.pop(spelled))] = name
        elif name not in places:
            places[name] = len(classes)
            classes.append(name)
        ids[spelled] = places[name]
    return tuple(classes), ids


def _indexed(
    stats: MaskValues, values: list[int], before: ClassMask | None
) -> Generator[Finding, None, tuple[str, ...]]:
    """Return a class for every id up to the highest. One without a name has its number."""
    rows = enumerate(stats.table)
    names = {row if each.value is None else each.value: each.name for row, each in rows}
    if not names:
        _check_palettes(stats)
    earlier = dict(enumerate(before.classes if before else ()))
    # A list may name 255 as void. It is a class only if the list's ids run up to it.
    ignored = _WHITES - {255} if {254, 255} <= {*names, *earlier} else _WHITES
    count = max({*values, *names, *earlier} - ignored, default=0) + 1
    if names and (unnamed := [it for it in values if 0 < it < count and it not in names]):
        said = f"Masks have ids that the list of classes lacks: {some(unnamed)}."
        yield (
            Question(f"{said} {_FROM_ZERO}")
            if stats.table[0].value is None
            else DatasetWarning(said)
        )
    classes = [names.get(id_) or earlier.get(id_, str(id_)) for id_ in range(count)]
    repeated = {name for name, times in Counter(classes).items() if times > 1}
    classes = [f"{name} ({id_})" if name in repeated else name for id_, name in enumerate(classes)]
    ids = {name: id_ for id_, name in enumerate(classes)}
    if moved := [name for id_, name in earlier.items() if ids.get(name, id_) != id_]:
        raise DataError(
            f"The list of classes gives other ids than the previous version to {some(moved)}. "
            "Restore their order, or pass --resplit to number them afresh."
        )
    return tuple(classes)


def _check_palettes(stats: MaskValues) -> None:
    """A program that shrinks PNGs gives each its own palette, in which an index is no class."""
    first: dict[int, str] = {}
    for (index, color), key in sorted(stats.found.items()):
        if color and first.setdefault(index, key) != key:
            raise DataError(
                f"The palettes of {printable(first[index])} and {printable(key)} give the index "
                f"{index} different colors. {_NAME_THEM}. Include the columns r, g and b if each "
                "color is a class, and leave them out if each index is a class."
            )


def _spelled(value: int) -> str:
    return f"#{value - COLOR:06x}" if value >= COLOR else str(value)
