"""A model's outputs as keys and class names, and as a file to submit."""

import csv
import gc
import io
import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import UsageError
from recordmill.formats.formulas import guarded
from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.read_options import Feed, Tuning
from recordmill.schemas.schema import Schema
from recordmill.storage.files import absolute, write_file
from recordmill.store.split_reader import SplitReader
from recordmill.text import counted, quoted, some, suggest

_ROUNDING = 1e-3

# An array of outputs does not show its order, so only what read the inputs can tell.
_reordering: WeakKeyDictionary[object, tuple[str, str]] = WeakKeyDictionary()
"""Each reader that gives a selection of examples out of order, for as long as it exists."""
_last_reordered: set[tuple[str, str]] = set()
"""The selections whose newest reader does so."""


class Predictions(Mapping[str, Any]):
    """Maps each example's key to its predicted label, in the split's order.

    A label is a class's name, a list of names, or a number.

    Attributes:
        classes: The names of the classes, by id.
        scores: An array of probabilities, with a row for each key and a column for each class.
    """

    def __init__(
        self, labels: dict[str, Any], classes: list[ClassName], scores: NDArray[np.float64] | None
    ) -> None:
        self._labels, self.classes = labels, classes
        self.scores = scores
        """The probability of each class for each example, if the model gave scores."""

    def __getitem__(self, key: str) -> Any:
        return self._labels[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._labels)

    def __len__(self) -> int:
        return len(self._labels)

    def __repr__(self) -> str:
        first = some((f"{key}: {label}" for key, label in self.items()), 3)
        return f"<recordmill predictions for {counted(len(self), 'example')}: {first}>"

    def to_csv(
        self,
        path: str | os.PathLike[str],
        *,
        header: Sequence[str] | None = None,
        keys: Literal["stem"] | Iterable[object] | None = None,
        scores: bool | Sequence[ClassName] = False,
    ) -> None:
        """Write a CSV file with a row for each example: its key and its label.

        Args:
            path: The file to write.
            header: The names of the columns. By default they are `key` and `prediction` or, with
                `scores`, `key` and the classes.
            keys: `"stem"` writes `test/17.jpg` as `17`. A list or a range, such as `range(1,
                28001)`, replaces the keys.
            scores: True writes the probability of each class in place of the label. A list, such as
                `["dog"]`, writes those of these classes.
        """
        if not isinstance(scores, bool | list | tuple):
            raise UsageError(f"scores: found {scores!r}, expected True or a list of classes.")
        classes = self.classes if scores is True else list(scores or ())
        columns = [
            self._written_keys(keys),
            *(map(self._scores_of, classes) if classes else [list(self.values())]),
        ]
        header = header or ["key", *map(str, classes or ["prediction"])]
        if isinstance(header, str) or len(header) != len(columns):
            raise UsageError(f"header: found {header!r}, expected a list of {len(columns)} names.")
        rows = (map(_cell, row) for row in (header, *zip(*columns, strict=True)))
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
        write_file(absolute(path), text.getvalue().encode())

    def _written_keys(self, keys: Literal["stem"] | Iterable[object] | None) -> list[Any]:
        if keys is None:
            return list(self)
        if isinstance(keys, str) and keys == "stem":
            keys = (posixpath.splitext(posixpath.basename(key))[0] for key in self)
        found = list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else []
        if len(found) != len(self):
            raise UsageError(f'keys: expected "stem", or {len(self):,} keys: one for each example.')
        _check_distinct(found, "keys")
        return found

    def _scores_of(self, name: ClassName) -> list[float]:
        if self.scores is None:
            raise UsageError("scores: the model's outputs were not scores of classes.")
        if str(name) not in (names := list(map(str, self.classes))):
            raise UsageError(f"scores: there is no class {name!r}. {suggest(str(name), names)}")
        return list(self.scores[:, names.index(str(name))].tolist())


def note_order(
    owner: object, reader: SplitReader, feed: Feed, tuning: Tuning | None = None
) -> None:
    """Remember whether `owner` gives the examples in another order than the stored one."""
    overtakes = tuning and (not tuning.deterministic or (tuning.readers or 1) > 1)
    if feed.shuffle or feed.worker_count > 1 or overtakes:
        _reordering[owner] = reader.identity()
        _last_reordered.add(_reordering[owner])
    elif _last_reordered:
        _last_reordered.discard(reader.identity())


