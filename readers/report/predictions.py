"""A model's scores by key: its confusion matrix, and the labels that it most surely disputes."""

import contextlib
import logging
import math
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import DataError, UsageError
from recordmill.formats.formulas import unguarded
from recordmill.readers.columns import read_class_ids, read_keys
from recordmill.readers.predictions import probabilities
from recordmill.reporting.findings import result_of
from recordmill.sources.corrections import plain_key
from recordmill.sources.delimited import is_number
from recordmill.sources.files.column_names import find_named
from recordmill.sources.files.label_table import LabelTable, read_named_columns
from recordmill.storage.files import absolute, storage_for
from recordmill.store.profile import counts_of
from recordmill.store.split_reader import SplitReader
from recordmill.store.versions import Version
from recordmill.text import counted, folded, printable, quoted, some

_LOG = logging.getLogger("recordmill")
_MAX_BYTES = 2**28
_IN_A_MATRIX = 50
_KEY = ("key", "(image)?(file|path|filename)", "(image)?(id|name)?")
_SCORE = "scores?|prob(s|ability|abilities)?|confidence|logits?"
_PREDICTED = "y?pred(iction|icted)?(class|label)?"
_PREFIX = re.compile(rf"(?i)({_SCORE}|p|class)[ _:.]")


class Disputed(NamedTuple):
    """An example whose label is not the class that the model predicts."""

    key: str
    label: int
    predicted: int
    score: float
    """That of the predicted class, or NaN if the file has none."""
    margin: float


class Judged(NamedTuple):
    """What a file of predictions says of a dataset."""

    confusions: Counter[tuple[int, int]]
    """The examples by their label and by the prediction."""
    disputed: list[Disputed]
    """The surest first."""
    unknown: int
    """How many rows are of no labelled example."""

    @property
    def accuracy(self) -> float:
        """The share of examples that are not disputed."""
        return 1 - len(self.disputed) / self.confusions.total()

    def matrix(self) -> dict[int, list[int]]:
        """Return the counts of each label by prediction, among the classes that occur."""
        ids = sorted({id_ for pair in self.confusions for id_ in pair})
        if len(ids) > _IN_A_MATRIX:
            return {}
        return {row: [self.confusions[row, it] for it in ids] for row in ids}

    def commonest_errors(self) -> list[tuple[tuple[int, int], int]]:
        """Return what stands for the matrix if there are too many classes."""
        return [it for it in self.confusions.most_common() if it[0][0] != it[0][1]][:_IN_A_MATRIX]


class _Scores(NamedTuple):
    predicted: NDArray[np.int64]
    best: NDArray[np.float64]
    by_class: NDArray[np.float64] | None = None


def judge_labels(version: Version, path: str) -> Judged:
    """Compare a table of predictions with a version's labels."""
    schema = version.schema
    if not schema.classes or schema[str(schema.label)].shape:
        raise UsageError("--predictions needs a dataset whose examples have one class each.")
    if (entry := storage_for(path := absolute(path)).stat(path)) and entry.size > _MAX_BYTES:
        raise DataError(
            f"{printable(path)} is over the limit of {_MAX_BYTES:,} bytes for --predictions."
        )
    with tempfile.TemporaryDirectory() as scratch:
        table = result_of(read_named_columns(path, "--predictions", scratch))
    if not table.rows:
        raise DataError(f"{table.where} has no predictions. Expected a row for each example.")
    column = _key_column(table, schema.key)
    empty = {id_ for id_, count in enumerate(counts_of(version).class_counts) if not count}
    rows = _rows_by_key(table, column)
    scores = _scores(table, column, list(map(str, schema.classes)), empty)
    confusions, disputed = Counter[tuple[int, int]](), []
    for key, label in _labelled_keys(version):
        if (row := rows.pop(plain_key(key), None)) is None:
            continue
        predicted, best = int(scores.predicted[row]), float(scores.best[row])
        confusions[label, predicted] += 1
        if predicted != label:
            margin = best - (0 if scores.by_class is None else scores.by_class[row, label])
            disputed.append(
                Disputed(key, label, predicted, best, 0 if math.isnan(best) else margin)
            )
    if not confusions:
        usual = next((key for key, _ in _labelled_keys(version)), "")
        raise DataError(
            f"{table.where}: found the keys {some(map(quoted, rows), 2)}, expected "
            f"those of labelled examples, such as {quoted(usual)}."
        )
    if rows:
        message = "%s has %s whose key matches no labelled example (%s)."
        _LOG.warning(message, table.where, counted(len(rows), "row"), some(rows, 3))
    return Judged(confusions, sorted(disputed, key=lambda it: -it.margin), len(rows))


