import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from recordmill.formats.example_encoder import encode_examples
from recordmill.formats.example_parser import parse_example
from support import tf_parse

KINDS = [
    (pa.int64(), tf.int64, st.integers(-(2**63), 2**63 - 1)),
    (pa.float32(), tf.float32, st.floats(width=32)),
    (
        pa.binary(),
        tf.string,
        st.binary() | st.sampled_from([b"x" * 127, b"x" * 128, b"x" * 20_000]),
    ),
    (pa.string(), tf.string, st.text()),
]


@st.composite
def tables(draw):
    rows = draw(st.integers(0, 5))
    columns = {}
    for name in draw(st.sets(st.sampled_from(["a", "é/b", "n" * 130]), min_size=1)):
        arrow_type, dtype, values = draw(st.sampled_from(KINDS))
        if draw(st.booleans()):
            arrow_type, values = pa.list_(arrow_type), st.lists(values, max_size=4)
        cells = draw(st.lists(st.none() | values, min_size=rows + 1, max_size=rows + 1))
        columns[name] = pa.array(cells, arrow_type)[1:], dtype  # A slice has an offset.
    return columns


def as_list(cell):
    cells = cell if isinstance(cell, list) else [cell]
    return [value.encode() if isinstance(value, str) else value for value in cells]


@given(tables())
def test_protobuf_tensorflow_and_our_parser_all_read_what_was_encoded(table):
    records = encode_examples({name: column for name, (column, _) in table.items()})
    assert {len(column) for column, _ in table.values()} == {len(records)}
    spec = {name: tf.io.VarLenFeature(dtype) for name, (_, dtype) in table.items()}
    for row, record in enumerate(records.to_pylist()):
        cells = {name: column[row].as_py() for name, (column, _) in table.items()}
        expected = {name: as_list(cell) for name, cell in cells.items() if cell is not None}
        fast = tf.io.parse_single_example(record, spec)
        np.testing.assert_equal(tf_parse(record), expected)
        np.testing.assert_equal(
            {n: list(v.items) for n, v in parse_example(record).items()}, expected
        )
        np.testing.assert_equal({n: fast[n].values.numpy().tolist() for n in expected}, expected)


def test_a_null_inside_a_list_is_refused_and_not_written_as_zero():
    with pytest.raises(ValueError, match="null inside a list"):
        encode_examples({"a": pa.array([[1, None]])})


def test_bytes_that_are_no_example_are_refused():
    with pytest.raises(ValueError, match=r"not a tf\.train\.Example"):
        parse_example(b"\x0a\xff")


@pytest.mark.parametrize("rows", [0, 1, 7])
def test_many_columns_of_numbers_are_encoded_together(rows):
    random, columns = np.random.default_rng(0), {"text": pa.array(["x" * 5000] * rows, pa.string())}
    for n in range(150):
        whole = random.integers(-(2**63), 2**63 - 1, rows) >> random.integers(64, size=rows)
        values = whole if n % 2 else random.normal(size=rows).astype(np.float32)
        columns["n" * n + "é"] = pa.array(values, mask=random.random(rows) < 0.2)
    expected = [
        {name: as_list(cell) for name, cell in row.items() if cell is not None}
        for row in pa.table(columns).to_pylist()
    ]
    assert [tf_parse(record) for record in encode_examples(columns).to_pylist()] == expected
