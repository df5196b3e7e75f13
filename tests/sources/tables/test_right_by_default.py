"""Tables that were once read wrongly behind a warning. Each is now read rightly, or stops."""

import bz2
import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recordmill
from recordmill.cli.main import main
from recordmill.errors import DataError
from row_support import Built, plain_rows
from support import write

pytestmark = pytest.mark.usefixtures("in_sequence")


def csv(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def xlsx(merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def run(tmp_path, capsys):
    """Adds files to one source and builds it. Returns the newest version, or else the error."""

    def build(files, *flags):
        source = write(tmp_path / "in", files if isinstance(files, dict) else {"t.csv": files})
        order = [] if "--val-ratio" in flags else ["--val-ratio", "0", "--no-shuffle"]
        status = main(["table", str(source), str(tmp_path / "out"), *order, *flags])
        error = capsys.readouterr().err
        return error if status else Built(recordmill.open(tmp_path / "out"))

    return build


def test_float64_is_for_numbers_that_float32_would_blur(table):
    times = [1700000000.25 + n for n in range(20)]
    columns = {
        "time": times,
        "time_or_0": [0, *times[1:]],
        "huge": [1e300, *range(19)],
        "tiny": [1e-60, *range(19)],
        "sales": [1641957.44 + 1000 * n for n in range(20)],
        "sum": [0.1 + 0.2, 0.3] * 10,
    }
    for built in table(csv(**columns)), table(parquet(**columns), "t.parquet"):
        assert list(built.types.values()) == ["float64"] * 4 + ["float32"] * 2
        for name in "time", "time_or_0", "huge", "tiny":
            assert built.stacked(name).tolist() == columns[name]


def test_a_column_that_outgrows_its_type_stops_the_build_until_it_is_answered(run):
    run(csv(n=[1, 2, 3], m=[1, 2, 3], t=[0.5, 1.5, 2.5], zip=[11, 12, 13]))
    later = csv(
        n=[1, 2, 10.5],
        m=[1, 2, 3],
        t=[1700000000.25, 1700000001.25, 1700000002.25],
        zip=[11, 12, "007"],
    )
    error = run(later)
    assert "in 3 places" in error
    assert "--allow-schema-change to store it in a type that fits, or --type n=int64" in error
    assert run(later, "--allow-schema-change", "--type", "zip=text").columns == {
        "n": [1, 2, 10.5],
        "m": [1, 2, 3],
        "t": [1700000000.25, 1700000001.25, 1700000002.25],
        "zip": ["11", "12", "007"],
    }


def test_marks_among_numbers_are_missing_but_stay_among_text(table):
    built = table(csv(n=[1, "?", 3], x=[1.5, "-", "#DIV/0!"], word=["a", "?", "-"]))
    assert built.columns == {"n": [1, None, 3], "x": [1.5, None, None], "word": ["a", "?", "-"]}
    assert table(csv(n=[1, "?", 3]), not_na=["?"]).columns == {"n": ["1", "?", "3"]}


def test_a_mark_in_a_key_or_a_label_loses_no_row(table):
    assert table(csv(id=[1, "-", 3]), key="id").columns == {"id": ["1", "-", "3"]}
    with pytest.raises(DataError, match=r"--na unknown.*--not-na unknown"):
        table(csv(y=[1, "unknown", 2]), label="y")


@pytest.mark.parametrize(
    ("cells", "marker"),
    [([30, -200, 41, -200], -200), ([-3.5, 20.5, -999, 4], -999), ([30, 999, 89, 999, 4], 999)],
)
def test_a_number_that_may_mark_a_gap_stops_the_build(cells, marker, table):
    with pytest.raises(DataError, match=f"--na {marker}. .* --not-na {marker}."):
        table(csv(x=cells))


def test_ordinary_extremes_are_not_asked_about(table):
    columns = {"reward": [-10, 0, 10, -10], "price": [9, 99, 999, 999], "t": [-99, -60, 5, 30]}
    assert table(csv(**columns)).columns == columns


def test_answers_about_missing_values_are_kept_and_leave_text_alone(run):
    columns = {"age": [30, -999, 41, -999], "debt": [5, -50, 7, -50], "sex": ["m", "NA", "f", "m"]}
    run(csv(**columns), "--na", "-999", "--not-na", "debt=-50")
    assert run({"u.csv": csv(age=[-999], debt=[-50], sex=["NA"])}).columns == {
        "age": [30, None, 41, None, None],
        "debt": [5, -50, 7, -50, -50],
        "sex": ["m", None, "f", "m", None],
    }


def test_na_among_codes_is_a_code_from_then_on(run):
    assert run(csv(n=[1, 2, 3], c=["DE", "NA", "ZA"])).columns["c"] == ["DE", "NA", "ZA"]
    later = run({"u.csv": csv(n=["NA", 5], c=["NA", "other"])})
    assert later.columns == {"n": [1, 2, 3, None, 5], "c": ["DE", "NA", "ZA", "NA", "other"]}


def test_one_odd_cell_among_codes_does_not_lose_namibia(table):
    codes = ["de", "NA", "FR", "ZA"]
    assert table(csv(n=range(4), c=codes)).columns["c"] == codes


def test_na_is_north_america_among_regions_but_missing_among_other_capitals(table):
    regions = ["EMEA", "NA", "APAC", "LATAM"]
    assert table(csv(n=range(4), c=regions)).columns["c"] == regions
    answers = table(csv(n=range(4), c=["YES", "NA", "MAYBE", "YES"])).columns["c"]
    assert answers == ["YES", None, "MAYBE", "YES"]


def test_na_among_codes_is_asked_about_if_it_is_missing_elsewhere(table):
    text = csv(n=[1, "NA", 3], c=["CA", "NY", "NA"])
    with pytest.raises(DataError, match=r"--not-na c=NA.*--na NA"):
        table(text)
    assert table(text, na=["NA"]).columns["c"] == ["CA", "NY", None]


def test_numbers_that_may_be_lists_are_asked_about_once(run):
    text = csv(rgb=["103,128,252", "10,200,100"], people=["1,034,567", "2,500,100"])
    error = run(text)
    assert ("--stack rgb=rgb" in error, "people" in error) == (True, False)
    run(text, "--type", "rgb=int64")
    assert run(text + '"1,100,100",5\n').columns["rgb"] == [103128252, 10200100, 1100100]


def test_numbers_that_are_lists_can_be_stacked(table):
    built = table(csv(n=[1, 2], rgb=["103,128,252", "10,200,100"]), stack={"rgb": "rgb"})
    assert built.stacked("rgb").tolist() == [[103, 128, 252], [10, 200, 100]]


def test_one_column_of_pairs_between_tabs_is_asked_about(table):
    with pytest.raises(DataError, match="may each be one number, or a list"):
        table("a\tb\nx\t1,5\ny\t2\n")
    assert table("a\tb\nx\t1,5\ny\t7,5\n").columns["b"] == [1.5, 7.5]
    assert table("a\tb\n1,5\t2,5\n3\t4,5\n").columns == {"a": [1.5, 3], "b": [2.5, 4.5]}


def test_compressed_tables_are_read_but_not_beside_their_unpacked_copy(table):
    def text(n):
        return f"n,m\n{n},0\n".encode()

    files = {
        "1.csv": text(1),
        "1.csv.gz": gzip.compress(text(1)),
        "2.csv.bz2": bz2.compress(text(2)),
        "3.csv.xz": lzma.compress(text(3)),
        "4.csv.zst": pa.compress(text(4), "zstd", asbytes=True),
    }
    assert table(files).columns["n"] == [1, 2, 3, 4]


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress, lambda it: pa.compress(it, "zstd")])
def test_a_compressed_table_that_is_cut_short_stops_the_build(pack, table):
    with pytest.raises(DataError, match="damaged or cut short"):
        table(bytes(pack(csv(n=range(2000), m=range(2000)).encode()))[:-40])