def check_order(reader: SplitReader) -> None:
    """Raise if a model's outputs for these examples may be in another order than theirs."""
    if (identity := reader.identity()) in _reordering.values():
        gc.collect()  # Such a reader may be gone but for a cycle.
    if identity in {*_last_reordered, *_reordering.values()}:
        raise UsageError(
            f"{reader.where}: this program has read it out of order, as shuffle, balance and "
            "worker_count do, so the outputs may not be in the order of the keys. Call "
            "split.predict(model) instead, or pass keys= with the key of each row of outputs."
        )


def decode_outputs(
    outputs: NDArray[Any], keys: list[str], schema: Schema, where: str
) -> Predictions:
    """Return the Predictions that a row of outputs for each key stands for."""
    if schema.annotations:
        raise UsageError(
            f"{where} has masks, which Predictions cannot hold. Take the keys from each batch."
        )
    _check_distinct(keys, where)
    if len(outputs) != len(keys):
        raise UsageError(
            f"{where}: found outputs of {outputs.dtype} {outputs.shape}, expected one array with a "
            f"row for each of {counted(len(keys), 'example')}. Predict without drop_remainder."
        )
    labels, scores = _labels(outputs[:, 0] if outputs.shape[1:] == (1,) else outputs, schema, where)
    return Predictions(dict(zip(keys, labels, strict=True)), schema.classes, scores)


def _labels(values: NDArray[Any], schema: Schema, where: str) -> tuple[list[Any], Any]:
    """Return the label that each row stands for, and any probabilities."""
    classes = schema.classes
    if not classes:
        # By way of its digits, so that a float32 of 0.1 does not become 0.10000000149.
        values = values.astype(str).astype(float) if values.dtype.kind == "f" else values
        return values.tolist(), None
    if not np.isfinite(values).all():
        raise UsageError(
            f"{where}: the outputs have NaN or infinite values, so no class can be chosen."
        )
    is_several = bool(schema[str(schema.label)].shape)
    if values.ndim == 1 and values.dtype.kind != "f" and not is_several:
        if len(wrong := values[(values < 0) | (values >= len(classes))]):
            raise UsageError(
                f"{where}: found the class id {wrong[0]}, expected 0 to {len(classes) - 1}."
            )
        return [classes[id_] for id_ in values.tolist()], None
    if values.shape[1:] != (len(classes),) and (values.ndim > 1 or len(classes) != 2 or is_several):
        raise UsageError(
            f"{where}: found outputs of the shape {values.shape}, expected a score for each of "
            f"{counted(len(classes), 'class', 'classes')} in each row, or integer class ids."
        )
    scores = probabilities(values, each_alone=is_several)
    if is_several:
        return [[classes[id_] for id_ in np.flatnonzero(row > 0.5)] for row in scores], scores
    return [classes[id_] for id_ in scores.argmax(axis=1).tolist()], scores


def probabilities(scores: NDArray[Any], each_alone: bool = False) -> NDArray[np.float64]:
    """Return scores as probabilities by class. If any is outside 0 to 1, all are taken as logits.

    A single score for each example is that of the second of two classes.
    """
    scores = scores.astype(np.float64)
    if scores.size and (scores.min() < -_ROUNDING or scores.max() > 1 + _ROUNDING):
        alone = each_alone or scores.ndim == 1
        total = np.logaddexp(0, scores) if alone else np.logaddexp.reduce(scores, 1, keepdims=True)
        scores = np.exp(scores - total)
    scores = scores.clip(0, 1)
    return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores


def joined(outputs: Iterable[Any], where: str) -> NDArray[Any]:
    """Return a model's outputs for each batch as one array."""
    arrays = list(map(as_array, outputs))
    if any(each.dtype.kind not in "biuf" or not each.ndim for each in arrays):
        raise UsageError(
            f"{where}: expected the outputs to be one array of numbers. If the model returns "
            "several, pick one."
        )
    return np.concatenate(arrays) if arrays else np.zeros(0, int)


def as_array(outputs: Any) -> NDArray[Any]:
    """Return any library's tensor as an array, or else an array that holds None."""
    if hasattr(outputs, "detach"):  # A PyTorch tensor. NumPy has no bfloat16.
        outputs = (outputs.float() if outputs.is_floating_point() else outputs).detach().cpu()
    try:
        return np.asarray(outputs)
    except (RuntimeError, TypeError, ValueError):
        return np.array(None)


def _check_distinct(keys: list[Any], where: str) -> None:
    for key, count in Counter(keys).items():
        if count > 1:
            raise UsageError(f"{where}: {count:,} examples would have the key {quoted(key)}.")


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return guarded(" ".join(map(str, value)))
    return guarded(value) if isinstance(value, str) else str(value)
