from recordmill.schemas.inputs import Input
from recordmill.sources.files.table import to_inputs, to_table
from support import an_input


def test_every_field_of_an_input_survives_as_a_column():
    full = Input(
        *("k", "p", "n", 1, 2**53 + 1, "val", ("a", "b"), "g", "d", 2**53 + 3, True, b"cells"),
        *("t.csv", 2, "id", (an_input("a", start=3), None), 5, b"objects"),
    )
    inputs = [full, *(an_input("é", label=label) for label in (None, "1", 1, 1.0, ()))]
    assert repr(to_inputs(to_table(inputs))) == repr(inputs)
    assert to_inputs(to_table([])) == []
