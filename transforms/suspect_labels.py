"""Wrong labels and outliers among embeddings, in time that grows with their number.

A ridge regression predicts each class. It needs only sums, and a formula gives what it would
predict for an example that it had not seen. An outlier is far from a sample of every class.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from recordmill.formats.draws import Hashes
from recordmill.formats.hashing import repeats
from recordmill.readers.embeddings import Vectors
from recordmill.reporting.stats import Stats
from recordmill.schemas.flaws import Suspect

_SAMPLED, _LEAST_OF_EACH = 4096, 16
_NEIGHBORS = 10
_LEAST_IMAGES, _LEAST_OF_A_CLASS = 30, 5
_RIDGE = 2.0
"""The penalty, as a multiple of the embeddings' variance."""
_MARGIN = 0.3
"""How far another class must lead the label, as a share of a label's usual score."""
_DEVIATIONS = 3.5
_AT_ONCE = 1024


class Points(NamedTuple):
    """Hashes of images, class ids or -1, and embeddings of length 1, or 0 for no image."""

    hashes: Hashes
    labels: NDArray[np.int64]
    vectors: Vectors

    def take(self, rows: Any) -> "Points":
        """Return some of them."""
        return Points(*(it[rows] for it in self))

    def design(self) -> Vectors:
        """Return the regression's inputs."""
        return np.column_stack([self.vectors, np.ones(len(self.vectors))])


class LabelSums(Stats):
    """All that a Judge is made of."""

    products: Any = 0
    by_class: Counter[int] = msgspec.field(default_factory=Counter)
    """The sum of each class's inputs, of which the last is a count."""
    sample: Points | None = None

    @classmethod
    def of(cls, points: Points) -> Self:
        """Return those of some points."""
        points = points.take(points.vectors.any(axis=1))
        labelled = points.take(points.labels >= 0)
        inputs, sums = labelled.design(), np.zeros((points.labels.max(initial=0) + 1, 1))
        np.add.at(sums := sums.repeat(inputs.shape[1], 1), labelled.labels, inputs)
        return cls(inputs.T @ inputs, Counter(dict(enumerate(sums))), _sampled(points))

    def update(self, other: Self) -> None:
        self.products = self.products + other.products
        for label, sums in other.by_class.items():
            self.by_class[label] = self.by_class[label] + sums
        if samples := [it for it in (self.sample, other.sample) if it]:
            self.sample = _sampled(Points(*map(np.concatenate, zip(*samples, strict=True))))


class Judge:
    """Finds no suspect among few images, and no wrong label if it cannot tell the classes apart."""

    def __init__(self, sums: LabelSums) -> None:
        self._margin = self._farthest = np.inf
        if not (sample := sums.sample) or len(sample.labels) < _LEAST_IMAGES:
            return
        self._sample = sample
        distances = np.concatenate([self._distances(it) for _, it in _chunks(sample)])
        self._usual = float(np.median(distances))
        deviation = 1.4826 * float(np.median(np.abs(distances - self._usual)))
        self._farthest = self._usual + max(_DEVIATIONS * deviation, self._usual / 2, 0.01)
        totals = np.array([it for _, it in sorted(sums.by_class.items())])
        self._is_known = totals[:, -1] >= _LEAST_OF_A_CLASS
        if (classes := self._is_known.sum()) < 2:
            return
        variance = 1 - np.square(totals.sum(axis=0)[:-1] / totals[:, -1].sum()).sum()
        penalty = max(_RIDGE * variance, 1e-6) * np.eye(len(sums.products))
        self._inverse = np.linalg.inv(sums.products + penalty)
        self._weights = self._inverse @ totals.T
        sample = sample.take(self._can_judge(sample))
        scores = self._scores(sample)
        if np.mean(scores.argmax(axis=1) == sample.labels) > 1.4 / classes:
            self._margin = _MARGIN * np.median(scores.max(axis=1))

    def suspects(self, points: Points, names: Sequence[Any]) -> Iterator[tuple[int, Suspect]]:
        """Yield the row of each suspect, and its line as far as the classes' names tell."""
        for rows, some in _chunks(points) if self._farthest < np.inf else ():
            for row, far in zip(rows.tolist(), self._distances(some).tolist(), strict=True):
                if far > self._farthest:
                    own, usual = math.exp(-far), math.exp(-self._usual)
                    why = f"its nearest images are {own:.0%} alike, and {usual:.0%} is usual"
                    yield row, Suspect(flag="outlier", reason=why, score=round(1 - own, 4))
            if self._margin == np.inf:
                continue
            rows = rows[self._can_judge(some)]
            scores = self._scores(some := points.take(rows))
            margins = scores.max(axis=1) - scores[np.arange(len(rows)), some.labels]
            for n in np.flatnonzero(margins > self._margin):
                name, score = names[scores[n].argmax()], round(float(np.tanh(margins[n])), 4)
                why = f"it looks more like {name} than {names[some.labels[n]]}"
                yield rows[n], Suspect(flag="wrong_label", reason=why, score=score, suggested=name)

    def _can_judge(self, points: Points) -> NDArray[np.bool_]:
        return np.asarray((points.labels >= 0) & self._is_known[points.labels])

    def _scores(self, points: Points) -> Vectors:
        """Return each class's score, from a fit without the point itself."""
        scores = (inputs := points.design()) @ self._weights
        leverage = ((inputs @ self._inverse) * inputs).sum(axis=1)
        scores[np.arange(len(scores)), points.labels] -= leverage
        return np.asarray(scores / (1 - leverage[:, None]))

    def _distances(self, points: Points) -> Vectors:
        """On a scale of logarithms, or nothing could stand out where all images differ much."""
        cosines = points.vectors @ self._sample.vectors.T
        cosines[points.hashes[:, None] == self._sample.hashes] = -1
        nearest = np.partition(cosines, -_NEIGHBORS)[:, -_NEIGHBORS:].mean(axis=1)
        return np.asarray(-np.log(np.maximum(nearest, 0.01)))


def _chunks(points: Points) -> Iterator[tuple[NDArray[np.int64], Points]]:
    rows = np.flatnonzero(points.vectors.any(axis=1))
    return ((it, points.take(it)) for it in np.split(rows, range(_AT_ONCE, len(rows), _AT_ONCE)))


def _sampled(points: Points) -> Points:
    """Keep the least hashes of each class, which no order of adding can change."""
    order = np.lexsort((points.labels, points.hashes))
    most = max(_SAMPLED // max(len(np.unique(points.labels)), 1), _LEAST_OF_EACH)
    return points.take(order[repeats(points.labels[order]) < most])
