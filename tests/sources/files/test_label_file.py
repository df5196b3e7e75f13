import gzip
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recordmill import DataError, Images, RecordmillError
from recordmill.formats.scratch import INLINE
from recordmill.sources.files.join import into_buckets
from recordmill.sources.files.label_file import LabelRow, read_label_files
from recordmill.sources.files.table import decode_labels, gather_files
from recordmill.sources.images.reader import ImageReader
from recordmill.sources.tables import limits
from support import an_input, context_of, gather, sift, write

CLEAN = "file,label\na.jpg,café\nb.jpg,dog\n"


@pytest.fixture
def label(tmp_path):
    def run(text, keys=("a.jpg", "b.jpg"), name="l.csv", **settings):
        images = Images("source", labels=write(tmp_path, {name: text}) / name, **settings)
        rows, findings = sift(read_label_files(context_of(images)))
        rows = [row for row in rows if isinstance(row, LabelRow)]
        files = [an_input(key, split="test" if key.startswith("test/") else None) for key in keys]
        reader, staged = ImageReader(context_of(images)), into_buckets([*files, *rows], INLINE)
        buckets = gather(staged, lambda item: item[0])
        items, more = sift(it for each in buckets for it in reader.join([it for _, it in each]))
        table = gather_files(it[1] for it in items if isinstance(it, tuple))
        labels = dict(zip(table["key"].to_pylist(), decode_labels(table["label"]), strict=True))
        findings.update(more)
        run.findings = findings
        return [labels[key] for key in keys]

    return run


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",,\n,\n\n"),
        CLEAN.replace(".jpg", ""),
        CLEAN.replace("é", "e\u0301"),
        CLEAN + CLEAN,
        "My labels\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "a.jpg,café\nb.jpg,dog",
        ",label,age\na.jpg,café,2\nb.jpg,dog,1\n",
        ",0\na.jpg,café\nb.jpg,dog\n",
        "path,label\n/far/away/source/a.jpg,café\nC:\\source\\b,dog\nother/a.jpg,wrong\n",
        '"breed","id"\n"café","a"\n"dog","b"\n',
        ",width,Image ID,class\n0,5,a,café\n1,5,b,dog\n",
        "path,label\n./a.jpg,café\nsource\\b.jpg,dog\n",
    ],
)
def test_files_as_people_save_them(label, text):
    assert label(text) == ["café", "dog"]


def test_a_guessed_encoding_is_shown_with_a_sample(label):
    assert label("id,y\na,猫咪\nb,小狗".encode("gbk")) == ["猫咪", "小狗"]
    assert "l.csv (gb18030, giving '猫咪', '小狗')" in label.findings.warnings()[0]


def test_a_flag_settles_each_reading_of_stray_quotes(label):
    text = 'id,y\na,"cat\nb,dog"\n'
    assert label(text, quote="none") == ['"cat', 'dog"']
    assert label(text, multiline_cells=True, label_separator="none") == ["cat b,dog", None]
    assert label('id,y,note\na,cat,"one\ntwo"\nb,dog,', label_column="y") == ["cat", "dog"]


@pytest.mark.parametrize("word", ["<NA>", "\\N", "NaT", "null"])
def test_a_word_that_is_missing_in_a_table_is_no_class(word, label):
    assert label(f"id,y\na,cat\nb,{word}") == ["cat", None]
    assert label(f"id,y\na,cat\nb,{word}", not_na=[word]) == ["cat", word]
    assert label(f"id,y\na,0.5\nb,{word}") == [0.5, None]
    assert label(f"id,y\na,cat\nb,{word}", classes=["cat", word]) == ["cat", word]