def test_partition_folders_are_columns(table, tmp_path):
    rows = {"x": [1, 2, 3], "country": ["DE", "a/b c", None], "year": [2023, 2024, 2024]}
    pq.write_to_dataset(pa.table(rows), tmp_path / "set", ["country", "year"])
    files = {str(p.relative_to(tmp_path)): p.read_bytes() for p in tmp_path.rglob("*.parquet")}
    assert sorted(table(files).rows, key=lambda row: row["x"]) == pa.table(rows).to_pylist()


def test_sheets_with_one_header_are_all_read_unless_one_was_chosen(table, run):
    months = {name: [[name], ["n", "m"], [n, 0], [n, 1]] for n, name in enumerate("ABC")}
    assert table(xlsx(**months), "t.xlsx").columns["n"] == [0, 0, 1, 1, 2, 2]
    run({"t.xlsx": xlsx(**months)}, "--sheet", "B")
    months["B"].append([7, 2])
    assert run({"t.xlsx": xlsx(**months)}).columns["n"] == [1, 1, 7]


@pytest.mark.parametrize(
    "sheets",
    [
        {"About": [["k", "v"], ["by", "me"]], "Data": [["n", "m"], [1, 2], [3, 4]]},
        {"Jan": [["n", "m"], [1, 2], [3, 4]], "Feb": [["n", "m", "new"], [1, 2, 3]]},
        {"train": [["n", "m"], [1, 2]], "test": [["n", "m"], [3, 4]]},
    ],
)
def test_sheets_that_may_not_belong_together_are_asked_about(sheets, table):
    with pytest.raises(DataError, match=re.escape("--sheet '*'")):
        table(xlsx(**sheets), "t.xlsx")


