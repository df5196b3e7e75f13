"""Texts with how often each occurs, so that a value that repeats is looked at only once."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Fits = Counter[tuple[str, str]]
"""How many cells each (type, spelling) can read."""

matches = pc.match_substring_regex

_PROBE = 512


class Tallied(NamedTuple):
    """Texts, none of them null, and the cells that each stands for."""

    texts: pa.Array
    counts: NDArray[np.int64]

    @classmethod
    def of(cls, texts: pa.Array) -> "Tallied":
        """Tally a column, unless its start shows that its values hardly repeat."""
        if len(texts) < _PROBE or len(texts[:_PROBE].unique()) > 0.7 * _PROBE:
            return cls(texts, np.ones(len(texts), np.int64))
        distinct, counts = texts.value_counts().flatten()
        return cls(distinct, counts.to_numpy())

    @property
    def cells(self) -> int:
        """How many cells there are in all."""
        return int(self.counts.sum())

    def spans(self) -> tuple[NDArray[np.uint8], NDArray[np.int32], NDArray[np.int32]]:
        """Return the bytes of all texts, then two zeros, and where each text starts and ends."""
        _, offsets, data = self.texts.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(self.texts) + 1, 4 * self.texts.offset)
        padded = np.frombuffer(b"".join([data or b"", bytes(2)]), np.uint8)
        return padded, bounds[:-1], bounds[1:]

    def where(self, mask: pa.Array) -> "Tallied":
        """Return the texts that a mask chooses."""
        if not mask.false_count:
            return self
        return Tallied(self.texts.filter(mask), self.counts[mask.to_numpy(zero_copy_only=False)])

    def unless(self, mask: pa.Array) -> "Tallied":
        """Return the texts that a mask does not choose."""
        return self.where(pc.invert(mask))

    def matching(self, pattern: str) -> "Tallied":
        """Return the texts in which a regular expression finds a match."""
        return self.where(matches(self.texts, pattern))
