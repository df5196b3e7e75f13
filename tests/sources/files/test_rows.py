"""Tables whose cells name or hold files."""

import io
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recordmill
from night_support import photo
from recordmill import DataError, RecordmillError, Table, UsageError
from row_support import plain_rows
from support import assert_alike, recording, tf_read, tone, write

PHOTOS = {f"img/{n}.jpg": photo(n) for n in range(30)}
IN_ORDER = {"val_ratio": 0, "shuffle": False}
IMAGE = {"type": {"photo": "image"}}


def table(numbers):
    return "photo,age,y\n" + "".join(f"img/{n}.jpg,{n},{3 + n % 2}\n" for n in numbers)


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO(), row_group_size=2)
    return file.getvalue()


def stored(built, name, split="train"):
    return [record.get(name, [None])[0] for record in tf_read(built.data.path, split)]


def splits_by_age(built):
    return {int(each["age"]): name for name, split in built.data.items() for each in split}


@pytest.fixture
def build(project):
    write(project.source, PHOTOS)
    return lambda text=None, **settings: project.build(
        Table, {"t.csv": text} if text else {}, "t.csv", **IMAGE | settings
    )


def test_two_columns_of_paths_are_two_images(build, project):
    text = "right,left,same\nimg/1.jpg,img\\0.jpg,1\n,./img/2.jpg,0\n"
    built = build(text, type={"left": "image", "RIGHT": "image"}, label="same", **IN_ORDER)
    assert stored(built, "left") == [photo(0), photo(2)]
    assert stored(built, "right") == [photo(1), None]
    assert built.data.summary.missing == {"right": 1}
    build(type={"left": "image", "RIGHT": "image"}, label="same", **IN_ORDER)
    assert not project.changed
    inputs, _ = next(recordmill.load(built.data, as_supervised=True).as_numpy_iterator())
    assert_alike(
        built.data.preprocess({"left": photo(0), "right": project.source / "img/1.jpg"}), inputs
    )
    recordmill.export(built.data, project.source / "e", to="images")
    assert [path.read_bytes() for path in sorted(project.source.glob("e/train-2-left/*/*"))] == [
        photo(2),
        photo(0),
    ]


def test_hugging_faces_struct_bytes_and_paths(project):
    cells = [{"bytes": photo(1), "path": "x.jpg"}, {"bytes": photo(2), "path": None}]
    cells += [{"bytes": None, "path": "img/3.jpg"}, {"bytes": b"?", "path": "bad.jpg"}, None]
    files = {
        **PHOTOS,
        "t.parquet": parquet(image=cells, raw=[b"\0", b"", None, b"d", None], y=[0, 1, 0, 1, 0]),
    }
    assert "pass --type image=image" in project.build(Table, files, "t.parquet").warnings
    options = {"type": {"image": "image", "raw": "file"}, "label": "y", **IN_ORDER}
    with pytest.raises(UsageError, match="--type is image=image,raw=file, but was not set"):
        project.build(Table, {}, "t.parquet", **options)
    shutil.rmtree(project.output)
    built = project.build(Table, {}, "t.parquet", **options)
    assert list(built.data.schema.features) == ["image", "raw", "y"]
    assert stored(built, "image") == [photo(1), photo(2), photo(3)]
    assert stored(built, "raw") == [b"\0", b"", None]
    assert sorted(reason[:20] for reason in built.rejects.values()) == [
        "bad.jpg: it starts w",
        "it has no file",
    ]
    project.build(Table, {}, "t.parquet", **options)
    assert (project.decoded, project.changed) == (0, False)


def test_the_flags_for_pixels_and_sound_apply(project):
    files = {
        **PHOTOS,
        "a.flac": recording(tone(1, 44_100, 2), 44_100, "FLAC"),
        "t.csv": "p,s\nimg/1.jpg,a.flac\n",
    }
    options = {"size": "4x2", "sample_rate": 8000, "duration": 0.5, "audio_channels": 1}
    data = project.build(Table, files, "t.csv", type={"p": "image", "s": "audio"}, **options).data
    assert {name: value.shape for name, value in data["train"][0].items()} == {
        "p": (2, 4, 3),
        "s": (4000, 1),
    }


def test_later_builds_decode_only_what_is_new_and_keep_splits(build, project):
    first = splits_by_age(build(table(range(20)), label="y", shards=2))
    build(label="y", shards=2)
    assert (project.decoded, project.changed) == (0, False)
    built = build(table(range(20)[::-1]).replace(",5,4", ",5,3"), label="y", shards=2)
    assert (project.decoded, project.linked(), splits_by_age(built)) == (0, 3, first)
    assert [(it.key, it.how) for it in recordmill.diff(project.output).changed] == [
        ("img/5.jpg", ("label",))
    ]
    write(project.source, {"img/6.jpg": photo(66)})
    assert (splits_by_age(build(label="y", shards=2)), project.decoded) == (first, 1)
    built = build(table(range(30)), label="y", shards=2)
    assert (project.decoded, built.data.classes) == (10, [3, 4])
    assert splits_by_age(built).items() >= first.items()
    assert "<figure" in built.data._repr_html_()


