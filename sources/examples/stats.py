"""Blocks of examples, and what any number of them hold."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recordmill.errors import DataError
from recordmill.features.class_ids import MAX_CLASSES, MinusOne
from recordmill.formats.scratch import Blob, load_value, stage_value
from recordmill.reporting.stats import Stats
from recordmill.schemas.base_feature import ClassName, Shape
from recordmill.schemas.features import Feature
from recordmill.sources.origin import Origin
from recordmill.text import printable, quoted

BLOCK_BYTES = 8 * 2**20
BLOCK_ROWS = 2**15

_SMALL_INTEGERS = {"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"}

Values = NDArray[Any] | list[NDArray[Any] | None]
"""One feature of consecutive examples. In a list shapes may vary, and None is a missing value.

Text and bytes are arrays of objects. An array of single values is masked if any is missing.
"""


class Roles(NamedTuple):
    """What a source knows of its features without being told."""

    label: str | None = None
    key: str | None = None
    image: str | None = None
    classes: Mapping[str, Sequence[ClassName]] = {}
    """The classes of each feature that holds their ids."""
    flat: frozenset[str] = frozenset()
    """The features that come as lists, even where they are single values."""
    dropped: frozenset[str] = frozenset()
    """Those that it has left out already, as it was asked to."""
    widens: bool = False
    """Whether a feature's int64 values may become float64, to join others."""
    features: Mapping[str, Feature] = {}
    """What they were before a user's pipeline. Each stays so if its values allow."""


class Loaded(NamedTuple):
    """A block's examples. `lines` number them within their file."""

    lines: NDArray[np.int64]
    values: Mapping[str, Values]
    roles: Roles = Roles()
    rejects: Mapping[int, str] = {}
    jpegs: Mapping[str, Mapping[int, bytes]] = {}
    """The files that images were decoded from, by feature and row."""
    folds: pa.Array | None = None
    """The texts of `--fold-column`, once that is taken out of the values."""
    links: Mapping[str, NDArray[np.uint64]] = {}
    """What kept them together in the dataset that they come from."""

    @property
    def first_line(self) -> int:
        """The number of its first example, rejected or not."""
        return min([*self.lines[:1].tolist(), *self.rejects])


class ExampleBlock(Protocol):
    """Consecutive examples that can be loaded by themselves."""

    @property
    def origin(self) -> Origin: ...

    def load(self) -> Loaded: ...


class Spooled(NamedTuple):
    """A block in a scratch file."""

    origin: Origin
    blob: Blob

    @classmethod
    def of(cls, origin: Origin, loaded: Loaded, scratch: str) -> "Spooled":
        """Stage a block."""
        return cls(origin, stage_value(loaded, scratch))

    def load(self) -> Loaded:
        """Return its examples."""
        loaded: Loaded = load_value(self.blob)
        return loaded


class Kind(NamedTuple):
    """What one feature's values have in common. `dtype` is NumPy's name, text, bytes or nothing."""

    dtype: str
    shape: Shape
    place: tuple[str, int]
    """Where the feature first occurs: its block's order, and its position there."""
    file: str
    widens: bool = False

    def joined(self, other: "Kind", name: str) -> "Kind":
        """Return the kind that covers both, or raise."""
        first, second = sorted([self, other], key=lambda kind: kind.place)
        if len(self.shape) != len(other.shape) and "" in (self.dtype, other.dtype):
            typed = self if self.dtype else other  # [] has as many axes as its like.
            if typed.shape:
                return typed._replace(shape=(None, *typed.shape[1:]), place=first.place)
        dtypes = {self.dtype, other.dtype} - {""}
        if self.widens and dtypes == {"int64", "float64"}:
            dtypes = {"float64"}
        elif dtypes == {"text", "bytes"}:
            dtypes = {"bytes"}
        elif dtypes <= _SMALL_INTEGERS and dtypes and not self.shape:  # As labels often differ.
            dtypes = {np.result_type(*dtypes).name}
        if len(dtypes) > 1 or len(self.shape) != len(other.shape):
            raise DataError(
                f"Feature {quoted(name)} is {first.dtype} {first.shape} in "
                f"{printable(first.file)}, but {second.dtype} {second.shape} in "
                f"{printable(second.file)}. A feature needs one dtype and one number of axes. "
                "Convert them, or leave it out with --drop."
            )
        shape = tuple(a if a == b else None for a, b in zip(self.shape, other.shape, strict=True))
        return first._replace(dtype=min(dtypes, default=""), shape=shape)


