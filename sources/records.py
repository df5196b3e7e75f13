"""TFRecords that another tool wrote, to blocks of examples."""

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import CorruptDataError
from recordmill.formats.example_decoder import Lists, decode_examples
from recordmill.formats.example_parser import Values, parse_example
from recordmill.formats.ranges import Positions
from recordmill.formats.record_files import detect_compression, read_records
from recordmill.reporting.findings import Finding, Guess
from recordmill.reporting.stats import Merged
from recordmill.schemas.arrays import Records
from recordmill.schemas.source_file import SourceFile
from recordmill.schemas.specs import Spec
from recordmill.sources.examples.elements import as_text_if_it_is
from recordmill.sources.examples.reader import WholeFileReader
from recordmill.sources.examples.stats import BLOCK_BYTES, BLOCK_ROWS, Loaded, Roles, take_rows
from recordmill.sources.examples.stats import Values as BlockValues
from recordmill.sources.globs import Accept
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file
from recordmill.store.builds import SourcePlan
from recordmill.text import printable, quoted

_NAMES = re.compile(
    r"\.(tfrecords?|records?|tfrec|tfr)(-\d+-of-\d+)?(\.gz|\.zz)?$|-\d{5}-of-\d{5}(\.gz)?$"
)
_DTYPES = {"bytes_list": object, "float_list": np.float32, "int64_list": np.int64}
_ByRow = dict[int, NDArray[Any]]


