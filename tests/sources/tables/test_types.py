import math

import pytest

from recordmill import DataError, UsageError
from recordmill.sources.tables import limits


@pytest.fixture
def column(table):
    """Builds the column x from its cells."""

    def build(cells, delimiter="\t", **settings):
        cells = cells.split("|") if isinstance(cells, str) else cells
        lines = [f'{n}{delimiter}"{cell}"\n' for n, cell in enumerate(cells)]
        return table("".join([f"n{delimiter}x\n", *lines]), **settings)

    return build


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        ("1|-2|0|+3", "int64", [1, -2, 0, 3]),
        ("1||NA|n/a|null", "int64", [1, None, None, None, None]),
        (
            "1550083467346370|9223372036854775807|-9223372036854775808",
            "int64",
            [1550083467346370, 2**63 - 1, -(2**63)],
        ),
        ("1|1.5|.5|1e3|-2.|NaN", "float32", [1, 1.5, 0.5, 1000, -2, None]),
        ("1.0|2.0", "float32", [1, 2]),
        ("\u22121.5| 2 ", "float32", [-1.5, 2]),
        ("1.250|2.500", "float32", [1.25, 2.5]),
        ("1.250|1.250.000", "int64", [1250, 1250000]),
        ("1,250|1,250,000|12,34,567", "int64", [1250, 1250000, 1234567]),
        ("1 250|1'250", "int64", [1250, 1250]),
        ("true|FALSE|True|", "bool", [True, False, True, None]),
        ("2024-01-31|1969-12-31|", "date", ["2024-01-31", "1969-12-31", None]),
        ("31/01/2024|01/02/2024", "date", ["2024-01-31", "2024-02-01"]),
        ("1/31/2024|1/2/2024", "date", ["2024-01-31", "2024-01-02"]),
        ("01.02.2024|2024/2/3|2024年2月4日", "date", ["2024-02-01", "2024-02-03", "2024-02-04"]),
        (
            "1 Feb 2024|Feb 2, 2024|03-SEPT-2024|Mon, 4 March 2024",
            "date",
            ["2024-02-01", "2024-02-02", "2024-09-03", "2024-03-04"],
        ),
        (
            "2024-01-31 10:00|2024-01-31T10:00:01.25|2024-02-01",
            "timestamp",
            ["2024-01-31T10:00:00", "2024-01-31T10:00:01.250000", "2024-02-01T00:00:00"],
        ),
        ("2024-01-31T10:00Z|2024-01-31T15:30+05:30", "timestamp", ["2024-01-31T10:00:00"] * 2),
        ("2024-01-31 5:00 -0500|2024-01-31 10:00 UTC", "timestamp", ["2024-01-31T10:00:00"] * 2),
        (
            "1/31/2024 12:05 AM|1/31/2024 1:05 pm",
            "timestamp",
            ["2024-01-31T00:05:00", "2024-01-31T13:05:00"],
        ),
        ("a||None", "text", ["a", None, "None"]),
    ],
)
def test_a_column_gets_the_narrowest_type_that_reads_every_cell(cells, kind, values, column):
    built = column(cells)
    assert (built.types["x"], built.columns["x"], built.warnings) == (kind, values, "")


def test_infinities_are_kept_with_a_warning(column):
    built = column("inf|-Infinity|1")
    assert (built.types["x"], built.columns["x"]) == ("float32", ["inf", "-inf", 1])
    assert built.warnings == "Features with NaN or infinite values in train: x (2)."


@pytest.mark.parametrize(
    "cells",
    [
        "007|012",
        "10001|02134|10002",
        "0x10|0x11",
        "+4915112345678|+14155550100",
        "yes|no",
        "18.00.00|19.00.00",
        "1.2.10|1.3.0",
        "1_000|2_000",
        "555-12-3456|555-12-3457",
        "10.0.0.1|10.0.0.2",
    ],
)
def test_codes_stay_text_without_a_warning(cells, column):
    built = column(cells)
    assert (built.columns["x"], built.warnings) == (cells.split("|"), "")


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        ("a|?|b", "x ('?')"),
        (
            "1.5|about 2|3",
            "a few cells do not fit the type of the rest (mark those as missing with --na, or set "
            "--type): x ('about 2' at t.csv:3)",
        ),
        ("1|\uff12|3", "x ('\uff12' at t.csv:3)"),
        ("$5|$6.50|$7", "signs, units or mixed spellings: x ('$5' at t.csv:2)"),
        ("5 kg|(6)|7-|8%", "signs, units"),
        ("1.5|2,5|3.5|4,5|5.5|6,5", "mixed spellings"),
        ("1|9223372036854775808", "too large for int64: x"),
        ("2024-01-31|2024-02-30|2024-03-01", "x ('2024-02-30' at t.csv:3)"),
        ("01/02/24|03/04/24", "--date-order"),
        ("31/01/2024|01/31/2024", "stay text"),
        ("2024-01-31 10:00Z|2024-01-31 10:00", "only some of their timestamps have a time zone"),
        ("true|false|maybe", "a few cells"),
        ("male|Male|male", "differ only in spelling (--map can merge them): x ('Male' and 'male')"),
    ],
)
def test_a_column_that_may_be_meant_otherwise_stays_text_with_a_warning(cells, warning, column):
    built = column(cells)
    assert built.columns["x"] == cells.split("|")
    assert warning in built.warnings