class ExampleStats(Stats):
    """The order in which blocks are added makes no difference."""

    rows: int = 0
    roles: Roles = Roles()
    kinds: dict[str, Kind] = {}
    dropped: set[str] = set()
    labels: set[Any] | None = set()
    """The label's distinct values, or None if they are too many to be classes."""
    label_sizes: set[tuple[str | None, int]] = set()
    """Each predefined split, or None for the rest, with its labels' lengths, up to 2."""
    minus_one: MinusOne = set()

    def update(self, other: "ExampleStats") -> None:
        """Take in another's blocks."""
        self.rows += other.rows
        named = max(
            self.roles, other.roles, key=lambda roles: (sum(map(bool, roles[:4])), str(roles[:4]))
        )
        self.roles = named._replace(
            flat=self.roles.flat | other.roles.flat,
            features=self.roles.features or other.roles.features,
        )
        for name, kind in other.kinds.items():
            self.add(name, kind)
        labels = None if self.labels is None or other.labels is None else self.labels | other.labels
        self.labels = labels if labels is None or len(labels) <= MAX_CLASSES else None
        self.dropped |= other.dropped
        self.label_sizes |= other.label_sizes
        self.minus_one |= other.minus_one

    def ordered_kinds(self) -> dict[str, Kind]:
        """Return each feature's kind, in the source's order."""
        kinds = sorted(self.kinds.items(), key=lambda item: item[1].place)
        singles = {name for name, kind in kinds if name in self.roles.flat and kind.shape == (1,)}
        return {name: kind._replace(shape=()) if name in singles else kind for name, kind in kinds}

    def add(self, name: str, kind: Kind) -> None:
        """Take in some values of one feature."""
        self.kinds[name] = self.kinds.get(name, kind).joined(kind, name)

    def add_labels(self, values: Values, split: str | None) -> None:
        """Take in some of the label's values. Only single ones can be classes."""
        if isinstance(values, list):
            if not (found := [each.ravel() for each in values if each is not None]):
                return
            sizes, flat = set(map(len, found)), np.concatenate(found)
        else:
            sizes, flat = {math.prod(values.shape[1:])}, np.ma.compressed(values)
            if values.size and not flat.size:
                return
        distinct = None
        if max(sizes) <= 1:
            distinct = set((flat if flat.dtype == object else np.unique(flat)).tolist())
        label_sizes = {(split, min(n, 2)) for n in sizes}
        minus_one = {(split, it in (-1, "-1")) for it in ([None] if distinct is None else distinct)}
        self.update(ExampleStats(labels=distinct, label_sizes=label_sizes, minus_one=minus_one))


def stats_of_block(origin: Origin, loaded: Loaded, label: str | None) -> ExampleStats:
    """Return the stats of one block."""
    stats = ExampleStats(rows=len(loaded.lines), roles=loaded.roles)
    for position, (name, values) in enumerate(loaded.values.items()):
        if isinstance(values, list):
            found = {(dtype_of(each), each.shape) for each in values if each is not None}
        else:
            found = {(dtype_of(np.asarray(values)), values.shape[1:])}
        for dtype, shape in sorted(found):
            stats.add(
                name, Kind(dtype, shape, (origin.order, position), origin.file, loaded.roles.widens)
            )
        if name == (label or loaded.roles.label):
            stats.add_labels(values, origin.split)
    return stats


def take_rows(values: Values, rows: NDArray[np.int64]) -> Values:
    """Return the values of some examples."""
    return [values[row] for row in rows] if isinstance(values, list) else values[rows]


def are_present(values: Values) -> NDArray[np.bool_]:
    """Tell which examples have a value."""
    if isinstance(values, list):
        return np.array([it is not None for it in values], bool)
    return (
        ~np.ma.getmaskarray(values).ravel()
        if np.ma.is_masked(values)
        else np.full(len(values), True)
    )


def dtype_of(values: NDArray[Any]) -> str:
    """Return the name of an array's dtype. An empty array of objects has none."""
    if values.dtype != object:
        return str(values.dtype.name)
    return "" if not values.size else "text" if isinstance(values.flat[0], str) else "bytes"


def rows_in_a_block(row_bytes: int) -> int:
    """Return how many rows of this size make a block."""
    return max(min(BLOCK_BYTES // (row_bytes + 1), BLOCK_ROWS), 1)