def test_formulas_without_results_stop_the_build_unless_they_are_dropped(table):
    book = xlsx(A=[["a", "b"], [1, "=A2*2"], [3, "=A3*2"]])

    def with_results(*results):
        with (
            zipfile.ZipFile(io.BytesIO(book)) as old,
            zipfile.ZipFile(new := io.BytesIO(), "w") as it,
        ):
            for name in old.namelist():
                values = iter(results)
                text = re.sub(
                    rb"<v ?/>|<v></v>", lambda _, v=values: b"<v>%d</v>" % next(v), old.read(name)
                )
                it.writestr(name, text)
        return new.getvalue()

    for each in book, with_results(0, 0):  # XlsxWriter stores zeros.
        with pytest.raises(DataError, match="formulas with no stored result in 'b'"):
            table(each, "t.xlsx")
    assert table(book, "t.xlsx", drop=["b"]).columns == {"a": [1, 3]}
    assert table(with_results(0, 6), "t.xlsx").columns["b"] == [0, 6]


def test_every_row_of_a_merged_cell_has_its_value(table):
    rows = [
        ["city", "note"],
        ["Oslo", "a\nb"],
        [None, "c"],
        [None, "d"],
        ["Rome", "e"],
        [None, "f"],
    ]
    built = table(xlsx(["A2:A3", "A5:A6"], A=rows), "t.xlsx")
    assert built.columns["city"] == ["Oslo", "Oslo", None, "Rome", "Rome"]


def test_a_column_that_numbers_the_rows_is_the_key_and_moves_no_row(run):
    def saved(values):
        return ",x\n" + "".join(f"{n},{x}\n" for n, x in enumerate(values))

    def val(built):
        return {row["x"] for row in plain_rows(built.data["val"])}

    first = run(saved(range(100, 140)), "--val-ratio", "0.5")
    assert (first.data.schema.key, len(held_out := val(first))) == ("column_1", 20)
    assert val(run(saved(range(101, 140)), "--val-ratio", "0.5")) == held_out - {100}


def test_row_numbers_that_repeat_are_left_out(table):
    files = {"a.csv": ",x\n0,5\n1,6\n", "b.csv": ",x\n0,7\n1,8\n"}
    assert table(files).columns == {"x": [5, 6, 7, 8]}
    assert table(files, type={"column_1": "int64"}).columns["column_1"] == [0, 1, 0, 1]


def test_classes_that_differ_in_spelling_are_asked_about_once(run):
    files = {"train.csv": csv(x=[1, 2], y=[">50K", "low"]), "test.csv": csv(x=[3], y=[">50K."])}
    assert "--map-class '>50K.=>50K'" in run(files, "--label", "y")
    run(files, "--label", "y", "--distinct-classes")
    later = run({"train.csv": csv(x=[1, 2, 4], y=[">50K", "low", "low"])}, "--label", "y")
    assert later.data.classes == [">50K", ">50K.", "low"]


def test_classes_that_differ_in_their_spaces_are_one(table):
    names = ["green apple", "green\u00a0apple", "green  apple\u200b", "a", "A"]
    built = table(csv(x=range(5), y=names), label="y")
    assert built.columns["y"] == ["green apple"] * 3 + ["a", "A"]


def test_tags_are_several_classes(table):
    tags = ["clear,road", "haze,road", "clear", "road", "haze, clear", ""]
    data = table(csv(x=range(6), y=tags), label="y").data
    assert data.classes == ["clear", "haze", "road"]
    assert [it["y"].tolist() for it in data["train"]] == [[0, 2], [1, 2], [0], [2], [0, 1], []]


def test_cells_that_may_be_tags_are_asked_about(table):
    text = csv(x=[1, 2], y=["clear,road", "haze,road,water"])
    with pytest.raises(DataError, match="--label-separator ',' for lists"):
        table(text, label="y")
    assert len(table(text, label="y", label_separator=",").data.classes) == 4
    cards = [f"{rank} of {suit}" for rank in ("ace", "two", "ten") for suit in "WXYZ"]
    assert len(table(csv(x=range(12), y=cards), label="y").data.classes) == 12


def test_a_label_of_numbers_with_a_typo_does_not_become_classes(table):
    with pytest.raises(DataError, match=r"'1O0' at t.csv:32. Pass --type y=float32"):
        table(csv(y=[*np.arange(30) * 1.5, "1O0"]), label="y")


@pytest.mark.parametrize(
    ("train", "classes", "labelled"),
    [([0, 1, 0, 1], [0, 1], False), ([-1, 1, -1, 1], [-1, 1], True)],
)
def test_a_test_set_whose_labels_are_all_minus_one_has_none(train, classes, labelled, table):
    files = {
        "train.parquet": parquet(x=[1, 2, 3, 4], y=train),
        "test.parquet": parquet(x=[5, 6], y=[-1, -1]),
    }
    data = table(files, label="y").data
    assert (data.classes, ["y" in it for it in data["test"]]) == (classes, [labelled] * 2)