@pytest.mark.parametrize(
    ("cells", "delimiter", "flag", "settings", "values"),
    [
        ("1,250|987", ",", "--decimal", {"decimal": "."}, [1250, 987]),
        ("1,250|987", ";", "--decimal", {"decimal": ","}, [1.25, 987]),
        ("1.250|987", ";", "--decimal", {"decimal": ","}, [1250, 987]),
        (
            "01/02/2024|01/01/2024",
            ",",
            "--date-order",
            {"date_order": "mdy"},
            ["2024-01-02", "2024-01-01"],
        ),
    ],
)
def test_two_readings_stop_the_run_until_a_flag_settles_them(
    cells, delimiter, flag, settings, values, column
):
    with pytest.raises(
        DataError, match=rf"'x': '{cells.split('|')[0]}' at t.csv:2 .*two ways.*{flag}"
    ):
        column(cells, delimiter)
    assert column(cells, delimiter, **settings).columns["x"] == values
    assert column(cells, delimiter, drop=["x"]).columns == {"n": [0, 1]}


def test_other_columns_settle_a_spelling(table):
    built = table("a;b;c;d\n1.250;0,5;01/02/2024;31/01/2024\n")
    assert built.rows == [{"a": 1250, "b": 0.5, "c": "2024-02-01", "d": "2024-01-31"}]
    assert "Read numbers with a decimal comma." in built.data.summary.guesses
    assert table('a,b\n"1,250",0.5\n').rows == [{"a": 1250, "b": 0.5}]


def test_a_comma_inside_a_cell_between_commas_may_be_a_list(column):
    built = column("1,5|2,25", ",")
    assert built.columns["x"] == ["1,5", "2,25"]
    assert "--decimal ," in built.warnings
    assert column("1,5|2,25", ",", decimal=",").columns["x"] == [1.5, 2.25]


@pytest.mark.parametrize(
    ("last", "kind", "first"), [("1.5", "float32", 1), ("x", "text", "1"), ("1,05", "float32", 1)]
)
def test_the_last_of_many_blocks_still_decides_the_type(last, kind, first, column, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 16_000)
    built = column(["1"] * 3000 + [last])
    assert (built.types["x"], built.columns["x"][0]) == (kind, first)


def test_a_given_float_type_is_obeyed(column):
    exact = column("16777217.0|0.1234567890123456||1e300", type={"x": "float64"})
    assert (exact.columns["x"], exact.warnings) == ([16777217, 0.1234567890123456, None, 1e300], "")
    assert "too large for float32" in column("1e300|1", type={"x": "float32"}).rejects["t.csv:2"]


@pytest.mark.parametrize(
    ("cells", "kind", "values", "rejected"),
    [
        ("007|12.0|1.5|x|9223372036854775808", "int64", [7, 12], 3),
        ("1|2", "text", ["1", "2"], 0),
        ("1|x|2", "float32", [1, 2], 1),
        ("yes|N|1|maybe", "bool", [True, False, True], 1),
        ("2024-01-31|2024-01-31 10:00|01/02/03", "date", ["2024-01-31"], 2),
        (
            "2024-01-31 10:00+01:00|2024-01-31",
            "timestamp",
            ["2024-01-31T09:00:00", "2024-01-31T00:00:00"],
            0,
        ),
    ],
)
def test_a_given_type_rejects_the_rows_that_it_cannot_read(cells, kind, values, rejected, column):
    built = column(cells, type={"x": kind})
    assert built.columns["x"] == values
    assert [reason[:9] for reason in built.rejects.values()] == ["x: found "] * rejected


def test_two_digit_years_need_an_order(column):
    assert column("01/02/24|31/12/69", date_order="dmy").columns["x"] == [
        "2024-02-01",
        "1969-12-31",
    ]


def test_na_names_words_and_numbers_and_frees_those_of_text(column):
    assert column("1|?|NA|3", na=["?"]).columns["x"] == [1, None, None, 3]
    assert column("1,5|-200|-200,0", na=["-200"]).columns["x"] == [1.5, None, None]
    assert column("NA|DE|", na=[]).columns["x"] == ["NA", "DE", None]