def _labelled_keys(version: Version) -> Iterator[tuple[str, int]]:
    """Yield every example that has a class: its key or else its place, and the class's id."""
    for name in (name for name, split in version.manifest.splits.items() if split.labelled):
        split = SplitReader(version, name), version.schema
        yield from zip(read_keys(*split), (it[0] for it in read_class_ids(*split)), strict=True)


def _key_column(table: LabelTable, name: str | None) -> int:
    column = table.find(name) if name else None
    if column is None and (column := find_named(table.header, _KEY)) is None:
        raise DataError(
            f"{table.where}: found the columns {some(table.header, 12)}, expected one named key."
        )
    return column


def _rows_by_key(table: LabelTable, column: int) -> dict[str, int]:
    rows: dict[str, int] = {}
    for row, key in enumerate(map(plain_key, map(unguarded, table.texts(column)))):
        if (first := rows.setdefault(key, row)) != row:
            raise DataError(
                f"{table.place(row)}: {quoted(key)} is also on line {table.rows[first].line}. "
                "Give each example one row."
            )
    return rows


def _scores(table: LabelTable, key: int, classes: list[str], empty: set[int]) -> _Scores:
    """Read a column for each class, a list of scores, the score of one of two, or a class.

    The `empty` classes have no examples, so a model need not know them.
    """
    others = [n for n in range(len(table.header)) if n != key and n not in table.unnamed]
    columns = _class_columns(table, others, classes)
    if len(columns) > 1 and columns.keys() | empty == set(range(len(classes))):
        return _from_columns(table, columns, others, classes)
    if len(columns) == 1 and len(classes) == 2:
        ((id_, column),) = columns.items()
        scores = _of_two(table, _numbers(table, table.texts(column)))
        return _from_matrix(scores if id_ else scores[:, ::-1])
    predicted, score = (find_named(table.header, (it,)) for it in (_PREDICTED, _SCORE))
    texts = [] if score is None else table.texts(score)
    are_lists = texts and texts[0].startswith("[")
    if predicted is not None and texts and not are_lists:
        ids, numbers = _class_ids(table, predicted, classes), _numbers(table, texts)
        if len(classes) == 2 and np.array_equal(ids, numbers > 0.5):  # They are of class 1.
            return _from_matrix(_of_two(table, numbers))
        return _Scores(ids, numbers)
    if len(others) == 1 and not columns:
        return _one_column(table, others[0], classes)
    column_of_all = score if are_lists else predicted
    if column_of_all is not None:
        return _one_column(table, column_of_all, classes)
    raise DataError(
        f"{table.where}: found the columns {some(table.header, 12)}, expected key and a score "
        f"for each of {some(classes)}, or else key and prediction."
    )


