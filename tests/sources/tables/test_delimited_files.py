import csv
import gzip
import io
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recordmill import DataError, RecordmillError
from recordmill.sources.tables import limits

CLEAN = 'id,name,price,city\n1,"Ruiz, Zoë",1234.5,Köln\n2,Bo,7.25,Oslo\n3,Al,,Rome\n4,Di,0.5,Oslo\n'
ROWS = [
    {"id": 1, "name": "Ruiz, Zoë", "price": 1234.5, "city": "Köln"},
    {"id": 2, "name": "Bo", "price": 7.25, "city": "Oslo"},
    {"id": 3, "name": "Al", "price": None, "city": "Rome"},
    {"id": 4, "name": "Di", "price": 0.5, "city": "Oslo"},
]
HEADER, BODY = CLEAN.split("\n", 1)


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def respelled(**dialect):
    return written(csv.reader(io.StringIO(CLEAN)), **dialect)


SAVED = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "BOM, then a quote": '\ufeff"id"' + CLEAN[2:],
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "cp1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip of UTF-16": gzip.compress(CLEAN.encode("utf-16")),
    "two gzip members": gzip.compress(CLEAN[:40].encode()) + gzip.compress(CLEAN[40:].encode()),
    "tabs": respelled(delimiter="\t"),
    "bars": respelled(delimiter="|"),
    "decimal commas": respelled(delimiter=";").replace(".", ","),
    "thousands points": respelled(delimiter=";").replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": respelled(delimiter=";").replace(".", ",").replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "exponents": CLEAN.replace("1234.5", "1.2345E+03"),
    "all quoted": respelled(quoting=csv.QUOTE_ALL),
    "spaces after separators": respelled(delimiter="|", quoting=csv.QUOTE_ALL).replace("|", ", "),
    "spaces around cells": CLEAN.replace("Bo,", "  Bo ,").replace("price", "price "),
    "Excel's hint": "sep=;\n" + respelled(delimiter=";"),
    "titles": "Price list\nExported on Monday\n\n" + CLEAN,
    "padded titles": "Price list,,,\n,,,\n" + CLEAN,
    "a title with a comma": "Prices, 2024\n" + CLEAN,
    "details": "Exported:,2024-01-31,,\nSource:,shop,,\n" + CLEAN,
    "comments": "# Exported: today\n# Source: a, b\n" + CLEAN,
    "a header as NumPy writes it": "# " + CLEAN,
    "group names": "Who,,What,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n2", "\n\n   \n,,,\n,\n2") + ",,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the header": HEADER + ",,\n" + BODY,
    "trailing separators in the rows": HEADER + "\n" + BODY.replace("\n", ",\r\n"),
    "leading separators": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "joined files": CLEAN.replace("\n3", f"\n\ufeff{HEADER}\n3"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_saved_reads_as_the_clean_one(name, table):
    built = table(SAVED[name])
    assert built.rows == ROWS
    assert not built.rejects
    assert bool(built.warnings) == (name == "cp1252")


def test_gbk_is_recognized_and_shown(table):
    built = table("姓名,城市,年龄\n张三,北京,30\n李四,上海,25\n".encode("gbk"))
    assert built.columns == {"姓名": ["张三", "李四"], "城市": ["北京", "上海"], "年龄": [30, 25]}
    assert "gb18030, giving '姓名'" in built.warnings


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("猫咪", "gbk"),
        ("Москва", "cp1251"),
        ("Łódź", "cp1250"),
        ("고양이", "cp949"),
        ("Noël", "cp1252"),
    ],
)
def test_a_guessed_encoding_is_shown_with_a_sample(word, encoding, table):
    built = table(f"id,word\n1,{word}\n2,Oslo\n".encode(encoding))
    assert built.columns["word"] == [word, "Oslo"]
    assert "--text-encoding" in built.warnings
    assert f"giving {word!r}" in built.warnings