def test_columns_and_encoding_can_be_named(label):
    text = "x,y,z\n1,猫咪,a\n2,小狗,b\n".encode("gbk")
    assert label(text, file_column="z", label_column="y", text_encoding="gbk") == ["猫咪", "小狗"]


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["3", "9", "3"], {}, ["3", "9", "3"]),
        (["3", "9", ""], {"task": "regress"}, [3, 9, None]),
        (["0.5", "-2", "NA"], {}, [0.5, -2, None]),
        (["0.5", "1.5"], {"task": "classify"}, ["0.5", "1.5"]),
        (["0,5", "1,25"], {"task": "regress"}, [0.5, 1.25]),
        ([str(n * 7) for n in range(30)], {}, [n * 7 for n in range(30)]),
        ([str(n) for n in range(30)], {}, [str(n) for n in range(30)]),
        (["b|a", "c", ""], {}, [("a", "b"), ("c",), ()]),
        (["haze road", "haze", "road"], {}, [("haze", "road"), ("haze",), ("road",)]),
        (["16 0", "7 1 2"], {}, [("0", "16"), ("1", "2", "7")]),
        (["great dane", "pug", "None"], {}, ["great dane", "pug", "None"]),
        (["0.0", "1.0", "1", ""], {"classes": [0, 1]}, ["0", "1", "1", None]),
        (["EU", "NA"], {"classes": ["EU", "NA"]}, ["EU", "NA"]),
        (["['b, c', 'a']", "[]", "[3, 4]"], {}, [("a", "b, c"), (), ("3", "4")]),
        (["a;", "b"], {}, ["a;", "b"]),
        (["a b", "c"], {"label_separator": " "}, [("a", "b"), ("c",)]),
        (["a|b", "c"], {"label_separator": "none"}, ["a|b", "c"]),
    ],
)
def test_a_class_a_number_or_several_classes(label, cells, settings, expected):
    text = "id,y\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells))
    assert label(text, [f"{n}.jpg" for n in range(len(cells))], **settings) == expected


def test_a_first_row_with_a_file_is_no_header(label):
    assert label("a.jpg,image\nb.jpg,file") == ["image", "file"]


def test_names_of_several_words_are_one_class(label):
    assert label("id,y\na,hot dog\nb,dog") == ["hot dog", "dog"]
    assert not label.findings.questions


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("id,y\na,cat\nb,dog\na.jpg,dog", {}, "lines 2 and 4 give a.jpg conflicting labels"),
        ("id,y\na,cat,big", {}, "line 2: found more cells"),
        ("id,y\n,cat", {}, "line 2: 'id' names no file"),
        ('id,y\na,"cat\nb,dog\n', {}, "line 2: a quote is never closed"),
        ("id,y\na," + "x" * 200_000, {}, "line 2: a cell is over 131,072"),
        ("id,y\na,0.5\nb,1.5\nc,?", {}, r"line 4: found '\?' among numbers"),
        ("id;y\na;0,5\nb;1,5", {}, "one number or several classes"),
        ("id;y\na;1,500\nb;2", {"task": "regress"}, "line 2: found '1,500'"),
        ("id,y\n" + "".join(f"{n},{n * 3}\n" for n in range(30)) + "z,?", {}, "among numbers"),
        (",label,age\n1,cat,2", {}, "--file-column which column to use: 1, label, age"),
        ("id,p,q\na,1,2", {}, "--label-column which column to use: id, p, q"),
        ("id,breed\na,pug", {"label_column": "bread"}, "Did you mean 'breed'"),
        ("id,y\na,猫咪".encode("gbk"), {"text_encoding": "utf-8"}, "line 2: .*--text-encoding"),
        ('id,y\na,"cat\nb,dog"\nc,cat', {}, "lines 2 to 3: .*--quote none.*--multiline-cells"),
        ('id;y\n"a;cat\nb;dog\nc;"cat', {}, "lines 2 to 4: .*--quote none.*--multiline-cells"),
        ('a.jpg "cat\nb.jpg dog"', {}, "lines 1 to 2: .*--quote none.*--multiline-cells"),
        ('id,y\na,cat\nb,"do', {}, "line 3: a quote is never closed"),
        ("id,y\n", {}, "no rows"),
        ("", {}, "found none"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(label, text, settings, message):
    with pytest.raises(RecordmillError, match=f"l.csv.*{message}"):
        label(text, **settings)


def test_rows_without_a_file_are_reported(label):
    assert label("id,y\na,cat\nghost,dog") == ["cat", None]
    assert label.findings.warnings() == ["Rows of l.csv that name no file: 1 (ghost)."]


def test_a_name_that_fits_several_files(label):
    assert label("id,y\n1,cat", ["train/1.jpg", "test/1.jpg"]) == ["cat", None]
    assert label("id,y\nb/1,cat", ["a/1.jpg", "b/1.jpg"]) == [None, "cat"]
    assert label("id,y\ncat.1,cat", ["cat.1.jpg", "cat.jpg"]) == ["cat", None]
    with pytest.raises(DataError, match=r"could be any of a/1\.jpg, b/1\.jpg"):
        label("id,y\n1,cat", ["a/1.jpg", "b/1.jpg"])


def workbook(*sheets):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for number, rows in enumerate(sheets, start=1):
        sheet = book.create_sheet(f"S{number}")
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO(), row_group_size=1)
    return file.getvalue()