@pytest.mark.parametrize(
    ("cells", "default", "kind", "values"),
    [
        ("1|", 0, "int64", [1, 0]),
        ("1|", "0.5", "float32", [1, 0.5]),
        ("a|NA", "", "text", ["a", ""]),
        ("|", "7", "int64", [7, 7]),
        ("2024-01-31|", "1970-01-01", "date", ["2024-01-31", "1970-01-01"]),
    ],
)
def test_a_default_is_written_into_the_record(cells, default, kind, values, column):
    built = column(cells, default={"x": default})
    assert (built.types["x"], built.columns["x"]) == (kind, values)
    assert not built.data.schema["x"].optional


def test_a_map_replaces_every_value_and_rejects_the_rest(column):
    built = column("male|female||other|NA", map={"x": {"male": 1, "female": "0", "NA": 2}})
    assert built.columns["x"] == [1, 0, None, 2]
    assert "x: found 'other', expected one of those that --map lists" in built.rejects["t.csv:5"]
    assert built.data.schema.columns["x"].map == {"male": 1, "female": 0, "NA": 2}
    assert column("1.0|2|", map={"x": {1: "a", 2: "b"}}, default={"x": 1}).columns["x"] == [*"aba"]


def test_statistics_are_those_of_train_alone(table):
    text = (
        "x,s\n"
        + "".join(f"{n * 0.25 + 1e4},{'ab'[n % 2]}\n" for n in range(400))
        + ",\ninf,a\n,a\n"
    )
    built = table(text, val_ratio=0.5)
    values = [x for x in built.columns["x"] if isinstance(x, float)]
    mean = math.fsum(values) / len(values)
    std = math.sqrt(math.fsum((x - mean) ** 2 for x in values) / len(values))
    x, s = built.data.schema.statistics.values()
    assert (x.count, x.min, x.max) == (len(values), min(values), max(values))
    assert (x.mean, x.std) == pytest.approx((mean, std), rel=1e-9)
    assert s.vocabulary == ("a", "b")
    many = table("s,n\n" + "".join(f"w{n},1\n" for n in range(257)))
    assert many.data.schema.statistics["s"].vocabulary is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"columns": ["y"]}, "--columns: there is no column 'y'"),
        ({"type": {"xx": "text"}}, "--type: there is no column 'xx'. Did you mean 'x'"),
        ({"type": {"x": "flot"}}, "--type: found 'x=flot', expected one of int64"),
        ({"default": {"x": "none"}}, "--default: found 'none' for 'x', expected an integer"),
        ({"label": "x", "default": {"x": 0}}, "is the label"),
        ({"key": "x", "drop": ["x"]}, "is the key, which is always stored"),
        ({"drop": ["n", "x"]}, "no column to store"),
        ({"names": ["a", "b", "c"]}, "gives 3 names, but t.csv has 2"),
        ({"rename": {"n": "x_present"}}, "Two features would be named 'x_present'"),
        ({"quote": "ab"}, "--quote"),
        ({"task": "regress"}, "--task needs --label"),
    ],
)
def test_a_wrong_setting_is_a_usage_error(settings, message, column):
    with pytest.raises(UsageError, match=message):
        column("1||2", **settings)


def test_a_code_with_an_e_in_it_is_not_infinity(column):
    assert column("12E345|55E901|123456").columns["x"] == ["12E345", "55E901", "123456"]


def test_a_date_reads_the_same_whatever_stands_beside_it(column):
    assert column("0001-01-01|bad", type={"x": "date"}).columns["x"] == ["0001-01-01"]


def test_words_that_were_read_as_missing_are_named(column):
    built = column("null|apple|nan|pear")
    assert built.columns["x"] == [None, "apple", None, "pear"]
    assert "Read 'nan', 'null' as missing in x" in " ".join(built.data.summary.guesses)
    built = column("null|apple|nan|pear", na=[])
    assert (built.columns["x"], built.warnings) == (["null", "apple", "nan", "pear"], "")


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        ("123456789.0||123456790.0|7.0", ",", [123456789, None, 123456790, 7]),
        ("-9007199254740993.0|1", ",", [-9007199254740993, 1]),
        ("123456789,0|2,00", ";", [123456789, 2]),
        ("1.0|2.0", ",", [1.0, 2.0]),
        ("20000000.0|0.5", ",", [20000000.0, 0.5]),
    ],
)
def test_ids_that_pandas_wrote_with_a_point_stay_exact(cells, delimiter, expected, column):
    built = column(cells, delimiter)
    assert (repr(built.columns["x"]), built.warnings) == (repr(expected), "")


def test_a_fraction_in_another_block_keeps_a_column_of_floats(column, monkeypatch):
    monkeypatch.setattr(limits, "block_bytes", lambda columns: 20)
    assert column("20000000.0|1.0|2.0|3.0|0.5").types["x"] == "float32"
    assert column("123456789|1|2|3|4|5|6|7.0").types["x"] == "int64"