def test_rows_with_the_same_file_or_a_copy_share_a_split(build, project):
    write(project.source, {f"copy/{n}.jpg": photo(n) for n in range(20)})
    text = table(range(20)) + "".join(
        f"{it}/{n}.jpg,{k + n},3\n" for k, it in ((100, "copy"), (200, "img")) for n in range(20)
    )
    splits = splits_by_age(build(text, dedupe=True))
    assert all(splits[n] == splits[100 + n] == splits[200 + n] for n in range(20))
    assert sorted(splits.values()).count("val") == 12


def test_a_key_a_group_a_number_and_a_split_column(build):
    text = "id,photo,g,y,s\n" + "".join(
        f"{n},img/{n}.jpg,{n // 3},{n / 2},{'test' if n > 26 else 'train'}\n"
        for n in range(30)[::-1]
    )
    data = build(
        text, key="id", label="y", group_by="g", split_column="s", rename={"photo": "x"}
    ).data
    assert [(row["id"], row["y"]) for row in plain_rows(data["test"])] == [
        (29, 14.5),
        (28, 14),
        (27, 13.5),
    ]
    groups = [set(data[name].to_numpy()["g"]) for name in ("train", "val")]
    assert (len(groups[1]), groups[0] & groups[1]) == (2, set())
    assert data.schema.statistics["y"].mean == pytest.approx(data["train"].to_numpy()["y"].mean())
    with pytest.raises(DataError, match=r"--key id: t\.csv:32 has the same id as t\.csv:31"):
        build(text + "0,img/1.jpg,1,1,train\n", key="id", group_by="g", split_column="s")


@pytest.mark.parametrize("place", ["img", "img/*.jpg", "img.zip"])
def test_files_in_a_folder_a_glob_or_an_archive(build, project, place):
    shutil.make_archive(project.source / "img", "zip", project.source, "img")
    write(project.source, {"img/1.json": "{}"})
    text = "photo,age\n1,1\n2.jpg,2\n/far/away/img/3.jpg,3\n../t.csv,4\n"
    built = build(text, files_in=place, **IN_ORDER)
    assert stored(built, "photo") == [photo(1), photo(2), photo(3)]
    assert built.rejects == {"t.csv:5": "--files-in has no file '../t.csv'"}
    build(files_in=place, **IN_ORDER)
    assert project.jobs == 0


def test_no_path_leaves_the_folder_and_no_url_is_fetched(build, project, tmp_path):
    secret = write(tmp_path, {"secret": "!"}) / "secret"
    (project.source / "link").symlink_to(secret)
    paths = [
        "../secret",
        secret,
        "link",
        "img/../../secret",
        f"file://{secret}",
        "http://127.0.0.1:9/a",
        "no",
        "img",
    ]
    text = "photo,n\nimg/1.jpg,0\n" + "".join(f"{path},1\n" for path in paths)
    built = build(text, type={"photo": "file"}, **IN_ORDER)
    assert stored(built, "photo") == [photo(1)]
    reasons = ["leads out"] * 4 + ["is a URL"] * 2 + ["there is no file"] * 2
    assert all(said in it for said, it in zip(reasons, built.rejects.values(), strict=True))
    built = build(type={"photo": "file"}, allow_outside_paths=True, **IN_ORDER)
    assert stored(built, "photo") == [photo(1), *[b"!"] * 4]


def test_one_image_is_a_models_only_input(build):
    data = build(table(range(4)), label="y", drop=["age"], size=4).data
    images, _ = data["train"].to_numpy(as_supervised=True, normalize="unit")
    assert (images.shape, images.dtype) == ((3, 4, 4, 3), np.float32)
    assert data.preprocess(photo(1)).shape == (4, 4, 3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"type": {}, "size": 8}, "--size needs --type COLUMN=image"),
        ({"sample_rate": 8000}, "--sample-rate needs --type COLUMN=audio"),
        ({"label": "photo"}, "--label cannot take 'photo'"),
        ({"type": {"foto": "image"}}, "no column 'foto'. Did you mean 'photo'"),
        ({"files_in": "."}, r"t\.csv:2: '1' could be any of img/1\.jpg, other/1\.jpg"),
    ],
)
def test_what_is_wrong_is_named(build, project, settings, message):
    write(project.source, {"other/1.jpg": b""})
    with pytest.raises(RecordmillError, match=message):
        build("photo,age\n1,1\n", **settings)


def test_a_row_of_train_does_not_take_the_test_file_of_its_name(project):
    files = {"train/1.jpg": photo(1), "test/1.jpg": photo(2), "test/2.jpg": photo(3)}
    files["train.csv"] = "photo,n\n1,0\n2,0\n"
    built = project.build(Table, files, "train.csv", files_in=".", **IMAGE, **IN_ORDER)
    assert (stored(built, "photo"), list(built.rejects)) == ([photo(1)], ["train.csv:3"])


def test_pairs_that_share_a_file_are_one_group(build):
    text = "a,b\n" + "".join(f"img/0.jpg,img/{n}.jpg\n" for n in range(1, 9))
    built = build(text, type={"a": "image", "b": "image"})
    assert built.data.summary.splits == {"train": 8}


def test_loading_a_table_without_a_build_notices_a_changed_file(project, monkeypatch, tmp_path):
    monkeypatch.setenv("RECORDMILL_CACHE", str(tmp_path / "cache"))
    source = Table(write(project.source, {"t.csv": "f,n\na,1\n"}) / "t.csv", type={"f": "file"})
    for data in b"one", b"other":
        write(project.source, {"a": data})
        assert next(iter(recordmill.load(source, val_ratio=0)))["f"] == data