def json_lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


FORMATS = {
    "l.parquet": parquet,
    "l.jsonl": json_lines,
    "l.jsonl.gz": lambda rows: gzip.compress(json_lines(rows)),
    "l.xlsx": lambda rows: workbook([["Labels"], list(rows[0]), *(list(r.values()) for r in rows)]),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["café", None], ["café", None]),
        (["007", "dog"], ["007", "dog"]),
        ([1.0, 0.0], ["1", "0"]),
        ([0.25, 1e-7], [0.25, 1e-7]),
    ],
)
def test_the_other_formats_of_a_table(label, name, cells, expected):
    rows = [{"id": number, "y": cell} for number, cell in enumerate(cells)]
    assert label(FORMATS[name](rows), ["0.jpg", "1.jpg"], name) == expected
    recorded = {setting for guess in label.findings.guesses for setting in guess.settings}
    assert recorded <= {"file_column", "label_column", "task", "label_separator", "text_encoding"}


def test_gzipped_text(label):
    assert label(gzip.compress(CLEAN.encode("cp1252")), name="l.csv.gz") == ["café", "dog"]


@pytest.mark.parametrize("name", ["l.parquet", "l.jsonl"])
def test_a_list_is_several_classes(label, name):
    rows = [{"0": "a.jpg", "1": ["it's, big", None, "café"]}, {"0": "b.jpg", "1": []}]
    assert label(FORMATS[name](rows), name=name) == [("café", "it's, big"), ()]
    for cell in [["cat"]], ['12" pizza']:
        with pytest.raises(DataError, match=r"'y' holds list.*--label-column"):
            label(FORMATS[name]([{"id": "a", "y": cell}]), name=name)


def test_a_broken_line_of_json_stops_the_run(label):
    with pytest.raises(DataError, match=r"l\.jsonl, line 2: it is not a JSON object"):
        label('{"id": "a", "y": "cat"}\n{"id": "b", "y": \n', name="l.jsonl")


def test_sheets_with_one_header_are_one_table(label):
    sheets = ([["id", "y"], row] for row in (["a", "cat"], ["b", "dog"]))
    assert label(workbook(*sheets), name="l.xlsx") == ["cat", "dog"]


@pytest.mark.parametrize("block_bytes", [32, 2**22])
def test_rows_that_a_table_leaves_out_are_labels(label, monkeypatch, block_bytes):
    monkeypatch.setattr(limits, "BLOCK_BYTES", block_bytes)
    keys = ["a.jpg", "b.jpg", "c.jpg", "sum.jpg"]
    assert label("id,y\na,1\nb,2\nc\nsum,3\n", keys) == ["1", "2", None, "3"]
    text = 'a.jpg\nb.jpg,"big"dog\nc.jpg,cat,blurred\nsum,cat\nd.jpg,cat\n'
    assert label(text, keys, label_column="2") == [None, "bigdog", "cat", "cat"]
    with pytest.raises(DataError, match="lines 2 and 5 give"):
        label("id,y\na,cat\n\nb,dog\na,dog\n")
