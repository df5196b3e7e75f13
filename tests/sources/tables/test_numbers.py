import pyarrow as pa
import pytest

from recordmill.sources.tables.numbers import GROUPED, count_numbers
from recordmill.sources.tables.tallies import Tallied

KINDS = [("int64", "."), ("float64", "."), ("int64", ","), ("float64", ","), (GROUPED, ",")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0", "11110"),
        ("-12", "11110"),
        ("-1.5", "01000"),
        ("1.500", "01111"),
        ("-999.125", "01111"),
        ("0.500", "01000"),
        ("1000.500", "01000"),
        ("1.500.000", "00111"),
        ("9" * 19, "01010"),
        ("007", "00000"),
        ("--1", "00000"),
        ("1-", "00000"),
        ("-", "00000"),
    ],
)
def test_what_a_cell_can_be_read_as(text, expected):
    texts = pa.array(["1.5", text, "5"])[1:2]  # Its neighbours' bytes must not count.
    counts = count_numbers(Tallied.of(texts), lenient=False)
    assert "".join(str(counts[kind]) for kind in KINDS) == expected