def test_the_sample_shows_text_that_mixes_two_encodings(table):
    built = table("a,b\n1,Köln\n".encode("cp1252") + "2,Köln\n".encode())
    assert re.search("giving 'Köln', 'K.¶ln'", built.warnings)


@pytest.mark.parametrize("cell", ["\x1b[0m", "+AGE-", "é <meta charset=iso-8859-1>", "é\x01\x02"])
def test_utf8_is_not_taken_for_anything_else(cell, table):
    built = table(f"MZ,b\n1,{cell}\n")
    assert (built.columns["b"], built.warnings) == ([cell], "")


def test_an_accent_far_into_a_file_still_settles_its_encoding(table, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 100_000)
    built = table(("n,city\n" + "1,Oslo\n" * 50_000 + "2,Köln\n").encode("cp1252"), dedupe=True)
    assert built.columns["city"] == ["Oslo", "Köln"]


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        (
            '18.0   8\t"ford  torino"\n  15.5  6\t"vw"\n',
            "a.data",
            [[18, 8, "ford  torino"], [15.5, 6, "vw"]],
        ),
        ("1,5 2,5\n3,5 4,5\n", "a.txt", [[1.5, 2.5], [3.5, 4.5]]),
        (
            "39, State-gov, 77\n50, Private, 83\n",
            "a.data",
            [[39, "State-gov", 77], [50, "Private", 83]],
        ),
        ("# x y\n1.5 2\n3.5 4\n", "a.txt", [[1.5, 2], [3.5, 4]]),
        ("full name\nJo Ann\nAl Bo\n", "a.csv", [["Jo Ann"], ["Al Bo"]]),
        ("1,2,a;b\n3,4,c;d\n", "a.csv", [[1, 2, "a;b"], [3, 4, "c;d"]]),
        (
            'n\ttext\n1\t"Go," he said\n2\t"Stop\n3\t5" nail\n',
            "a.tsv",
            [[1, '"Go," he said'], [2, '"Stop'], [3, '5" nail']],
        ),
        ('n,size\n1,5" disk\n2,3" nail\n', "a.csv", [[1, '5" disk'], [2, '3" nail']]),
        ("p,x,s\ne,x,s\np,b,y\n", "a.data", [["p", "x", "s"], ["e", "x", "s"], ["p", "b", "y"]]),
        ("?,1.5\n2,2.5\n3,3.5\n", "a.data", [[None, 1.5], [2, 2.5], [3, 3.5]]),
        ("1,2,\n3,4,\n", "a.csv", [[1, 2], [3, 4]]),
        (",0\n0,1.5\n1,2.5\n", "a.csv", [[0, 1.5], [1, 2.5]]),
        (
            'bob,"Jan 31, 2024"\nal,"Feb 1, 2024"\n',
            "a.csv",
            [["bob", "2024-01-31"], ["al", "2024-02-01"]],
        ),
        (
            "w\tv\na\t0.1,0.2,0.3\nb\t0.1,0.2,0.4\n",
            "a.tsv",
            [["a", "0.1,0.2,0.3"], ["b", "0.1,0.2,0.4"]],
        ),
        ('y\tt\nham\tOk\nspam\t"Hey\n', "a.tsv", [["ham", "Ok"], ["spam", '"Hey']]),
        ("1::1193::5\n1::661::3\n", "a.dat", [[1, 1193, 5], [1, 661, 3]]),
        ("net price\n1 200\n2 200\n", "a.csv", [[1200], [2200]]),
        ("7,\n3,4\n5,6\n", "a.csv", [[7, None], [3, 4], [5, 6]]),
        ("label,0,1\n7,0.5,0.25\n", "a.csv", [[7, 0.5, 0.25]]),
        (",0,1\n0,0.5,0.25\n", "a.csv", [[0, 0.5, 0.25]]),
        ("#,Name\n1,Bulbasaur\n2,Ivysaur\n", "a.csv", [[1, "Bulbasaur"], [2, "Ivysaur"]]),
        ("tag,n\n# one,1\n#two,2\n", "a.csv", [["# one", 1], ["#two", 2]]),
    ],
)
def test_no_row_is_taken_for_a_header_nor_a_header_for_a_row(text, name, expected, table):
    built = table(text, name)
    assert [list(row.values()) for row in built.rows] == expected
    assert not built.rejects


