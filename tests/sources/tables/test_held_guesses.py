"""What the first build of a table guessed holds for the later ones."""

import pytest

import recordmill
from recordmill import SchemaError
from row_support import Built, build_here
from support import write


@pytest.fixture
def build(tmp_path):
    def run(text, name="t.csv", table=(), **settings):
        source = recordmill.Table(write(tmp_path / "in", {name: text}), **dict(table))
        path = build_here(source, tmp_path / "out", val_ratio=0, shuffle=False, **settings)
        return Built(recordmill.open(path))

    return run


def test_types_hold_though_narrower_ones_would_do(build):
    build("code,x,gap\n007,1.5,1\nA,2,2\n")
    later = build("code,x,gap\n7,1,\n8,2,\n")
    assert later.types == {"code": "text", "x": "float32", "gap": "int64"}
    assert "Features that some examples now lack, unlike before: gap." in later.warnings


def test_integers_stay_so_when_pandas_writes_them_with_a_point(build):
    build("n,m\n1,1\n20,1\n")
    assert repr(build("n,m\n1.0,1\n20.0,1\n,1\n").columns["n"]) == "[1, 20, None]"


def test_a_few_misfits_are_rejected_unless_the_type_may_change(build):
    build("n\n1\n2\n3\n")
    later = build("n\n1\n2\n3\nx\n")
    assert (later.columns, list(later.rejects)) == ({"n": [1, 2, 3]}, ["t.csv:5"])
    assert "--allow-schema-change" in later.warnings
    assert build("n\n1\n2\n3\nx\n", allow_schema_change=True).columns == {"n": list("123x")}


@pytest.mark.parametrize(
    ("text", "table", "message"),
    [
        ("n,m\na,1\nb,2\n", {}, "'n' is text, but was int64"),
        ("n,m\n1,1\n2,2\n", {"drop": ["m"]}, "'m' is gone"),
    ],
)
def test_a_retyped_or_dropped_column_shows_the_difference(text, table, message, build):
    build("n,m\n1,1\n2,2\n")
    with pytest.raises(SchemaError, match=f"(?s){message}.*--allow-schema-change"):
        build(text, table=table)


def test_spellings_hold_where_the_cells_no_longer_settle_them(build):
    build("x;day\n1,5;31/01/2024\n")
    assert build("x;day\n1,500;01/02/2024\n").rows == [{"x": 1.5, "day": "2024-02-01"}]
    assert build("x;day\n2,500;02/03/2024\n").rows == [{"x": 2.5, "day": "2024-03-02"}]


def test_a_dialect_holds_but_not_against_a_file_in_another(build):
    build("Report\n\nname;town\nann;1\nbob;2\n")
    assert build("Report\n\nname;town\na,b,c;1\nd,e,f;2\n").columns["name"] == ["a,b,c", "d,e,f"]
    assert build("name\ttown\nz\t3\n", "u.tsv").columns["town"] == [1, 2, 3]


def test_the_task_holds_unless_the_label_is_another(build):
    prices = "y,z\n1000,0\n5000,1\n9000,0\n"
    assert build(prices, table={"label": "y"}).data.classes == []
    assert build(prices + "1000,0\n" * 9, table={"label": "y"}).data.classes == []
    changing = {"allow_schema_change": True, "allow_shrink": True}
    assert build(prices, table={"label": "z"}, **changing).data.classes == [0, 1]


@pytest.mark.parametrize("start", ["# one\n# two\n", "p,q\n"])
def test_no_held_guess_skips_the_rows_of_a_new_file(start, build):
    named = {"names": ["a", "b"]}
    build(f"{start}1,2\n3,4\n", table=named)
    assert build("5,6\n7,8\n9,0\n", "u.csv", table=named).columns["a"] == [1, 3, 5, 7, 9]


def test_a_quote_that_no_cell_had_does_not_hold(build):
    build("text\ty\nfine\t1\n", "t.tsv")
    later = build('text\ty\n"Great film\t1\nso so\t2\nsize 5" wide\t3\n', "u.tsv")
    assert later.columns["y"] == [1, 1, 2, 3]


@pytest.mark.parametrize(("first", "table"), [("", {}), ("?", {"na": ["?"]})])
def test_text_that_was_only_for_want_of_a_number_does_not_hold(first, table, build):
    build(f"n,x\n1,{first}\n")
    with pytest.raises(SchemaError, match="'x' is float32, optional, but was text"):
        build(f"n,x\n1,{first}\n2,1.5\n", table=table)


def test_a_column_that_is_no_longer_stacked_gets_another_type(build):
    text = "id,v\n1,1 2\n2,3 4\n"
    assert build(text, table={"key": "id", "stack": {"v": "v"}}).data.schema["v"].dtype == "uint8"
    later = build(text, table={"key": "id"}, allow_schema_change=True)
    assert later.columns["v"] == ["1 2", "3 4"]
