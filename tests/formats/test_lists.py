import pyarrow as pa

from recordmill.formats.lists import Distinct


def test_null_is_a_kind_of_its_own():
    kinds = Distinct.by(pa.array(["a", None, "a", None, ""]), pa.array([1, 1, 1, None, 1]))
    assert kinds.firsts[kinds.of_row].tolist() == [0, 1, 0, 3, 4]
    assert [kinds.counts[kind] for kind in kinds.of_row] == [2, 1, 2, 1, 1]