class RecordReader(WholeFileReader[Records]):
    """TFRecord files as a source."""

    def accepts(self, paths: list[str]) -> Accept:
        return is_record_file

    def read(self, item: SourceFile) -> Iterator[Loaded]:
        return read_blocks(item, self.source.feature)

    def plan(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        plan = yield from super().plan(stats)
        if {"image/encoded", "image/object/bbox/xmin"} <= plan.schema.features.keys():
            yield Guess({}, "Kept each feature as it is. --boxes reads them as images with boxes.")
        return plan


def is_record_file(path: str) -> bool:
    """Whether a file is a TFRecord file, or is named as one and so must be damaged."""
    if _NAMES.search(path) or _holds_records(path):
        return True
    # `part-1` is a damaged one if `part-0` is a sound one.
    number = re.search(r"(\d{1,9})\D*$", path.rpartition("/")[2])
    if number is None:
        return False
    before, after = path[: -len(number[0])], number[0][len(number[1]) :]
    others = (f"{int(number[1]) + step:0{len(number[1])}d}" for step in (-1, 1))
    return any(_holds_records(before + other + after) for other in others)


def _holds_records(path: str) -> bool:
    with contextlib.suppress(*UNREADABLE):
        return bool(read_file(path, 0, 1) and detect_compression(path))
    return False


def read_blocks(item: SourceFile, specs: Mapping[str, str]) -> Iterator[Loaded]:
    """Yield a file's examples, numbered from 0. One that does not suit `specs` is rejected.

    Raises CorruptDataError at a damaged record, since those after it cannot be found.
    """
    parsed = {name: Spec.parse(name, text) for name, text in specs.items()}
    first, records, size = 0, list[bytes](), 0
    for record in _records(item):
        records.append(record)
        if (size := size + len(record)) >= BLOCK_BYTES // 2 or len(records) == BLOCK_ROWS:
            yield _block(records, first, parsed, item.key)
            first, records, size = first + len(records), [], 0
    if records:
        yield _block(records, first, parsed, item.key)


def read_examples(item: SourceFile) -> Iterator[dict[str, Values]]:
    """Yield the features of each record. Raises CorruptDataError."""
    for number, record in enumerate(_records(item)):
        with _naming(item.key, number):
            features = parse_example(record, strict=True)
        yield features


def _records(item: SourceFile) -> Iterator[bytes]:
    number = 0
    try:
        if (compression := detect_compression(item.path)) is None:
            raise ValueError("it does not start as a TFRecord file does, plain or compressed")
        for record in read_records(item.path, compression):
            yield record
            number += 1
    except ValueError:
        with _naming(item.key, number):
            raise


@contextlib.contextmanager
def _naming(key: str, number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CorruptDataError(f"{printable(key)}, record {number}: {error}.") from None


def _block(records: list[bytes], first: int, specs: Mapping[str, Spec], key: str) -> Loaded:
    lines, rejects = np.arange(first, first + len(records)), dict[int, str]()
    values = {
        name: _column(name, found, lines, specs.get(name), rejects)
        for name, found in _features(records, first, key).items()
    }
    if rejects:
        rows = np.flatnonzero(~np.isin(lines, list(rejects)))
        lines, values = lines[rows], {name: take_rows(it, rows) for name, it in values.items()}
    return Loaded(lines, values, Roles(flat=frozenset(values.keys() - specs.keys())), rejects)


def _features(records: list[bytes], first: int, key: str) -> Mapping[str, Lists | _ByRow]:
    with contextlib.suppress(ValueError):
        return decode_examples(records)
    # A feature's kind changes on the way, or some record is unusual or wrong.
    found = defaultdict[str, _ByRow](dict)
    for row, record in enumerate(records):
        with _naming(key, first + row):
            for name, (kind, items) in parse_example(record, strict=True).items():
                if kind:
                    found[name][row] = np.array(list(items), _DTYPES[kind])
    return found


def _column(
    name: str, found: Lists | _ByRow, lines: Positions, spec: Spec | None, rejects: dict[int, str]
) -> BlockValues:
    if isinstance(found, Lists):
        if not spec and (values := _as_one_array(found, len(lines))) is not None:
            return values
        parts = np.split(found.items, found.counts.cumsum()[:-1])
        found = dict(zip(found.rows.tolist(), parts, strict=True))
    listed: list[NDArray[Any] | None] = [None] * len(lines)
    for row, items in found.items():
        try:
            listed[row] = _tensor(name, items, spec) if spec else as_text_if_it_is(items)
        except ValueError as error:
            rejects.setdefault(int(lines[row]), str(error))
    return listed


def _as_one_array(found: Lists, count: int) -> NDArray[Any] | None:
    """Return a feature's values as one array, if they are all alike."""
    _, rows, counts, items = found
    is_alike = (width := counts[0]) and (counts == width).all() and (np.diff(rows) > 0).all()
    if not is_alike or (width > 1 and len(rows) < count):
        return None
    if items.dtype == object and (items := as_text_if_it_is(items)) is found.items:
        return None  # Some records' bytes may still be text.
    places = rows.searchsorted(np.arange(count)).clip(max=len(rows) - 1)
    values, missing = items.reshape(-1, width)[places], rows[places] != np.arange(count)
    return np.ma.MaskedArray(values, missing[:, None]) if missing.any() else values


def _tensor(name: str, items: NDArray[Any], spec: Spec) -> NDArray[Any]:
    size, expected = math.prod(spec.shape), f"{spec.dtype} {spec.shape}"
    if items.dtype == object:
        dtype, data = np.dtype(spec.dtype).newbyteorder("<"), b"".join(items)
        if len(data) != size * dtype.itemsize:
            raise ValueError(
                f"feature {quoted(name)}: found {len(data):,} bytes, expected "
                f"{size * dtype.itemsize:,} for {expected}"
            )
        tensor = np.frombuffer(data, dtype)
    elif len(items) != size:
        raise ValueError(
            f"feature {quoted(name)}: found {len(items):,} values, expected {expected}"
        )
    else:
        with np.errstate(all="ignore"):
            tensor = items.astype(spec.dtype)
        if not np.array_equal(tensor, items, equal_nan=True):
            raise ValueError(f"feature {quoted(name)}: found values that {spec.dtype} cannot hold")
    return tensor.reshape(spec.shape).transpose(spec.axes)
