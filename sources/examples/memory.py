"""Arrays and dicts that a program hands over, to blocks in scratch."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np
from msgspec.structs import replace

from recordmill.errors import BadInputError, UsageError
from recordmill.formats.checksums import digest
from recordmill.formats.draws import Hashes
from recordmill.formats.images.pixels import JpegPixels
from recordmill.reporting.findings import Finding
from recordmill.reporting.rejects import Reject
from recordmill.schemas.arrays import Examples
from recordmill.schemas.features import Feature, Image, Number
from recordmill.schemas.schema import Schema
from recordmill.schemas.settings import SPLIT_NAMES, is_split_name
from recordmill.sources.examples.elements import (
    Element,
    as_array,
    checked,
    checked_like,
    checked_result,
    into_blocks,
)
from recordmill.sources.examples.stats import (
    Loaded,
    Roles,
    Spooled,
    rows_in_a_block,
)
from recordmill.sources.origin import Origin
from recordmill.store.builds import BuildContext
from recordmill.store.parts import stage_rejects
from recordmill.store.recorded import previous_classes
from recordmill.text import printable, quoted, some

SPLIT = "__split__"
"""The entry of a PCollection's element that names the split which it was read from."""


def spool(
    data: Mapping[str, Any] | Iterable[Any], scratch: str, links: Mapping[str, Hashes] = {}
) -> list[Spooled]:
    """Stage a dict of arrays with a row for each example, or an iterable of dicts."""
    blocks = _of_arrays(data) if isinstance(data, Mapping) else blocks_of_dicts(data)
    blocks = (it._replace(links={n: each[it.lines] for n, each in links.items()}) for it in blocks)
    return [Spooled.of(Origin("example", block.first_line), block, scratch) for block in blocks]


def rough_size(element: Any) -> int:
    """Return about how much memory an element takes."""
    values = element.values() if isinstance(element, Mapping) else [element]
    return sum(
        128 + getattr(v, "nbytes", 0) + (len(v) if isinstance(v, Sized) else 0) for v in values
    )


def kept_schema(schema: Schema, source: Examples, previous: str | None) -> Schema | None:
    """Return the features of a dataset's examples when they are written again, and their roles.

    None if they are to be inferred: records have annotations only with their own label.
    """
    dropped, label = source.drop or (), source.label or schema.label
    features = {name: _lossless(it) for name, it in schema.features.items() if name not in dropped}
    if schema.annotations.keys() & features and (label != schema.label or label in dropped):
        return None
    if label in features and (names := features[label].class_names):
        # A dataset whose classes are the bare ids goes on with them.
        earlier = previous_classes(previous, label)
        has_ids = any(isinstance(it, int) and it not in names for it in earlier)
        if has_ids or source.classes or source.task:
            features[label] = Number(dtype="int64", shape=features[label].shape)
    roles = {role: it for role in ("label", "key") if (it := getattr(schema, role)) in features}
    return Schema(features=features, **roles)


def _lossless(feature: Feature) -> Feature:
    """The pixels have been decoded, and a second JPEG would change them. `auto` makes a PNG."""
    if not (isinstance(feature, Image) and feature.encoding in ("jpeg", "original")):
        return feature
    return replace(feature, encoding="auto", preprocessing=replace(feature.steps, encoding="auto"))


def spool_elements(
    elements: list[Any], context: BuildContext, split_column: str | None, roles: Roles
) -> Iterator[Spooled | Finding]:
    """Stage some elements of a PCollection, which have neither an order nor a number."""
    source, rejects, by_split = context.recipe.source, [], defaultdict(list)
    assert isinstance(source, Examples)
    for number, element in enumerate(elements):
        try:
            split, example = _split_and_example(element, split_column, context.features)
            if expected := _expected(split, source, context):
                by_split[split].append((number, checked(example, expected)))
            else:
                by_split[split].append((number, checked_result(example, roles.features)))
        except BadInputError as error:
            name = element.get(source.key or roles.key) if isinstance(element, Mapping) else None
            name = quoted(element, 80) if name is None else name
            rejects.append(Reject(printable(name), str(error)))
    for split, examples in by_split.items():
        for block in into_blocks(examples):
            origin = Origin(f"bundle-{os.urandom(6).hex()}", 0, split)
            block = block._replace(roles=roles, jpegs=_jpegs(elements[n] for n in block.lines))
            yield Spooled.of(origin, block, context.scratch)
    yield from stage_rejects(rejects, digest(repr(rejects).encode()), context.scratch)


def _jpegs(elements: Iterable[Mapping[str, Any]]) -> dict[str, dict[int, bytes]]:
    found: dict[str, dict[int, bytes]] = {}
    for row, element in enumerate(elements):
        for name, value in element.items():
            if isinstance(value, JpegPixels) and value.jpeg:
                found.setdefault(name, {})[row] = value.jpeg
    return found


def _split_and_example(
    element: Any, column: str | None, features: Mapping[str, Feature] | None
) -> tuple[str | None, Any]:
    if not isinstance(element, Mapping):
        return None, element
    entry = column if column and element.get(column) is not None else SPLIT
    split = element.get(entry)
    if split is not None and not (isinstance(split, str) and is_split_name(split := split.lower())):
        raise BadInputError(f"{quoted(entry)}: found {quoted(split)}, expected a split's name")
    example = {
        name: value
        for name, value in element.items()
        if name not in (column, SPLIT) or name in (features or ())
    }
    return split and SPLIT_NAMES.get(split, split), example


def _expected(
    split: str | None, source: Examples, context: BuildContext
) -> Mapping[str, Feature] | None:
    """Return the features of a split. A held-out one may have no labels."""
    features, label = context.features, source.label
    if features and label and split not in (None, "train"):
        return {**features, label: replace(features[label], optional=True)}
    return features


def _of_arrays(data: Mapping[str, Any]) -> Iterator[Loaded]:
    try:
        lengths = {name: len(values) for name, values in data.items()}
    except TypeError:
        lengths = {}
    if len(set(lengths.values())) != 1 or not all(isinstance(name, str) for name in data):
        found = (
            some(f"{name} has {count:,}" for name, count in lengths.items()) or "not all have rows"
        )
        raise UsageError(f"Expected arrays by name, all with the same number of rows, but {found}.")
    count = max(lengths.values())
    if not all(isinstance(each, np.ndarray) and each.dtype != object for each in data.values()):
        rows = zip(*data.values(), strict=True)
        yield from blocks_of_dicts(dict(zip(data, row, strict=True)) for row in rows)
        return
    size = sum(each.nbytes for each in data.values())
    step = rows_in_a_block(size // (count or 1))
    for start in range(0, count, step):
        try:
            values = {name: as_array(each[start : start + step]) for name, each in data.items()}
        except ValueError as error:
            raise UsageError(f"Found {error}, expected arrays of numbers or strings.") from None
        yield Loaded(np.arange(start, min(start + step, count)), values)


def blocks_of_dicts(elements: Iterable[Any]) -> Iterator[Loaded]:
    """Gather dicts into blocks. A feature keeps the dtype and the axes that it first has."""
    rejects: dict[int, str] = {}
    first: dict[str, Feature] = {}

    def fitting() -> Iterator[tuple[int, Element]]:
        for number, element in enumerate(elements):
            try:
                yield number, checked_like(element, first)
            except BadInputError as error:
                rejects[number] = str(error)

    return (each._replace(roles=Roles(widens=True)) for each in into_blocks(fitting(), rejects))
