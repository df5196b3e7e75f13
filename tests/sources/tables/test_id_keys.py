"""A column such as `id` is the key without a flag."""

import pytest

import recordmill
from column_support import build_columns, numbers
from recordmill import DataError
from support import write

pytestmark = pytest.mark.usefixtures("in_sequence")

IDS = [n * 37 % 50 for n in range(50)]


@pytest.mark.parametrize(
    ("name", "ids", "type_"),
    [("id", IDS, "int64"), ("Row_ID", IDS, "int64"), ("uuid", [f"{n:x}-k" for n in IDS], "text")],
)
def test_edited_rows_keep_their_splits(name, ids, type_, tmp_path):
    first = build_columns("table", tmp_path, {name: ids, "x": range(50)})
    said = (
        f"'{name}' identifies the rows, so it is the key (--type {name}={type_} makes it an input)."
    )
    assert (first.schema.key, said in first.summary.guesses) == (name, True)
    later = build_columns("table", tmp_path, {name: ids, "x": range(100, 150)})
    assert (later.schema.key, numbers(later)) == (name, numbers(first))
    with pytest.raises(DataError, match=rf"t.csv:52 has the same {name} as t.csv:2, .*--resplit"):
        build_columns("table", tmp_path, {name: [*ids, ids[0]], "x": range(51)})
    with pytest.raises(DataError, match=f"'{name}' is gone, but it is the key of .*--resplit"):
        build_columns("table", tmp_path, {"x": range(50)})


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        ("id,x\n1,5\n2,6\n1,7\n", {}),
        ("id,x\n1,5\n,6\n3,7\n", {}),
        ("id,x\n1,5\nNA,6\n3,7\n", {}),
        ("id,x\n0.5,5\n1.5,6\n", {}),
        ("store_id,x\n1,5\n2,6\n", {}),
        ("id,y\n1,a\n2,b\n", {"label": "y"}),
        ("id,x\n1,5\n2,6\n", {"type": {"id": "int64"}}),
        ("id,x,z\n1,5,1\n2,6,2\n", {"drop": ["id"]}),
        ({"train.csv": "id,x\n1,5\n2,6\n", "test.csv": "id,x\n1,7\n"}, {}),
        ({"a.jsonl": '{"id": 1, "x": 5}\n', "b.jsonl": '{"x": 6}\n'}, {}),
    ],
)
def test_other_columns_are_ordinary(files, settings, table):
    built = table(files, **settings)
    assert (built.data.schema.key, built.rejects) == (None, {})


def test_an_input_stays_one(tmp_path):
    def build(count, **settings):
        return build_columns("table", tmp_path, {"id": IDS[:count]}, **settings)

    first = numbers(build(40, source={"type": {"id": "int64"}}))
    later = build(50)
    assert (later.schema.key, numbers(later)["val"][:8]) == (None, first["val"])
    assert build(50, resplit=True).schema.key is None
    assert build(50, resplit=True, allow_schema_change=True).schema.key == "id"


def test_later_builds_skip_files_and_may_name_the_key(tmp_path, run):
    source = write(tmp_path / "in", {"a.csv": "id,n\na,0\nb,1\nc,2\n"})
    run("table", source, out := tmp_path / "out")
    commands = ("table", source, out), ("run", out), ("table", source, out, "--key", "id")
    for n, command in enumerate(commands, 3):
        write(source, {f"{n}.csv": f"id,n\nk{n},{n}\n"})
        run(*command)
        data = recordmill.open(out)
        assert (data.schema.key, data.summary.processed) == ("id", 1)
        assert sum(data.summary.splits.values()) == n + 1