def test_flags_override_every_guess(table):
    text = "skip me\n'a;b';1.500\n'c';2.000\n".encode("cp1250")
    flags = {"delimiter": ";", "quote": "'", "skip_rows": 1, "text_encoding": "cp1250"}
    built = table(text, header=False, names=["s", "n"], decimal=",", **flags)
    assert built.columns == {"s": ["a;b", "c"], "n": [1500, 2000]}
    assert table("a,2019,2020\nx,1,2\n", header=True).rows == [{"a": "x", "2019": 1, "2020": 2}]
    assert table("a,b\n1,2\n", names=["x", "y"]).rows == [{"x": 1, "y": 2}]


def test_repeated_and_blank_names_are_made_distinct_with_a_warning(table):
    built = table(",a,a,a_2,\np,1,2,3,\nq,1,2,3,x\n")
    assert list(built.columns) == ["column_1", "a", "a_3", "a_2", "column_5"]
    assert (
        "no name (--drop leaves one out, --names names them): column_1, column_5" in built.warnings
    )
    assert "numbered: a (a_3)" in built.warnings


def test_rows_that_are_no_data_are_rejected_by_file_and_line(table):
    text = 'a,b,c\n,kg,m\nx,1,2\n"y\nz",3,4\nshort,5\n\nlong,6,7,8\n"q"r,1,1\nw,5,6\nTotal,9,12\n'
    built = table(text)
    assert built.columns == {"a": ["x", "y\nz", "w"], "b": [1, 3, 5], "c": [2, 4, 6]}
    assert {key: reason[:28] for key, reason in built.rejects.items()} == {
        "t.csv:2": "it looks like a row of units",
        "t.csv:6": "found 2 cells, expected 3",
        "t.csv:8": "found 4 cells, expected 3",
        "t.csv:9": "more follows the quote that ",
        "t.csv:11": "it looks like a row of total",
    }


CELLS = st.text('ab,"\n\r é', max_size=6).map(lambda text: f"x{text}x")


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=12), st.integers(1, 30), st.booleans()
)
def test_no_edge_of_a_block_splits_a_row(table, monkeypatch, rows, block, zipped):
    monkeypatch.setattr(limits, "block_bytes", lambda columns: block)
    text = written([("a", "b"), *rows], lineterminator="\r\n").encode()
    built = table(gzip.compress(text) if zipped else text, header=True, multiline_cells=True)
    assert [tuple(row.values()) for row in built.rows] == rows


