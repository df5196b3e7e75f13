from collections import Counter

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from recordmill.formats.lists import Distinct


def test_null_is_a_kind_of_its_own():
    kinds = Distinct.by(pa.array(["a", None, "a", None, ""]), pa.array([1, 1, 1, None, 1]))
    assert kinds.firsts[kinds.of_row].tolist() == [0, 1, 0, 3, 4]
    assert [kinds.counts[kind] for kind in kinds.of_row] == [2, 1, 2, 1, 1]


@given(st.lists(st.tuples(st.integers(-2, 2), st.sampled_from([0, 3, 2**40]), st.booleans())))
def test_kinds_are_in_the_order_in_which_they_first_occur(rows):
    small, large, flags = (np.array([row[n] for row in rows], np.int64) for n in range(3))
    words = pa.array(["a" if it else None for it in flags], pa.string()).dictionary_encode()
    kinds, counts = Distinct.by(small.astype(np.int16), large, words), Counter(rows)
    assert kinds.firsts.tolist() == [rows.index(row) for row in counts]
    assert kinds.of_row.tolist() == [list(counts).index(row) for row in rows]
    assert kinds.counts == list(counts.values())
