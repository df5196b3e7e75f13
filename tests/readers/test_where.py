"""Choosing examples by a condition, an expression or a Split, in everything that reads."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import recordmill
from recordmill import DataError, UsageError
from recordmill.store.shard_reader import ShardReader
from report_support import examples_in
from support import tf_read, write

pytestmark = pytest.mark.usefixtures("in_sequence", "here")

ROWS = [
    {
        "id": n,
        "Age": None if n % 10 == 0 else 20 + n,
        "score": n / 10,
        "day": f"2024-01-{n % 28 + 1:02d}",
        "kind": ["cat", "dog"][n % 2],
    }
    for n in range(60)
]


@pytest.fixture(scope="module")
def people(tmp_path_factory, in_sequence):
    folder = tmp_path_factory.mktemp("people")
    lines = [
        ROWS[0].keys(),
        *(["" if it is None else str(it) for it in row.values()] for row in ROWS),
    ]
    write(folder, {"t.csv": "".join(",".join(it) + "\n" for it in lines)})
    source = recordmill.Table(folder / "t.csv", label="kind", key="id")
    return recordmill.build(source, folder / "out", folds=3, shards=2, allow_leaks=True).path


def ids(data):
    return sorted(int(it) for split in data.values() for it in split["id"])


@pytest.mark.parametrize(
    ("condition", "meets"),
    [
        ("label = 'cat' AND age > 30", lambda it: it["kind"] == "cat" and (it["Age"] or 0) > 30),
        ("kind <> 'cat' OR key IN (0, 2)", lambda it: it["kind"] != "cat" or it["id"] in (0, 2)),
        ('"Age" IS NULL', lambda it: it["Age"] is None),
        ("NOT age > 30", lambda it: it["Age"] is not None and it["Age"] <= 30),
        ("score = 0.3", lambda it: it["id"] == 3),
        ("day BETWEEN '2024-01-02' AND '2024-01-03'", lambda it: it["id"] % 28 in (1, 2)),
        ("upper(kind) LIKE 'D%' -- A comment.", lambda it: it["kind"] == "dog"),
        ("false", lambda it: False),
    ],
)
def test_a_condition_chooses_what_python_would(people, condition, meets):
    assert ids(recordmill.open(people, where=condition)) == [it["id"] for it in ROWS if meets(it)]


def test_the_split_and_the_fold_are_columns(people):
    expected = [it["id"][0] for it in tf_read(people, "val") if it["fold"] == [1]]
    data = recordmill.open(people, where="split = 'val' AND fold = 1")
    assert (data["val"]["id"].tolist(), len(data["train"])) == (expected, 0)


def test_the_index_answers_for_the_key_label_split_and_fold(people, pets_dataset, monkeypatch):
    condition = "key < 9 AND label = 'cat' AND split = 'train' AND fold > 0"
    rows, photos = recordmill.open(people)["train"], recordmill.open(pets_dataset)["train"]
    expected = sum(it["id"] < 9 and it["kind"] == 0 and it["fold"] > 0 for it in rows)
    cats = sum(it["key"].startswith("cat/1") for it in photos)
    monkeypatch.setattr(ShardReader, "unpack", None)
    assert len(rows.where(condition)) == expected > 0
    assert len(photos.where("key LIKE '%/1%' AND label = 'cat'")) == cats > 0


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("scor > 3", "no column 'scor'.* Did you mean 'score'"),
        ('label = "cat"', "needs 'single quotes'"),
        ("age >", "syntax error"),
        ("age", "expected true or false"),
        ("", "expected a condition"),
        ("count(*) > 1", "aggregate"),
        ("true; COPY (SELECT 1) TO 'made.csv'", "more than one statement"),
        ("EXISTS (FROM 'secret.csv')", "only columns, values and functions"),
        ("id IN (SELECT * FROM read_csv('secret.csv'))", "only columns, values and functions"),
        ("true FROM read_text('secret.csv')", "FROM clause"),
        ("current_setting('home_directory') = ''", "only columns, values and functions"),
    ],
)
def test_a_wrong_condition_is_refused_and_reaches_no_file(people, condition, message):
    write(".", {"secret.csv": "1\n"})
    with pytest.raises(UsageError, match=message):
        recordmill.open(people, where=condition)["train"]
    assert not Path("made.csv").exists()


def test_a_list_of_classes_and_an_unlabelled_split(table):
    train = "x,tags\n" + "".join(f"{n},{['a;b', 'b', 'c'][n % 3]}\n" for n in range(12))
    data = table(
        {"train.csv": train, "test.csv": "x\n20\n"}, label="tags", label_separator=";"
    ).data
    chosen = recordmill.open(data.path, where="'b' IN label")
    assert sorted(int(x) for it in chosen.values() for x in it["x"]) == [
        n for n in range(12) if n % 3 < 2
    ]
    assert len(recordmill.open(data.path, where="label IS NULL")["test"]) == 1
    assert recordmill.open(data.path, where="key = 'train.csv:3'")["train"]["x"].tolist() == [1]
    with pytest.raises(UsageError, match="write 'cat' IN label"):
        len(recordmill.open(data.path, where="label = 'b'")["train"])


def test_every_reader_takes_every_kind_of_choice(people, run):
    data, condition = recordmill.open(people), "label = 'dog' AND age > 40"
    expected = [it["id"] for it in data["train"] if it["kind"] == 1 and it["Age"] > 40][:5]
    narrowed = data["train"].where(condition)[:5]
    for number, (given, choice) in enumerate(
        [
            (people, {"split": "train[:5]", "where": condition}),
            (recordmill.open(people, where=condition), {"split": "train[:5]"}),
            (narrowed, {}),
        ]
    ):
        assert list(opened := recordmill.open(given, **choice)) == ["train"]
        assert opened.summary.class_counts == {"train": (0, 5)}
        assert [it["id"] for it in recordmill.load(given, **choice).as_numpy_iterator()] == expected
        (path,) = recordmill.export(given, f"export{number}", to="parquet", **choice)
        assert pq.read_table(path)["id"].to_pylist() == opened["train"]["id"].tolist() == expected
        page = Path(recordmill.report(given, **choice)).read_text()
        assert "5 examples, built on" in page
        assert [int(it["key"]) for it in examples_in(page)] == expected
    choice = "--split", "train[:5]", "--where", condition
    shown = json.loads(run("head", people, *choice, "--json")[0])["examples"]
    assert [it["id"] for it in shown] == expected
    run("export", people, "files", "--to", "parquet", *choice)
    assert pq.read_table("files/train.parquet")["id"].to_pylist() == expected
    run("report", people, "chosen.html", *choice)
    assert Path("chosen.html").read_text() == page


def test_head_looks_in_every_split(people, run):
    key = recordmill.open(people)["val"][0]["id"]
    assert [
        it["id"]
        for it in json.loads(run("head", people, "--where", f"key = {key}", "--json")[0])[
            "examples"
        ]
    ] == [key]
    assert run("head", people, "--where", "age > 1000")[0] == "No examples.\n"


def test_a_fold_is_kept_and_an_empty_export_is_refused(people):
    val = recordmill.open(people, fold=1)["val"]
    again = recordmill.open(val.where("label = 'cat'"))
    assert (list(again), set(again["val"]["fold"].tolist())) == (["val"], {1})
    with pytest.raises(DataError, match="nothing to export"):
        recordmill.export(people, to="npz", where="age > 1000")
