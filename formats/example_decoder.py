"""Serialized `tf.train.Example`s to NumPy columns: the inverse of example_encoder.py.

Each step reads one field of every record at once. Numbers must be packed, as all releases and
protobuf write them. example_parser.py reads one record of any writer.
"""

import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordmill.formats.ranges import Positions, joined_ranges, running_total

_KINDS = {0x0A: "bytes_list", 0x12: "float_list", 0x1A: "int64_list"}
"""By the tag of a Feature's only field."""
_FIRST, _SECOND = 0x0A, 0x12
_LONGEST_SIZE, _LONGEST_NUMBER = 5, 10
_MASKS = np.array([256**size - 1 for size in range(9)], np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_NO_EXAMPLE = "it is not a tf.train.Example"


class Lists(NamedTuple):
    """One feature of some records. `kind` is bytes_list, float_list or int64_list."""

    kind: str
    rows: Positions
    """The records that have it."""
    counts: Positions
    items: NDArray[Any]
    """The items of all its lists, end to end."""


def decode_examples(
    records: Sequence[bytes], only: Collection[str] | None = None
) -> dict[str, Lists]:
    """Return the features of some records, in the order in which they first occur.

    A feature of no kind is absent, as it is to TensorFlow. Raises ValueError if a record is no
    Example.
    """
    wire, sizes = _Wire(b"".join([*records, bytes(8)])), np.fromiter(map(len, records), np.int64)
    outer, *features = wire.repeated(sizes.cumsum() - sizes, sizes.cumsum())
    counts, starts, ends = wire.repeated(*features)
    _, *names = wire.fields(starts, ends, _FIRST)
    _, starts, ends = wire.fields(names[1], ends, _SECOND)
    filled, rows = _where(starts < ends), np.arange(len(records)).repeat(outer).repeat(counts)
    groups = wire.group_texts(names[0][filled], names[1][filled])
    groups = {name: it for name, it in groups.items() if only is None or name in only}
    if not groups:
        return {}
    order = np.concatenate(list(groups.values()))
    rows, limits = rows[filled][order], ends[filled][order]
    tags, starts, ends = wire.fields(starts[filled][order], limits)
    if np.count_nonzero(ends != limits):
        raise ValueError(_NO_EXAMPLE)
    bounds = running_total([len(it) for it in groups.values()])
    if (tags != tags[bounds[:-1]].repeat(np.diff(bounds))).any():
        raise ValueError("found a feature of several kinds")
    found = {}
    for tag in np.unique(tags[bounds[:-1]]).tolist():  # All features of a kind are read at once.
        chosen, first = _where(tags == tag), 0
        counts, items = wire.lists(tag, starts[chosen], ends[chosen])
        totals = running_total(counts)
        for name, (start, end) in zip(groups, itertools.pairwise(bounds.tolist()), strict=True):
            if tags[start] == tag:
                last = first + end - start
                own = items[totals[first] : totals[last]]
                found[name] = Lists(_KINDS[tag], rows[start:end], counts[first:last], own)
                first = last
    return {name: found[name] for name in groups}


class _Wire:
    """Protobuf's wire format, read at many places at once. The data ends in 8 spare bytes."""

    def __init__(self, data: bytes) -> None:
        self._data, self._bytes = data, np.frombuffer(data, np.uint8)

    def fields(
        self, places: Positions, limits: Positions, tag: int | None = None
    ) -> tuple[NDArray[np.uint8], Positions, Positions]:
        """Return the tag of the field at each place, and where its content starts and ends."""
        tags, starts = self._bytes.take(places), places + 2
        sizes = self._bytes[1:].take(places).astype(np.int64)
        longer = (sizes > 0x7F).nonzero()[0]
        for shift in range(7, 7 * _LONGEST_SIZE, 7):
            if not len(longer):
                break
            digits = self._bytes.take(starts[longer]).astype(np.int64)
            sizes[longer] += (digits - 1) << shift  # The digit before had its high bit set.
            starts[longer] += 1
            longer = longer[digits > 0x7F]
        ends = starts + sizes
        if len(longer) or np.count_nonzero((ends > limits) | (tags != tag if tag else False)):
            raise ValueError(_NO_EXAMPLE)
        return tags, starts, ends

    def repeated(self, places: Positions, limits: Positions) -> tuple[Positions, ...]:
        """Return how many fields each message has, and where their contents start and end."""
        counts, messages, steps = (
            np.zeros(len(places), np.int64),
            np.arange(len(places)),
            list[Any](),
        )
        while True:
            if np.count_nonzero(going := places < limits) < len(places):
                counts[messages] = len(steps)
                messages, places, limits = messages[going], places[going], limits[going]
            if not len(messages):
                break
            _, starts, places = self.fields(places, limits, _FIRST)
            steps.append((messages, starts, places))
        if len(steps) == 1:
            return counts, *steps[0][1:]
        firsts, found = running_total(counts), np.empty((2, counts.sum()), np.int64)
        for step, (messages, starts, ends) in enumerate(steps):
            at = firsts[messages] + step
            found[0][at], found[1][at] = starts, ends
        return counts, *found

    def group_texts(self, starts: Positions, ends: Positions) -> dict[str, Positions]:
        """Return which of some strings have each text, going by a hash of 64 bits."""
        words, sizes = self._at_every_byte("<u8"), ends - starts
        hashes = sizes.astype(np.uint64) * _ODD
        for done in range(0, sizes.max(initial=0), 8):
            at = _where(sizes > done)
            word = words[starts[at] + done] & _MASKS.take(sizes[at] - done, mode="clip")
            mixed = (hashes[at] ^ word) * _ODD
            hashes[at] = mixed ^ mixed >> np.uint64(29)
        distinct = np.sort(hashes)
        distinct = np.append(distinct[:1], distinct[1:][distinct[1:] != distinct[:-1]])
        numbers = distinct.searchsorted(hashes).astype(np.min_scalar_type(len(distinct)))
        order, bounds = numbers.argsort(kind="stable"), running_total(np.bincount(numbers))
        parts = sorted(np.split(order, bounds[1:-1]) if len(order) else [], key=lambda it: it[0])
        return {self._data[starts[it[0]] : ends[it[0]]].decode(): it for it in parts}

    def lists(self, tag: int, starts: Positions, ends: Positions) -> tuple[Positions, NDArray[Any]]:
        """Return the lengths of some lists of one kind, and their items."""
        if tag not in _KINDS:
            raise ValueError(_NO_EXAMPLE)
        counts, starts, ends = self.repeated(starts, ends)
        if _KINDS[tag] == "int64_list":
            totals, items = self._varints(starts, ends - starts)
        elif _KINDS[tag] == "float_list":
            if np.count_nonzero((ends - starts) & 3):
                raise ValueError(_NO_EXAMPLE)
            totals = running_total(sizes := (ends - starts) // 4)
            items = self._at_every_byte("<f4")[joined_ranges(starts, sizes, 4)]
        else:
            return counts, np.array(self._strings(starts, ends), object)
        return np.diff(totals[running_total(counts)]), items

    def _varints(self, starts: Positions, sizes: Positions) -> tuple[Positions, NDArray[np.int64]]:
        digits = self._bytes.take(joined_ranges(starts, sizes))
        is_last = digits < 0x80
        lasts = is_last.nonzero()[0]
        widths, values = np.diff(lasts, prepend=-1), digits[lasts].astype(np.uint64)
        ends = running_total(sizes)
        if widths.max(initial=0) > _LONGEST_NUMBER or not is_last[ends[1:][sizes > 0] - 1].all():
            raise ValueError(_NO_EXAMPLE)
        for place in range(1, widths.max(initial=0)):  # The last digit is the highest.
            at = _where(widths > place)
            values[at] = values[at] << np.uint64(7) | digits[lasts[at] - place] & 0x7F
        return running_total(is_last)[ends], values.view(np.int64)

    def _strings(self, starts: Positions, ends: Positions) -> list[bytes]:
        data = self._data
        return [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]

    def _at_every_byte(self, dtype: str) -> NDArray[Any]:
        return np.ndarray(len(self._data) - 7, dtype, self._data, strides=1)


def _where(chosen: NDArray[np.bool_]) -> Positions | slice:
    """Return an index of what is chosen. Most often all is, and a slice copies nothing."""
    return slice(None) if np.count_nonzero(chosen) == len(chosen) else chosen.nonzero()[0]