def _from_columns(
    table: LabelTable, columns: dict[int, int], others: list[int], classes: list[str]
) -> _Scores:
    found = np.column_stack([_numbers(table, table.texts(n)) for n in columns.values()])
    found = found / 100 if np.allclose(found.sum(axis=1), 100, 0.02) else found
    unread = [n for n in others if n not in columns.values() and is_number(table.texts(n)[0])]
    names = [table.header[n] for n in unread]
    is_short = found.min() >= 0 and found.sum(axis=1).min() < 0.9
    if unread and (is_short or any(map(str.isdecimal, names))):
        raise DataError(
            f"{table.where}: found scores for {some(names)}, but the classes are "
            f"{some(classes, 20)}. Expected the predictions of a model of these classes."
        )
    if unread:
        _LOG.warning(
            "%s: these columns are not named after a class, and were not read: %s.",
            table.where,
            some(names),
        )
    scores = np.zeros((len(found), len(classes)))
    scores[:, list(columns)] = probabilities(found)
    return _from_matrix(scores)


def _of_two(table: LabelTable, scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the probabilities of two classes, from the scores of the second."""
    if scores.min() >= 0 and scores.max() > 1:
        raise DataError(
            f"{table.where}: found scores from {scores.min():g} to {scores.max():g}, which could "
            "be percents or logits. Expected probabilities from 0 to 1."
        )
    return probabilities(scores)


def _one_column(table: LabelTable, column: int, classes: list[str]) -> _Scores:
    texts = table.texts(column)
    if texts[0].startswith("["):
        lists = [_list(table, row, text, len(classes)) for row, text in enumerate(texts)]
        return _from_matrix(np.array(lists))
    if len(classes) == 2 and not set(texts) <= {*classes, "0", "1"} and is_number(texts[0]):
        return _from_matrix(_of_two(table, _numbers(table, texts)))
    return _Scores(_class_ids(table, column, classes), np.full(len(texts), math.nan))


def _class_columns(table: LabelTable, others: list[int], classes: list[str]) -> dict[int, int]:
    """Return the column of each class id, for as many as the header has by name or else by id."""
    options = []
    for wanted in classes, list(map(str, range(len(classes)))):
        for spell in str, folded, _without_prefix:
            places = {spell(table.header[n]): n for n in others}
            names = wanted if spell is str else map(folded, wanted)
            columns = {id_: places[name] for id_, name in enumerate(names) if name in places}
            options.append(columns if len(set(columns.values())) == len(columns) else {})
    return max(options, key=len)


def _without_prefix(name: str) -> str:
    return folded(name[found.end() :] if (found := _PREFIX.match(name)) else name)


def _from_matrix(scores: NDArray[np.float64]) -> _Scores:
    scores = probabilities(scores)
    return _Scores(scores.argmax(axis=1), scores.max(axis=1), scores)


def _numbers(
    table: LabelTable, texts: Sequence[str], row: int | None = None
) -> NDArray[np.float64]:
    numbers = np.full(len(texts), math.nan)
    for number, text in enumerate(texts):
        with contextlib.suppress(ValueError):
            numbers[number] = float(text.replace(",", "."))
        if not math.isfinite(numbers[number]):
            place = table.place(number if row is None else row)
            raise DataError(f"{place}: found {quoted(text)}, expected a score such as 0.93.")
    return numbers


def _list(table: LabelTable, row: int, text: str, count: int) -> NDArray[np.float64]:
    if len(texts := re.findall(r"[^][\s,\"]+", text)) != count:
        raise DataError(
            f"{table.place(row)}: found {len(texts)} scores, expected {count}: one for each class."
        )
    return _numbers(table, texts, row)


def _class_ids(table: LabelTable, column: int, classes: list[str]) -> NDArray[np.int64]:
    are_numbers = any(name.isdecimal() for name in classes)
    ids = {} if are_numbers else {str(id_): id_ for id_ in range(len(classes))}
    ids |= {spell(name): id_ for spell in (folded, str) for id_, name in enumerate(classes)}
    texts = map(unguarded, table.texts(column))
    found = [ids.get(it, ids.get(folded(it).removesuffix(".0"))) for it in texts]
    if None in found:
        row = found.index(None)
        text = quoted(table.texts(column)[row])
        raise DataError(f"{table.place(row)}: found {text}, expected one of {some(classes, 20)}.")
    return np.array(found, np.int64)
