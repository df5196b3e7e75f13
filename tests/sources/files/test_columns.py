"""Images with a table: kept columns, captions, groups, splits and labels of several columns."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

import recordmill
from night_support import photo
from recordmill import DataError, Images, RecordmillError, UsageError
from row_support import plain_rows
from support import assert_alike, encoded, keys_of, tf_read, write

PHOTOS = {f"train/p{n}.jpg": photo(n) for n in range(40)}
KAGGLE = "image_name,patient_id,age,sex,target\n" + "".join(
    f"p{n},IP_{100 + n // 4},{'' if n == 7 else 20 + n},{'fe' * (n % 2)}male,{int(n % 5 == 0)}\n"
    for n in range(40)
)
THREE = {f"{name}.jpg": photo(n) for n, name in enumerate("abc")}
IN_ORDER = {"val_ratio": 0, "shuffle": False}


@pytest.fixture
def kaggle(project):
    write(project.source, {**PHOTOS, "train.csv": KAGGLE})
    return lambda files=(), **settings: project.build(
        Images, files, labels="train.csv", size=8, **settings
    )


@pytest.fixture
def three(project):
    def build(text, name="t.csv", **settings):
        return project.build(Images, {**THREE, name: text}, labels=name, **IN_ORDER, **settings)

    return build


def test_no_patient_is_in_two_splits_and_age_is_a_feature(kaggle):
    built = kaggle(columns=["AGE", "sex"], group_by="patient_id")
    records = {split: tf_read(built.data.path, split) for split in ("train", "val")}
    numbers = {s: [int(r["key"][0][7:-4]) for r in each] for s, each in records.items()}
    assert len(numbers["val"]) == 8
    assert not {n // 4 for n in numbers["train"]} & {n // 4 for n in numbers["val"]}
    for split, each in records.items():
        assert [r.get("age") for r in each] == [
            None if n == 7 else [20 + n] for n in numbers[split]
        ]
    ages = [20 + n for n in numbers["train"] if n != 7]
    assert built.data.schema.statistics["age"].mean == pytest.approx(np.mean(ages))
    assert (built.data.summary.missing, built.warnings) == ({"age": 1}, "")


def test_columns_that_are_left_out_are_named_and_still_group(kaggle):
    built = kaggle()
    assert (
        "Left out these columns (--columns can store them): patient_id, age, sex."
        in built.data.summary.guesses
    )
    assert (
        "Examples with the same 'patient_id' are kept in one split." in built.data.summary.guesses
    )
    assert not any(recordmill.verify(built.data).leaks.values())


def test_what_is_no_column_is_a_pattern(kaggle):
    built = kaggle(group_by=r"(\d)\.", allow_leaks=True)
    assert "--group-by found 10 groups." in built.data.summary.guesses
    with pytest.raises(DataError, match=r"no column of train\.csv\. Did you mean 'patient_id'"):
        kaggle(group_by="patientid", resplit=True)


def test_an_edited_cell_decodes_nothing_and_a_changed_file_is_noticed(kaggle, project):
    options = {"columns": ["age", "sex"], "shards": 4}
    before = {name: set(keys_of(kaggle(**options).data.path, name)) for name in ("train", "val")}
    built = kaggle({"train.csv": KAGGLE.replace("p3,IP_100,23", "p3,IP_100,99")}, **options)
    assert (project.decoded, project.linked()) == (0, 7)
    assert [(it.key, it.how) for it in recordmill.diff(project.output).changed] == [
        ("train/p3.jpg", ("content",))
    ]
    assert 99 in [each["age"] for split in built.data.values() for each in split]
    again = kaggle(**options, rebuild=True).data
    assert (again.schema, again.summary.missing) == (built.data.schema, {"age": 1})
    built = kaggle({"train/p5.jpg": photo(99)}, **options)
    assert project.decoded == 1
    built = kaggle(columns=["age", "sex", "patient_id"], shards=4)
    assert project.decoded == 0
    assert {name: set(keys_of(built.data.path, name)) for name in before} == before


def test_a_rejected_photo_is_in_no_statistic(kaggle, project):
    built = kaggle({"train/p39.jpg": b"", "train/p7.jpg": b"?"}, columns=["age"], val_ratio=0)
    assert built.data.schema.statistics["age"].max == 58
    kaggle({"notes.md": ""}, columns=["age"], val_ratio=0)
    assert (project.jobs, project.changed) == (1, False)


def test_a_model_gets_the_image_and_a_dense_vector(kaggle, project):
    data = kaggle(columns=["age", "sex"], **IN_ORDER).data
    options = {"as_supervised": True, "dense": True, "normalize": "unit"}
    inputs, labels = data["train"].to_numpy(**options)
    assert_alike(
        next(recordmill.load(data, batch_size=40, **options).as_numpy_iterator()), (inputs, labels)
    )
    assert_alike(inputs["image"], data["train"].to_numpy()["image"] / np.float32(255))
    assert_alike(inputs["dense"][13], np.float32([1 / 3, 1, 0]))
    preprocess = recordmill.Preprocessor(data.schema, dense=True, normalize="unit")
    assert preprocess.dense_columns == ["age", "sex=female", "sex=male"]
    row = {"image": project.source / "train/p13.jpg", "age": "33", "sex": "female"}
    assert_alike(preprocess(row), {name: values[13] for name, values in inputs.items()})
    plain, _ = data["train"].to_numpy(as_supervised=True)
    assert list(plain) == ["image", "age", "age_present", "sex"]
    with pytest.raises(DataError, match="expected a dict of 'image', 'age', 'sex'"):
        preprocess(row["image"])


def test_columns_are_read_with_the_flags_of_a_table(three):
    text = "Survey\nfile|y|weight|seen|zip|sex\n"
    text += "a.jpg|x|1,5|01/02/2024|007|m\nb.jpg|y|?|03/04/2024|8|f\nc.jpg|?|2|||f\n"
    built = three(
        text,
        label_column="y",
        columns=["weight", "seen", "zip", "sex"],
        skip_rows=1,
        delimiter="|",
        decimal=",",
        date_order="dmy",
        na=["?"],
        type={"zip": "text"},
        default={"weight": 0},
        map={"sex": {"m": 1, "f": 0}, "y": {"x": "cat", "y": "dog", "?": ""}},
    )
    found = {name: built.columns[name] for name in ("label", "weight", "seen", "zip", "sex")}
    assert found == {
        "label": ["cat", "dog"],
        "weight": [1.5, 0],
        "seen": ["2024-02-01", "2024-04-03"],
        "zip": ["007", "8"],
        "sex": [1, 0],
    }
    assert list(built.rejects) == ["c.jpg"]


def test_a_cell_that_does_not_fit_rejects_its_file(three):
    built = three("file,label,n\na,x,1\nb,x,many\nc,x,3\n", columns=["n"], type={"n": "int"})
    assert built.columns["n"] == [1, 3]
    assert built.rejects["b.jpg"].startswith("t.csv, line 3: n: found 'many'")


def test_a_column_does_not_replace_a_feature_of_the_image(three):
    built = three("file,label,width\na,x,1\nb,x,2\nc,x,3\n", columns=["width", "label"])
    assert (built.columns["width"], built.columns["width_2"]) == ([24] * 3, [1, 2, 3])
    assert "width (width_2)" in built.warnings


def test_each_image_gets_its_caption_from_metadata(project):
    lines = "".join(json.dumps({"file_name": name, "text": f"Not {name}"}) + "\n" for name in THREE)
    built = project.build(Images, {**THREE, "metadata.jsonl": lines}, labels="none", **IN_ORDER)
    assert "Tables that were not read" in built.warnings
    built = project.build(Images, labels="metadata.jsonl", task="none", **IN_ORDER)
    assert built.columns["text"] == ["Not a.jpg", "Not b.jpg", "Not c.jpg"]
    assert (built.data.schema.label, built.warnings, project.decoded) == (None, "", 0)


def test_several_rows_give_a_list_where_they_differ(three):
    built = three(
        "file,text,city\na,one,Oslo\nb,two,Rome\na.jpg,three,Oslo\nc,,Bern\n", task="none"
    )
    assert built.columns["text"] == [["one", "three"], ["two"], None]
    assert built.columns["city"] == ["Oslo", "Rome", "Bern"]
    built = three("file,text,city\na,one,Oslo\nb,two,Rome\nc,six,Bern\n", task="none")
    assert built.columns["text"] == [["one"], ["two"], ["six"]]


def test_a_text_file_beside_an_image_is_its_caption(project):
    texts = {
        "a.txt": "\ufeffA café\r\n",
        "b.jpg.TXT": "Two\nlines".encode("utf-16"),
        "README.txt": "Hi",
    }
    built = project.build(Images, THREE | texts, captions=True, task="none", **IN_ORDER)
    assert built.columns["caption"] == ["A café", "Two\nlines", None]
    assert "without a caption in a .txt file beside them: 1 (c.jpg)" in built.warnings
    assert built.data.summary.ignored == 1
    built = project.build(Images, {"c.txt": "Late"}, captions=True, task="none", **IN_ORDER)
    assert (built.columns["caption"][2], project.decoded) == ("Late", 0)


@pytest.mark.parametrize(
    ("cells", "settings", "classes", "expected"),
    [
        (["0,1,0", "1,0,0", "0.0,1.0,0.0"], {}, ["scab", "rust", "healthy"], [1, 0, 1]),
        (["1,1,0", "0,0,0", ",,True"], {}, ["scab", "rust", "healthy"], [[1, 0], [], [2]]),
        (["0,1,0", "1,0,0", "0,0,1"], {"task": "regress"}, [], [[0, 1, 0], [1, 0, 0], [0, 0, 1]]),
        (["0.5,1,2", "3,4,5", "6,7,-8"], {}, [], [[0.5, 1, 2], [3, 4, 5], [6, 7, -8]]),
    ],
)
def test_a_label_of_several_columns(three, project, cells, settings, classes, expected):
    text = "image_id,scab,rust,healthy\n" + "".join(map("{},{}\n".format, "abc", cells))
    data = three(text, label_column="scab, rust,healthy", **settings).data
    assert data.classes == classes
    assert [each["label"].tolist() for each in data["train"]] == expected
    recordmill.report(data, project.source / "r.html")
    assert not project.run(project.output / "latest/recipe.toml").changed
    three(text, label_column="scab, rust,healthy", **settings)
    assert not project.changed


def test_only_listed_files_on_request(kaggle):
    third = {"train.csv": "".join(KAGGLE.splitlines(True)[:14])}
    with pytest.raises(DataError, match=r"(?s)Rejected 27 of 40.*--only-listed"):
        kaggle(third)
    summary = kaggle(only_listed=True).data.summary
    assert (sum(summary.splits.values()), summary.rejected, summary.ignored) == (13, 0, 28)


def test_splits_from_a_column(three):
    text = "file,label,fold\nc,x,Testing\na,x,TRAIN\nb,x,testing\n"
    with pytest.raises(DataError, match=r"'fold' holds test, train\. .*--split-column fold"):
        three(text)
    three(text, split_by_name=False)
    with pytest.raises(UsageError, match="--split-column is fold, but was not set"):
        three(text, split_column="fold")
    data = three(text, split_column="fold", resplit=True).data
    assert [keys_of(data.path, name) for name in data] == [["a.jpg"], ["c.jpg", "b.jpg"]]


@pytest.mark.parametrize("table", ["test.csv", "sample_submission.csv"])
def test_a_test_split_keeps_the_order_and_columns_of_its_own_table(kaggle, project, table):
    def build(order):
        rows = "".join(f"p{n},{50 + n},0\n" for n in order)
        text = {table: f"image_name,age,target\n{rows}"}
        return kaggle(text, columns=["age", "sex"], split_tables={"test": table})

    write(project.source, {f"test/p{n}.jpg": photo(100 + n) for n in range(12)})
    for order in [3, 11, 0, *range(4, 11), 2, 1], range(12):
        built = build(order)
        rows = plain_rows(built.data["test"])
        assert [(row["key"], row["age"]) for row in rows] == [
            (f"test/p{n}.jpg", 50 + n) for n in order
        ]
        assert "label" not in rows[0]
    assert project.decoded == 0
    assert f"lacks, and so are missing there: sex ({table})" in built.warnings


def test_a_splits_table_picks_its_files_from_one_folder(three, project):
    write(project.source, {"d.csv": "label,file\ny,c\nx,b\n"})
    data = three("file,label\na,x\n", split_tables={"dev": "d.csv"}).data
    assert [(row["key"], row["label"]) for row in plain_rows(data["dev"])] == [
        ("c.jpg", "y"),
        ("b.jpg", "x"),
    ]
    with pytest.raises(
        DataError, match=r"t\.csv, line 3 and .*d\.csv, line 3 give b\.jpg conflicting splits"
    ):
        three("file,label\na,x\nb,x\n", split_tables={"dev": "d.csv"})


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("file,y,n\na,x,1", {"label_column": "y", "columns": ["m"]}, "--columns: .* no column 'm'"),
        ("file,p,q\na,1,-1", {"label_column": "p,q", "task": "classify"}, "line 2: found '-1'"),
        ("file,y,s\na,x,later", {"split_column": "s"}, "line 2: found 'later'.*--map-split"),
        ("file,y,g\na,x,1\na,x,2", {"group_by": "g"}, "conflicting groups"),
        ("file,y\na,x", {"task": "none", "label_column": "y"}, "--task none has no label"),
    ],
)
def test_what_is_wrong_is_named(three, text, settings, message):
    with pytest.raises(RecordmillError, match=message):
        three(text, **settings)


@pytest.mark.parametrize("mark", "\t|")
def test_a_transcript_with_an_unmatched_quote_has_a_row_a_line(three, mark):
    text = 'a|"Go on, he said\nb|a 5" nail\nc|The end\n'.replace("|", mark)
    built = three(text, task="none", names=["id", "text"])
    assert built.columns["text"] == ['"Go on, he said', 'a 5" nail', "The end"]


def test_an_export_of_images_keeps_the_columns(three, tmp_path):
    data = three("file,label,note\na,x,=1+1\nb,y,\nc,x,ok\n", columns=["note"]).data
    recordmill.export(data, tmp_path / "e", to="images")
    assert list(csv.reader((tmp_path / "e/train.csv").read_text().splitlines())) == [
        ["file", "label", "note"],
        ["x/0-a.jpg", "x", "'=1+1"],
        ["y/1-b.jpg", "y", ""],
        ["x/2-c.jpg", "x", "ok"],
    ]


@pytest.mark.parametrize("encoding", ["png", "raw"])
def test_sixteen_bits_reach_both_readers(project, encoding):
    values = np.random.default_rng(0).integers(0, 2**16, (3, 4, 4, 1), np.uint16)
    files = {
        f"x/{n}.png": encoded(Image.fromarray(it[..., 0]), "PNG") for n, it in enumerate(values)
    }
    data = project.build(
        Images, files, labels="folder", depth=16, channels=1, size=4, encoding=encoding, **IN_ORDER
    ).data
    standard = (values - values.mean()) / values.std()
    for how, expected in (None, values), ("unit", values / 65_535), ("train", standard):
        expected = expected.astype(np.float32) if how else expected
        options = {"as_supervised": True, "normalize": how}
        assert_alike(data["train"].to_numpy(**options)[0], expected)
        assert_alike(
            next(iter(recordmill.load(data, batch_size=3, **options)))[0].numpy(), expected
        )
        assert_alike(data.preprocess(values[0], normalize=how), expected[0])
    augment = recordmill.Augment(flip=True, rotation=5, crop=0.9, brightness=0.1, erase=1)
    changed = next(iter(recordmill.load(data, augment=augment, seed=0)))["image"].numpy()
    assert (changed.dtype, changed.max() > 255) == (np.uint16, True)


def test_a_row_of_train_does_not_take_the_test_file_of_its_name(kaggle, project):
    write(project.source, {"test/p3.jpg": photo(50), "test/p4.jpg": photo(51)})
    assert kaggle().data["test"].schema.label is None
    (project.source / "train/p3.jpg").unlink()
    with pytest.raises(DataError, match="line 5: 'p3' names a file only in test"):
        kaggle()


def test_a_column_keeps_its_type_until_a_change_is_allowed(kaggle):
    kaggle(columns=["age"])
    with pytest.raises(DataError, match="Pass --allow-schema-change"):
        kaggle({"train.csv": KAGGLE.replace(",23,", ",23.5,")}, columns=["age"])
    built = kaggle(columns=["age"], allow_schema_change=True)
    assert (built.types["age"], built.rejects) == ("float32", {})


def test_columns_stay_inputs_after_a_function(kaggle, project):
    source = Images(project.source, labels=project.source / "train.csv", columns=["age"], size=4)
    data = recordmill.build(source, project.output, function=lambda it: it | {"one": 1.0})
    inputs, _ = data["val"].to_numpy(as_supervised=True, dense=True)
    assert {name: it.shape for name, it in inputs.items()} == {
        "image": (8, 4, 4, 3),
        "dense": (8, 2),
    }


def test_captions_that_a_glob_leaves_out_stop_the_run(project):
    with pytest.raises(DataError, match="If that is a glob, it must match them too"):
        project.build(Images, THREE | {"a.txt": "A"}, "*.jpg", captions=True, task="none")


def test_a_file_twice_in_a_splits_table_is_warned_of(three, project):
    write(project.source, {"s.csv": "file\nb\nc\nb\n"})
    built = three("file,label\na,x\n", split_tables={"test": "s.csv"})
    assert "names in several rows, but that are one example each: 1 (b.jpg)" in built.warnings
