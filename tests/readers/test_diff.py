import pytest

import recordmill
from support import write


def test_rows_without_a_feature_in_common_do_not_match(table):
    found = recordmill.diff(table("a\n1\n2\n").data, table("b\n1\n2\n3\n").data)
    assert (len(found.removed), len(found.added)) == (2, 3)


def test_another_map_is_a_change_of_the_schema(table):
    old, new = (table("s\nm\nf\n", map={"s": {"m": n, "f": 1 - n}}).data for n in (0, 1))
    (change,) = recordmill.diff(old, new).schema_changes
    assert (change.after, change.breaking) == ("made with --map {'m': 1, 'f': 0}", False)


@pytest.mark.usefixtures("here", "in_sequence")
def test_it_names_the_cells_that_changed(run):
    rows = {n: f"{n},{n / 2},w{n},{'ab'[n % 2]}\n" for n in range(20)}
    for edit in {}, {3: "3,9.5,,b\n", 4: "4,2.0,w4,b\n"}:
        write(".", {"t.csv": "id,x,word,kind\n" + "".join((rows | edit).values())})
        recordmill.build(recordmill.Table("t.csv", label="kind", key="id"), "out")
    cells = [(it.key, it.cells) for it in recordmill.diff("out").changed]
    assert cells == [("3", {"x": (1.5, 9.5), "word": ("w3", None)}), ("4", {})]
    assert "x 1.5 -> 9.5, word 'w3' -> missing" in run("diff", "out")[0]
