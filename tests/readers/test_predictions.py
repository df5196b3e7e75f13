import csv
import json

import numpy as np
import pytest

import recordmill
from recordmill.errors import DataError, UsageError
from recordmill.readers.report.predictions import judge_labels
from recordmill.store.versions import open_version


def rows_of(path):
    return list(csv.reader(path.read_text().splitlines()))


@pytest.mark.parametrize(
    "outputs",
    [[[0.9, 0.1], [0.2, 0.8]], [[3.0, -1], [-2, 0]], [[0.1], [0.8]], [-2.0, 0.3], [0, 1]],
    ids=["scores", "logits", "one score", "one logit", "ids"],
)
def test_each_form_of_output_gives_keys_and_names(pets_dataset, outputs):
    some = recordmill.open(pets_dataset)["val"][[4, 2]]
    assert list(dict(some.decode_predictions(outputs)).items()) == [
        (some[0]["key"], "cat"),
        (some[1]["key"], "dog"),
    ]


def test_a_submission_for_an_unlabelled_split(table, tmp_path):
    files = {"train.csv": "id,x,y\n1,0,no\n2,1,=yes\n", "test.csv": "id,x\n9,0\n10,1\n"}
    test = table(files, label="y", key="id", val_ratio=0).data["test"]
    found, path = (
        test.decode_predictions(np.array([[0.25, 0.75], [1.0000001, 0]])),
        tmp_path / "s.csv",
    )
    found.to_csv(path, header=["Id", "Answer"])
    assert rows_of(path) == [["Id", "Answer"], ["9", "no"], ["10", "'=yes"]]
    found.to_csv(path, keys=range(1, 3), scores=["no"])
    assert rows_of(path) == [["key", "no"], ["1", "0.75"], ["2", "0.0"]]


def rows_whose_x_is_their_class(table):
    rows = "".join(f"{n},{n % 3},{'abc'[n % 3]}\n" for n in range(30))
    data = table(f"id,x,y\n{rows}", label="y", key="id").data
    return data, {str(n): "abc"[n % 3] for n in range(30)}


@pytest.mark.parametrize(
    "options",
    [{"shuffle": True}, {"balance": True}, {"readers": 2}, {"worker_count": 2, "worker_index": 0}],
    ids=str,
)
def test_outputs_that_may_be_out_of_order_are_refused(table, options):
    data, right = rows_whose_x_is_their_class(table)
    (batch,) = recordmill.load(data.path, batch_size=30).as_numpy_iterator()
    assert data["train"].decode_predictions(batch["x"]) == right
    recordmill.load(data.path, batch_size=30, **options)
    with pytest.raises(UsageError, match=r"out of order.*split\.predict\(model\)"):
        data["train"].decode_predictions(batch["x"])


def test_outputs_are_taken_again_once_no_shuffled_reader_is_left(table):
    data, right = rows_whose_x_is_their_class(table)
    shuffled = recordmill.load(data.path, batch_size=30, shuffle=True).take(1)
    (batch,) = recordmill.load(data.path, batch_size=30).as_numpy_iterator()
    with pytest.raises(UsageError, match="out of order"):
        data["train"].decode_predictions(batch["x"])
    del shuffled
    assert data["train"].decode_predictions(batch["x"]) == right


def test_predict_and_keys_cannot_lose_the_order(table):
    data, right = rows_whose_x_is_their_class(table)
    train = data["train"]
    (batch,) = train.batches(30, shuffle=True)
    with pytest.raises(UsageError, match="out of order"):
        train.decode_predictions(batch["x"])
    for found in (
        train.predict(lambda inputs: np.eye(3)[inputs["x"]], batch_size=7),
        train.predict(lambda matrix: matrix.astype(int), dense=True),
        train.decode_predictions(batch["x"], keys=batch["id"]),
        train.decode_predictions(batch["x"], keys=[b"%d" % it for it in batch["id"]]),
    ):
        assert list(found.items()) == list(right.items())
    with pytest.raises(UsageError, match="1 different keys for 30 rows"):
        train.decode_predictions(batch["x"], keys=[0] * 30)


def test_a_key_is_in_its_split_and_in_no_other(pets_dataset):
    data = recordmill.open(pets_dataset)
    key = data["val"][3]["key"]
    assert (key in data["val"], key in data["train"], key in data["val[:3]"]) == (
        True,
        False,
        False,
    )
    with pytest.raises(UsageError, match="expected a key as a str"):
        _ = 3 in data["val"]


