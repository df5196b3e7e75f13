import json
from pathlib import Path

import pytest
import tensorflow as tf

import recordmill
from recordmill.cli.main import main
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.records import read_blocks
from support import assert_same, noise, tf_read

pytestmark = pytest.mark.usefixtures("in_sequence")

PIXELS = noise(20, 4, 5, 3)


def example(empty="int64_list", **features):
    kinds = {bytes: "bytes_list", float: "float_list", int: "int64_list"}
    message = tf.train.Example()
    for name, values in features.items():
        kind = kinds[type(values[0])] if values else empty
        getattr(message.features.feature[name], kind).value.extend(values)
    return message.SerializeToString()


RECORDS = [
    example(
        image=[pixels.tobytes()],
        y=[n % 2 + 1],
        name=[b"n%d" % n],
        box=[0.5] * (n % 3 + 1),
        **({"rare": [n]} if n == 19 else {}),
    )
    for n, pixels in enumerate(PIXELS)
]


def write_records(path, records=RECORDS, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)
    return str(path)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_info_head_and_verify_read_what_tensorflow_wrote(compression, tmp_path, capsys):
    path = write_records(tmp_path / "x.tfrecord", compression=compression)
    (tmp_path / "notes.txt").write_text("not records")
    assert main(["head", str(tmp_path), "--json", "-n", "2"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["splits"], found["compression"]) == ({"all": 20}, compression.lower() or "none")
    assert {
        name: (f["kind"], f["shape"], f["optional"]) for name, f in found["features"].items()
    } == {
        "image": ("bytes", [], False),
        "y": ("number", [], False),
        "name": ("text", [], False),
        "box": ("number", [None], False),
        "rare": ("number", [], True),
    }
    assert [(e["name"], e["box"], e["rare"]) for e in found["examples"]] == [
        ("n0", [0.5], None),
        ("n1", [0.5, 0.5], None),
    ]
    assert main(["info", path]) == main(["verify", path]) == 0
    assert "20 records" in capsys.readouterr().out


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_any_cut_or_flipped_byte_is_named(compression, tmp_path):
    path = Path(write_records(tmp_path / "x.tfrecord", compression=compression))
    data = path.read_bytes()
    for damaged in (
        data[:-1],
        data[:500],
        data[:300] + bytes([data[300] ^ 1]) + data[301:],
        b"?" * 30,
    ):
        path.write_bytes(damaged)
        with pytest.raises(recordmill.CorruptDataError, match=r"x\.tfrecord, record \d+: "):
            recordmill.verify(tmp_path)


def test_other_messages_are_not_taken_for_examples(tmp_path):
    sequence = tf.train.SequenceExample()
    sequence.feature_lists.feature_list["x"].feature.add().int64_list.value.append(1)
    with pytest.raises(recordmill.CorruptDataError, match="record 0: it is a SequenceExample"):
        recordmill.verify(write_records(tmp_path / "x", [sequence.SerializeToString()]))


def test_a_version_without_its_manifest_does_not_pass_as_other_records(version):
    (version / "manifest.json").unlink()
    with pytest.raises(recordmill.CorruptDataError, match=r"manifest\.json is missing"):
        recordmill.verify(version)


def test_records_are_adopted_with_shapes_checked_against_their_lengths(tmp_path):
    (tmp_path / "in").mkdir()
    write_records(tmp_path / "in/a", RECORDS[:10], "GZIP")
    write_records(tmp_path / "in/b", [*RECORDS[10:], example(image=[b"short"], y=[1])])
    flags = ["--label", "y", "--key", "name", "--feature", "image=uint8:4x5x3", "--shards", "2"]
    assert main(["records", str(tmp_path / "in"), str(tmp_path / "out"), *flags]) == 0
    data = recordmill.open(tmp_path / "out", expect={"image": ("uint8", (4, 5, 3))})
    assert (data.summary.class_counts, data.classes) == ({"train": (8, 8), "val": (2, 2)}, [1, 2])
    for each in *data["train"], *data["val"]:
        n = int(each["name"][1:])
        assert_same(each["image"], PIXELS[n])
        assert (len(each["box"]), each["rare_present"], each["y"]) == (n % 3 + 1, n == 19, n % 2)
    assert len(tf_read(data.path, "train")) == 16
    assert json.loads(Path(data.path, "rejects.jsonl").read_text()) == {
        "key": "b:10",
        "reason": "feature 'image': found 5 bytes, expected 60 for uint8 (4, 5, 3)",
        "cause": "invalid",
    }


def test_a_file_damaged_at_its_very_start_is_not_passed_over(tmp_path):
    write_records(tmp_path / "part-0")
    (tmp_path / "part-1").write_bytes(b"?" + (tmp_path / "part-0").read_bytes()[1:])
    with pytest.raises(recordmill.CorruptDataError, match="part-1, record 0"):
        recordmill.verify(tmp_path)


def labelled(path, labels, empty="int64_list", start=0):
    records = (example(empty, n=[n], y=y) for n, y in enumerate(labels, start))
    return write_records(path, records)


def labels_in(data):
    return {r["n"][0]: r.get("y") for split in data for r in tf_read(data.path, split)}


@pytest.mark.parametrize(
    ("values", "empty", "classes", "stored"),
    [
        ([3, 7], "int64_list", [3, 7], [0, 1]),
        ([b"cat", b"dog"], "bytes_list", ["cat", "dog"], [0, 1]),
        ([0.5, 1.25], "float_list", [], [0.5, 1.25]),
    ],
)
def test_an_empty_list_among_single_labels_is_a_missing_label(
    values, empty, classes, stored, tmp_path
):
    train = labelled(tmp_path / "a", [[values[n % 2]] for n in range(20)] + [[]], empty)
    test = labelled(tmp_path / "b", [[], []], empty, start=30)
    source = recordmill.Records(train, label="y")
    data = recordmill.build(source, tmp_path / "out", splits={"test": test})
    assert (data.classes, data.schema["y"].shape) == (classes, ())
    assert labels_in(data) == {n: [stored[n % 2]] for n in range(20)} | {30: None, 31: None}
    assert json.loads(Path(data.path, "rejects.jsonl").read_text()) == {
        "key": "a:20",
        "reason": "it has no label in y",
        "cause": "invalid",
    }


def test_a_label_with_several_values_stays_a_list_in_later_versions(tmp_path):
    labels = [[n % 2] for n in range(9)] + [[], [0, 1]]
    source = recordmill.Records(labelled(tmp_path / "a", labels), label="y")
    data = recordmill.build(source, tmp_path / "out")
    assert labels_in(data) == dict(enumerate(labels))
    assert "as a list of numbers, not as classes" in data.summary.warnings[0]
    labelled(tmp_path / "a", labels[:-1])
    assert labels_in(recordmill.build(source, tmp_path / "out")) == dict(enumerate(labels[:-1]))


def test_numbers_that_are_not_packed_and_features_of_no_kind_are_read_as_tensorflow_does(tmp_path):
    def field(number, data):
        return bytes([number << 3 | 2, len(data)]) + data

    def record(n):
        unpacked = field(3, bytes([8, n, 8, n + 1]))
        gap = field(3, field(1, bytes([n]))) if n % 2 else b""
        entries = (field(1, name) + field(2, it) for name, it in ((b"a", unpacked), (b"b", gap)))
        return field(1, b"".join(field(1, it) for it in entries))

    records = list(map(record, range(6)))
    with tf.io.TFRecordWriter(path := str(tmp_path / "a.tfrecord")) as writer:
        for each in records:
            writer.write(each)
    spec = {"a": tf.io.FixedLenFeature([2], tf.int64), "b": tf.io.FixedLenFeature([], tf.int64, 0)}
    theirs = tf.io.parse_example(records, spec)
    data = recordmill.build(recordmill.Records(path), tmp_path / "o", val_ratio=0, shuffle=False)
    ours = data["train"].to_numpy()
    assert_same(ours["a"], theirs["a"].numpy())
    assert_same(ours["b"], theirs["b"].numpy())
    assert ours["b_present"].tolist() == [False, True] * 3


def test_a_gap_may_be_an_empty_list_of_another_kind(tmp_path):
    records = [example("bytes_list", n=[n], x=[n / 2] * (n % 2)) for n in range(400)]
    file = SourceFile("a", write_records(tmp_path / "a.tfrecord", records), "a", 0, 0)
    (block,) = read_blocks(file, {})
    assert [it.tolist() for it in block.values["x"][:4]] == [[], [0.5], [], [1.5]]
