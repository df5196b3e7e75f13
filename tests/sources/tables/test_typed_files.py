import datetime
import decimal
import gzip
import io
import json
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from recordmill import DataError, UsageError
from recordmill.sources.tables import json_lines, limits, workbook

DAY = datetime.date(2024, 1, 31)
NOON = datetime.datetime(2024, 1, 31, 12)


def parquet(columns, **options):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), buffer, **options)
    return buffer.getvalue()


def jsonl(*rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def xlsx(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (pa.array([1, None], pa.int8()), "int64", [1, None]),
        (pa.array([2**64 - 1, 1], pa.uint64()), "text", [str(2**64 - 1), "1"]),
        (pa.array([0.1, float("nan")], pa.float32()), "float32", [0.1, None]),
        (pa.array([True, None]), "bool", [True, None]),
        (pa.array(["12", "NA", "", None]), "text", ["12", "NA", "", None]),
        (pa.array(["b", "a", "b"]).dictionary_encode(), "text", ["b", "a", "b"]),
        (pa.array([b"\xff\0", None]), "bytes", ["\\xff\0", None]),
        (pa.array([decimal.Decimal("1.250")]), "float32", [1.25]),
        (pa.array([DAY, None]), "date", ["2024-01-31", None]),
        (pa.array([NOON], pa.timestamp("ns", "Asia/Tokyo")), "timestamp", ["2024-01-31T12:00:00"]),
        (pa.array([datetime.time(12)], pa.time32("ms")), "text", ["12:00:00.000"]),
        (pa.array([None, None], pa.int64()), "int64", [None, None]),
        (pa.array([[1, 2], [], None]), "list of int64", [[1, 2], [], None]),
        (pa.array([[0.5, None]], pa.list_(pa.float64(), 2)), "list of float32", [[0.5, None]]),
        (pa.array([["a", ""], []], pa.large_list(pa.string())), "list of text", [["a", ""], []]),
        (pa.array([[DAY], None]), "list of date", [["2024-01-31"], None]),
    ],
    ids=lambda value: str(value.type) if isinstance(value, pa.Array) else "",
)
def test_parquet_keeps_its_declared_types(values, kind, expected, table):
    built = table(parquet({"x": values}, row_group_size=1), "t.parquet")
    assert (built.types["x"], built.columns["x"]) == (kind, expected)


def test_structs_become_columns_and_lists_of_lists_become_json(table):
    data = parquet({"s": [{"a": 1, "b": {"c": "x"}}, None], "m": [[[1]], [[2]]]})
    assert table(data).columns["m"] == ["[[1]]", "[[2]]"]
    with pytest.raises(DataError, match=r"'m' holds list<.*--type m=json, or --drop m"):
        table(data, type={"m": "int64"})
    assert table(data, drop=["m"]).columns == {"s.a": [1, None], "s.b.c": ["x", None]}


def test_a_gap_in_a_list_of_integers_is_never_a_zero(table):
    data = parquet({"x": [[1], [2, None]]})
    assert list(table(data).rejects) == ["t.csv:2"]
    assert table(data, default={"x": -1}).columns["x"] == [[1], [2, -1]]


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-20], lambda data: b"", lambda data: data[:8] + bytes(30) + data[38:]],
)
def test_damaged_parquet_is_named(damage, table):
    with pytest.raises(DataError, match=r"t\.parquet is damaged Parquet"):
        table(damage(parquet({"x": range(100)})), "t.parquet")


@pytest.fixture(params=["by Arrow", "by line"])
def lines(request, table, monkeypatch):
    """Builds JSON Lines, by each of the two parsers."""
    if request.param == "by line":
        monkeypatch.setattr(json_lines, "_parse_regular", lambda *_: None)
    return lambda text, **settings: table(text, "t.jsonl", **settings)


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([2**63 - 1, None], "int64", None),
        ([1, 2.5], "float32", None),
        ([1.5, float("nan")], "float32", [1.5, None]),
        ([2**64, 1], "text", [str(2**64), "1"]),
        ([True, False], "bool", None),
        (["007", "12", "NA", ""], "text", None),
        (["2024-01-31", None], "date", None),
        (["2024-01-31 10:00", "soon"], "text", None),
        ([1, "2", "n/a"], "int64", [1, 2, None]),
        ([1, True], "text", ["1", "true"]),
        ([[1, 2], [], None], "list of int64", None),
        ([[], ["a", "😀"]], "list of text", None),
        ([[1], [2.5]], "list of float32", None),
    ],
)
def test_json_keeps_its_types(values, kind, expected, lines):
    built = lines(jsonl(*({"n": 0, "x": value} for value in values)))
    assert (built.types["x"], built.columns["x"]) == (kind, expected or values)


