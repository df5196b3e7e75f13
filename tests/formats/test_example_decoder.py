"""The decoder against protobuf, which writes and reads the same records."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recordmill.formats.example_decoder import decode_examples
from recordmill.formats.example_parser import EXAMPLE

ITEMS = {
    "bytes_list": st.binary(max_size=300),
    "float_list": st.floats(width=32, allow_nan=False),
    "int64_list": st.integers(-(2**63), 2**63 - 1),
}
NAMES = st.text(max_size=3) | st.text("ab", min_size=7, max_size=18) | st.just("n" * 200)


@st.composite
def examples(draw):
    """Records that each have some of the features, in an order of their own."""
    kinds = draw(st.dictionaries(NAMES.filter(bool), st.sampled_from(list(ITEMS)), max_size=6))
    rows = []
    for _ in range(draw(st.integers(0, 5))):
        names = draw(st.permutations(list(kinds)))[draw(st.integers(0, 2)) :]
        rows.append({name: draw(st.lists(ITEMS[kinds[name]], max_size=4)) for name in names})
    return kinds, rows


def serialized(row, kinds):
    example = EXAMPLE()
    for name, items in row.items():
        values = getattr(example.features.entry.add(name=name).feature, kinds[name])
        values.SetInParent()
        values.value.extend(items)
    return example.SerializeToString()


@given(examples())
def test_it_reads_what_protobuf_wrote(drawn):
    kinds, rows = drawn
    found = [{} for _ in rows]
    for name, lists in decode_examples([serialized(row, kinds) for row in rows]).items():
        assert lists.kind == kinds[name]
        parts = np.split(lists.items, lists.counts.cumsum()[:-1])
        for row, items in zip(lists.rows, parts, strict=True):
            found[row][name] = items.tolist()
    assert found == rows


def test_only_the_features_that_are_asked_for_are_read():
    record = serialized({"a": [1], "b": [2]}, dict.fromkeys("ab", "int64_list"))
    assert list(decode_examples([record], {"b", "c"})) == ["b"]


def test_a_record_that_is_cut_anywhere_is_refused():
    kinds = {"a": "bytes_list", "b": "int64_list"}
    record = serialized({"a": [bytes(200)], "b": [-1]}, kinds)
    for size in range(1, len(record)):
        with pytest.raises(ValueError, match=r"not a tf\.train\.Example"):
            decode_examples([record, record[:size], record])


@given(st.lists(st.binary(max_size=40), max_size=3))
def test_any_bytes_are_read_or_refused(records):
    try:
        found = decode_examples(records)
    except ValueError:
        return
    assert all(len(it.items) == it.counts.sum() for it in found.values())
