import pyarrow as pa

from recordmill.formats.draws import draw, draw_each
from recordmill.formats.lists import Kinds
from recordmill.schemas.inputs import Input
from recordmill.schemas.manifest import FileFacts, Pixels
from recordmill.sources.files.table import to_inputs, to_table
from support import an_input


def test_every_field_of_an_input_survives_as_a_column():
    facts = {"image": FileFacts(Pixels(1, 2, [3], ["odd"], (4, 5))), "mask": None}
    copy = RecordRef("p", 1, 2, 3, True, 4, None, facts)
    full = Input(
        *("k", "p", "n", 1, 2**53 + 1, "val", "train", ("a", "b"), "g", "d", True, "why"),
        *(RecordPosition(0, 0, False), copy, 2**53 + 1, "test", 7),
        *(True, b"cells", "t.csv:2", "id", (an_input("a", start=3), None), 5),
    )
    inputs = [full, *(an_input("é", label=label) for label in (None, "1", 1, 1.0, ()))]
    assert repr(to_inputs(to_table(inputs))) == repr(inputs)
    assert to_inputs(to_table([])) == []


def test_null_is_a_kind_of_its_own():
    kinds = Kinds.by(pa.array(["a", None, "a", None, ""]), pa.array([1, 1, 1, None, 1]))
    assert kinds.firsts[kinds.of_row].tolist() == [0, 1, 0, 3, 4]
    assert [kinds.counts[kind] for kind in kinds.of_row] == [2, 1, 2, 1, 1]


def test_many_draws_are_those_of_each_key():
    keys = ["", "a", "é" * 200]
    assert draw_each(7, "split", keys).tolist() == [draw(7, "split", key) for key in keys]