def test_json_keys_are_matched_by_name_across_lines_and_blocks(lines, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 20)
    text = jsonl({"a": 1, "o": {"p": "x"}}, {"o": None}, {"b": [1], "a": 2.5}, {"o": {"p": "y"}})
    assert lines(gzip.compress(text.encode())).columns == {
        "a": [1, None, 2.5, None],
        "o.p": ["x", None, None, "y"],
        "b": [None, None, [1], None],
    }


def test_a_bad_json_line_is_rejected_by_its_number(lines):
    bad = [
        '{"a": 2,}',
        "[1]",
        '{"a": 1, "a": 2}',
        '{"a": "\\ud800"}',
        '{"a":' * 5000,
        '{"a": 1} {"a": 2}',
    ]
    built = lines("\n".join(['{"a": 1}', "", "  ", *bad, '{"a": 3}']))
    assert built.columns == {"a": [1, 3]}
    assert list(built.rejects) == [f"t.jsonl:{line}" for line in range(4, 10)]


def test_a_key_of_its_own_in_every_line_meets_the_limit_on_columns(table):
    with pytest.raises(DataError, match="columns, over the limit"):
        table(jsonl(*({f"k{n}": n} for n in range(30_000))), "t.jsonl")


def test_a_workbook_is_read_by_the_rules_of_csv(table):
    rows = [
        ["Sales"],
        [],
        [None, "id", "code", "when", "ok", "note", "x"],
        [None, 1, "007", DAY, True, 'a "b",\nc', 1.25],
        [None, 2, "012", NOON, False],
    ]
    built = table(xlsx(Notes=[["Read me"]], Data=rows, More=[["a", "b"], [1, 2]]), "t.xlsx")
    assert built.columns == {
        "id": [1, 2],
        "code": ["007", "012"],
        "when": ["2024-01-31T00:00:00", "2024-01-31T12:00:00"],
        "ok": [True, False],
        "note": ['a "b",\nc', None],
        "x": [1.25, None],
    }
    assert "Read the sheet 'Data', and not 'More'." in built.data.summary.guesses


def test_numbers_that_may_have_another_type_get_a_warning(table):
    assert (
        "store them as text (--type can read them as numbers): n."
        in table(jsonl({"n": "1.5"})).warnings
    )
    assert "a spreadsheet's dates" in table("n,start_date\n1,45322\n").warnings


def test_a_workbooks_numbers_ignore_the_decimal_flag(table):
    assert table(xlsx(A=[["a", "b"], [1.125, 2]]), "t.xlsx", decimal=",").rows == [
        {"a": 1.125, "b": 2}
    ]