def test_lines_are_counted_across_blocks(table, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 4000)
    rows = "".join(f'{n},"one\r\ntwo"\r\n' for n in range(500))
    built = table(f"n,text\r\n{rows}ragged\r\n{rows}")
    assert built.columns == {"n": [*range(500)] * 2, "text": ["one\r\ntwo"] * 1000}
    assert list(built.rejects) == ["t.csv:1002"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\n1,2\n3,"open\n4,5\n', "line 3: a quote is never closed.*--quote none"),
        ('a,b\n1,"open\n2,x\n3,"y"\n', "lines 2 to 4: more follows the quote"),
        ("a,2019,2020\nx,1.5,2.5\n", "line 1: .*--header or --no-header"),
        ("0,1,2\n0.5,1.5,2.5\n", "line 1: .*--header or --no-header"),
        ("abc,2.5,1.5\n1,2,3\n4,5,6\n", "line 1: .*--header or --no-header"),
        ("x\n1,5\n2,5\n3,5\n", "line 1: .*--skip-rows 1.*--delimiter"),
        ("name\nSmith, John\nDoe, Jane\nLee, Al\n", "line 1: .*--skip-rows 1.*--delimiter"),
        ("a.jpg,cat\nb.jpg,dog\nc.jpg,cat\n", "line 1: .*--header or --no-header"),
        ("name,2021,2020\nA,1,2\nB,3,4\n", "line 1: .*--header or --no-header"),
        ("name,400.5,401.5\nA,1,2\nB,3,4\n", "line 1: .*--header or --no-header"),
        ("region,18,25\nA,10.5,20.5\nB,30.5,4.5\n", "line 1: .*--header or --no-header"),
        ("a,b\nr1,1,2\nr2,3,4\n", "line 2: found 3 cells.*--names"),
        ("\ufeffa,b\n1,x\n".encode() + b"2,K\xf6ln\n", "line 3: .*not utf-8.*--text-encoding"),
        (("a,b\n" + "1,Köln\n" * 50_000).encode() + b"2,K\xf6ln\n", "line 50,002: .*not utf-8"),
        ("a,b\n1,2\n3,\0\n", "line 3: found a NUL"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged or cut short"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old or encrypted Excel"),
        ("<!DOCTYPE html>\n<p>Sign in, please", "HTML"),
        ('[\n  {"a": 1}\n]', "one JSON document"),
        ("a,b\n", "$"),
        ("", "the file has no rows"),
        ("c," * limits.MAX_COLUMNS + "c\n", "25,001 columns, over the limit of 25,000"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_what_is_wrong_or_ambiguous_is_named(text, message, table):
    with pytest.raises(RecordmillError, match=f"t.csv.*({message})"):
        table(text)


def test_an_oversized_cell_is_rejected_and_an_oversized_row_stops_the_run(table, monkeypatch):
    built = table(f"a,b\n1,x\n2,{'y' * (limits.MAX_CELL_BYTES + 100)}\n3,{'z' * 2**20}\n")
    assert [len(cell) for cell in built.columns["b"]] == [1, 2**20]
    assert "over 16,777,216 a cell" in built.rejects["t.csv:3"]
    assert csv.field_size_limit() == 2**17, "the program's own limit was changed"
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 2**20)
    with pytest.raises(DataError, match="line 2: the row is over the limit"):
        table(gzip.compress(b"a,b\n1," + b"x" * 2**23))


def test_a_row_of_totals_is_found_alone_in_the_last_block(table, monkeypatch):
    monkeypatch.setattr(limits, "block_bytes", lambda columns: 4)
    assert list(table("a,b\nx,1\ny,2\nTotal,3\n").rejects) == ["t.csv:4"]


def test_an_accent_in_the_very_last_byte_settles_the_encoding(table):
    assert table(b"a,b\n1,x\n2,caf\xe9").columns["b"] == ["x", "café"]


def test_a_separator_inside_a_cell_is_not_hidden_by_a_blank_last_cell(table):
    built = table("id,name,note\n1,Bob,\n2,Smith, Al,\n3,Cy,hi\n")
    assert built.rejects == {"t.csv:3": "found 4 cells, expected 3"}


def test_a_flag_about_the_header_keeps_sparse_rows_from_being_titles(table):
    assert table("bob,,\nal,3,4\ncy,4,5\n", header=False).columns["column_1"] == ["bob", "al", "cy"]
    assert table("name,\nbob,1\nal,2\n", header=True).columns["name"] == ["bob", "al"]
    assert table("name\nSmith, J\nDoe, K\n", delimiter="none").columns == {
        "name": ["Smith, J", "Doe, K"]
    }


def test_names_neither_cost_a_row_nor_mix_up_columns(table):
    with pytest.raises(DataError, match="--header or --no-header"):
        table("hello,pos\nawful,neg\n", names=["text", "y"])
    with pytest.raises(DataError, match=r"headers of a\.csv, b\.csv differ"):
        table({"a.csv": "x,y\n1,2\n", "b.csv": "y,x\n2,1\n"}, names=["p", "q"])