def test_a_submission_changes_only_what_a_spreadsheet_could_run(table, tmp_path):
    exact = ["-0DLPzsiXXE", "-a-b_c/1.jpg", "+", "=", "+/-", "@ann", "#1", "-5.5", "a (b)", "'tis"]
    run = ["=A1", "=-A1", "-2+3", "@SUM(A1)", "+cmd|' /C calc'!A0", '=HYPERLINK("a")', "'=x"]
    rows = "".join(json.dumps({"id": it, "y": it, "x": 1}) + "\n" for it in exact + run)
    data = table(rows, "t.jsonl", label="y", key="id", task="classify", label_separator="none").data
    train = data["train"]
    train.decode_predictions(train["y"]).to_csv(path := tmp_path / "s.csv")
    assert rows_of(path)[1:] == [[it, it] for it in exact + [f"'{it}" for it in run]]
    assert judge_labels(open_version(data), str(path)).confusions.total() == len(train)


def test_stems_that_repeat_are_refused(pets_dataset, tmp_path):
    data = recordmill.open(pets_dataset)
    everything, path = data["train+val"], tmp_path / "s.csv"
    with pytest.raises(UsageError, match="2 examples would have the key"):
        everything.decode_predictions([0] * 50).to_csv(path, keys="stem")
    cats = everything[everything["label"] == 0]
    cats.decode_predictions([0] * 30).to_csv(path, keys="stem")
    assert sorted(int(key) for key, _ in rows_of(path)[1:]) == list(range(30))


@pytest.mark.parametrize("scores", [False, True])
def test_the_report_reads_the_file_even_for_rows_without_keys(table, tmp_path, scores):
    data = table("x,y\n1,a\n2,b\n3,c\n4,a\n", label="y").data
    found = data["train[1:]"].decode_predictions(np.eye(3)[[1, 2, 2]])
    found.to_csv(tmp_path / "p.csv", scores=scores)
    (wrong,) = judge_labels(open_version(data), str(tmp_path / "p.csv")).disputed
    assert (wrong.key, wrong.label, wrong.predicted) == ("train[3]", 0, 2)


def test_numbers_and_several_classes(table):
    prices = table("x,y\n1,0.5\n2,7.25\n", label="y").data["train"]
    assert prices.decode_predictions(np.float32([[0.1], [8]])) == {"train[0]": 0.1, "train[1]": 8}
    lines = '{"x":1,"y":["a"]}\n{"x":2,"y":["a","b"]}\n'
    tags = table(lines, name="t.jsonl", label="y").data["train"]
    assert list(tags.decode_predictions([[2.0, 1.0], [-1, -3]]).values()) == [["a", "b"], []]


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (np.zeros((9, 2)), "a row for each of 10 examples"),
        (np.zeros((10, 3)), "a score for each of 2 classes"),
        ([2] * 10, "the class id 2, expected 0 to 1"),
        (np.full((10, 2), np.nan), "NaN"),
    ],
)
def test_outputs_that_do_not_fit_are_refused(pets_dataset, outputs, message):
    with pytest.raises(UsageError, match=message):
        recordmill.open(pets_dataset)["val"].decode_predictions(outputs)


def judged(dataset, folder, header, *rows):
    lines = map(",".join, zip(("cat/1.jpg", "dog/1.jpg"), rows, strict=True))
    (folder / "p.csv").write_text("\n".join([f"key,{header}", *lines]))
    return judge_labels(open_version(dataset), str(folder / "p.csv"))


@pytest.mark.parametrize(
    "lines",
    [
        ("prob_cat", "0.9", "0.8"),
        ("dog", "0.1", "0.2"),
        ("score,prediction", "0.1,0", "0.2,0"),
        ("Dog,Cat", "10,90", "20,80"),
    ],
    ids=str,
)
def test_the_report_reads_scores_as_their_header_means_them(pets_dataset, tmp_path, lines):
    (wrong,) = judged(pets_dataset, tmp_path, *lines).disputed
    assert (wrong.key, wrong.predicted, wrong.score) == ("dog/1.jpg", 0, pytest.approx(0.8))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (("cat,dog,emu", "0.02,0.03,0.95", "0,1,0"), "found scores for emu"),
        (("0,1,2", "3,-1,0", "-1,2,0"), "found scores for 2"),
        (("score", "2", "97"), "percents or logits"),
    ],
)
def test_the_report_refuses_scores_that_it_could_misread(pets_dataset, tmp_path, lines, message):
    with pytest.raises(DataError, match=message):
        judged(pets_dataset, tmp_path, *lines)


def test_the_report_needs_no_scores_for_a_class_without_examples(nights, tmp_path):
    nights.add("cat/1.jpg", "dog/1.jpg")
    nights.run(recordmill.Images(nights.source, classes=["cat", "dgo", "dog"]))
    assert judged(nights.output, tmp_path, "cat,dog", "2,-1", "0,3").accuracy == 1