def test_what_is_wrong_with_a_workbook_is_named(table, monkeypatch):
    data = xlsx(Data=[["a", "b"], [1, 2]], More=[["c"], [3]])
    assert table(data, sheet="More").rows == [{"c": 3}]
    with pytest.raises(UsageError, match=r"no sheet 'Date'\. Did you mean 'Data'"):
        table(data, sheet="Date")
    with pytest.raises(DataError, match="damaged workbook"):
        table(data[:-100])
    monkeypatch.setattr(workbook, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(DataError, match="over the limit of 1,000"):
        table(data)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(DataError, match='needs the "xlsx" extra'):
        table(data)


def test_files_of_every_format_make_one_table_by_name(table):
    built = table(
        {
            "1.csv": "n,x\n1,0.5\n",
            "2.csv": "x;n\n1,5;2\n",
            "3.parquet": parquet({"x": [3], "n": [3]}),
            "10.jsonl": jsonl({"n": 4, "x": None}),
            "sub/5.xlsx": xlsx(A=[["n", "x"], [5, 2.5]]),
            "README.txt": "About these files",
            "_SUCCESS": "",
        }
    )
    assert built.columns == {"n": [1, 2, 3, 4, 5], "x": [0.5, 1.5, 3, None, 2.5]}
    assert (built.data.summary.processed, built.data.summary.ignored) == (5, 2)


def test_files_with_different_columns_suggest_a_split(table):
    files = {"train.csv": "x,y\n1,a\n", "test.csv": "x\n2\n"}
    with pytest.raises(DataError, match=r"test\.csv lacks 'y', which train\.csv has.*--label 'y'"):
        table(files)
    with pytest.raises(DataError, match="pass --split test=PATH"):
        table(files, label="y", split_by_name=False)
    assert "test.csv was mixed" in table(files, columns=["x"], split_by_name=False).warnings


def test_integers_past_int64_stay_exact_beside_a_file_of_small_ones(table):
    built = table({"a.jsonl": jsonl({"h": 2**63 + 1}), "b.parquet": parquet({"h": [1]})})
    assert built.columns["h"] == [str(2**63 + 1), "1"]


def test_whole_floats_can_be_asked_for_as_integers_or_text(table):
    data = parquet({"x": [12345678901.0, None, 1.5]})
    assert table(data, type={"x": "int64"}).columns["x"] == [12345678901, None]
    assert table(data, type={"x": "text"}).columns["x"] == ["12345678901", None, "1.5"]


def test_a_list_of_classes_with_a_blank_is_rejected(table):
    built = table(jsonl({"y": ["b", "a"]}, {"y": ["a", ""]}, {"y": []}), label="y")
    assert (built.columns["y"], list(built.rejects)) == ([[1, 0], []], ["t.csv:2"])


def test_a_json_file_may_never_have_a_key(table):
    built = table({"a.jsonl": jsonl({"x": 1}), "b.jsonl": jsonl({"x": 1, "y": 2})})
    assert (built.columns["y"], "a.jsonl (y)" in built.warnings) == ([None, 2], True)


def test_ids_that_pandas_stored_as_floats_stay_exact(table):
    ids = [123456789.0, None, 123456790.0]
    for data in parquet({"id": ids}), jsonl(*({"id": each} for each in ids)):
        assert repr(table(data).columns["id"]) == "[123456789, None, 123456790]"
    assert table(parquet({"x": [1e20, 1.0]})).types == {"x": "float32"}


def test_spark_timestamps_keep_dates_that_nanoseconds_cannot_hold(table):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1), NOON, None]
    columns = {"t": times, "s": [{"t": each} for each in times], "l": [[times[0]]] * 4}
    built = table(parquet(columns, use_deprecated_int96_timestamps=True, store_schema=False))
    expected = [each and each.isoformat() for each in times]
    assert built.columns == {"t": expected, "s.t": expected, "l": [expected[:1]] * 4}


def test_a_workbooks_text_is_not_changed_into_a_number(table):
    rows = [
        ["version", "gene", "n", "2.50"],
        [1.1, "2310009E13", "12", 1.5],
        ["1.10", "1E5", "7", 2],
    ]
    built = table(xlsx(A=[["A title\nof two lines"], *rows]), "t.xlsx", skip_rows=2, header=True)
    assert built.columns == {
        "version": ["1.1", "1.10"],
        "gene": ["2310009E13", "1E5"],
        "n": [12, 7],
        "2.50": [1.5, 2],
    }
    assert "store them as text (--type can read them as numbers): gene, version." in built.warnings
    built = table(xlsx(A=[["n", "price"], [1, "12.50"]]), "t.xlsx", type={"price": "float32"})
    assert (built.columns["price"], built.warnings) == ([12.5], "")


def test_a_workbooks_codes_keep_the_zeros_that_it_shows(table):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in ["zip", "text", "n"], [501, "00501", 5], [90210, "90210", 6]:
        book.active.append(row)
    for name, shown in ("A2", "00000"), ("A3", "00000"), ("C2", "0.00"), ("C3", "0"):
        book.active[name].number_format = shown
    book.save(buffer)
    codes = ["00501", "90210"]
    assert table(buffer.getvalue()).columns == {"zip": codes, "text": codes, "n": [5, 6]}
