"""TFRecords that another tool wrote, to blocks of examples."""

import contextlib
import math
import re
from collections.abc import Generator, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import CorruptDataError
from recordmill.formats.example_parser import Values, parse_example
from recordmill.formats.record_files import detect_compression, read_records
from recordmill.reporting.findings import Finding, Guess
from recordmill.reporting.stats import Merged
from recordmill.schemas.arrays import Records
from recordmill.schemas.source_file import SourceFile
from recordmill.schemas.specs import Spec
from recordmill.sources.examples.elements import Element, as_text_if_it_is, into_blocks
from recordmill.sources.examples.reader import WholeFileReader
from recordmill.sources.examples.stats import Loaded, Roles
from recordmill.sources.globs import Accept
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file
from recordmill.store.builds import SourcePlan
from recordmill.text import printable, quoted

_NAMES = re.compile(
    r"\.(tfrecords?|records?|tfrec|tfr)(-\d+-of-\d+)?(\.gz|\.zz)?$|-\d{5}-of-\d{5}(\.gz)?$"
)
_DTYPES = {"bytes_list": object, "float_list": np.float32, "int64_list": np.int64}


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
    rejects: dict[int, str] = {}

    def elements() -> Iterator[tuple[int, Element]]:
        for number, features in enumerate(read_examples(item)):
            try:
                yield (
                    number,
                    {n: _array(n, v, parsed.get(n)) for n, v in features.items() if v.kind},
                )
            except ValueError as error:
                rejects[number] = str(error)

    for block in into_blocks(elements(), rejects):
        yield block._replace(roles=Roles(flat=frozenset(block.values.keys() - specs.keys())))


def read_examples(item: SourceFile) -> Iterator[dict[str, Values]]:
    """Yield the features of each record. Raises CorruptDataError."""
    number = 0
    try:
        if (compression := detect_compression(item.path)) is None:
            raise ValueError("it does not start as a TFRecord file does, plain or compressed")
        for record in read_records(item.path, compression):
            yield parse_example(record, strict=True)
            number += 1
    except ValueError as error:
        raise CorruptDataError(f"{printable(item.key)}, record {number}: {error}.") from None


def _array(name: str, values: Values, spec: Spec | None) -> NDArray[Any]:
    items = np.array(list(values.items), _DTYPES[str(values.kind)])
    if spec is None:
        return as_text_if_it_is(items)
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
