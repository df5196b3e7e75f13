import gzip
import pickle
import struct

import numpy as np
import pytest

from recordmill import DataError
from recordmill.sources.arrays.presets import PRESETS
from support import assert_same, noise, shard_bytes

IMAGES = noise(10, 32, 32, 3)
PLANES = IMAGES.transpose(0, 3, 1, 2).reshape(10, -1)
LABELS = np.arange(10, dtype=np.uint8)[::-1]


def idx(array, code=8):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


def test_both_forms_of_cifar10_give_one_dataset(arrays):
    rows = np.column_stack([LABELS, PLANES])
    parts = {"data_batch_1": slice(4), "data_batch_2": slice(4, 8), "test_batch": slice(8, 10)}
    binary = {f"c/{name}.bin": rows[part].tobytes() for name, part in parts.items()}
    built = arrays({**binary, "c/readme.html": "", "c/batches.meta.txt": ""}, layout="cifar10")
    assert_same(built.stacked("image"), IMAGES[:8])
    assert_same(built.stacked("image", "test"), IMAGES[8:])
    assert built.columns["label"][:2] == ["truck", "ship"]
    batches = {
        name: {b"labels": LABELS[p].tolist(), b"data": PLANES[p]} for name, p in parts.items()
    }
    pickled = arrays(
        {**{name: pickle.dumps(each) for name, each in batches.items()}, "batches.meta": ""}
    )
    assert shard_bytes(pickled.data.path) == shard_bytes(built.data.path)


@pytest.mark.parametrize("form", ["binary", "pickled"])
def test_cifar100_adds_a_coarse_label(form, arrays):
    fine = LABELS + 90
    held = {"data": PLANES, "fine_labels": fine.tolist(), "coarse_labels": LABELS.tolist()}
    files = {"binary": {"train.bin": np.column_stack([LABELS, fine, PLANES]).tobytes()}}
    built = arrays(files.get(form, {"train": pickle.dumps(held), "meta": ""}), layout="cifar100")
    assert set(built.data.schema.features) == {"image", "coarse_label", "label"}
    assert (built.columns["label"][0], built.columns["coarse_label"]) == ("worm", LABELS.tolist())
    assert_same(built.stacked("image"), IMAGES)
    fine_names, coarse_names = PRESETS["cifar100"].roles.classes.values()
    assert (len(fine_names), len(coarse_names), fine_names) == (100, 20, sorted(set(fine_names)))


def test_mnist_pairs_its_files_and_only_test_files_are_split_by_ratio(arrays):
    digits = noise(10, 28, 28)
    test = {
        "t10k-images-idx3-ubyte.gz": gzip.compress(idx(digits)),
        "t10k-labels.idx1-ubyte": idx(LABELS // 5),
    }
    assert arrays(test, layout="mnist", val_ratio=0.2).data.summary.splits == {"train": 8, "val": 2}
    train = {
        "train-images-idx3-ubyte": idx(~digits[:3]),
        "train-labels-idx1-ubyte": idx(LABELS[:3]),
    }
    built = arrays({**test, **train}, layout="mnist")
    assert_same(built.stacked("image", "test"), digits[..., None])
    assert (built.stacked("label").tolist(), built.data.classes) == ([9, 8, 7], list(range(10)))


def test_idx_of_wider_numbers_is_big_endian(arrays):
    values = np.array([[1.5, -2.25]], ">f4")
    assert_same(arrays(idx(values, 0x0D), "x.idx").stacked("x"), values.astype("f4"))


def test_any_record_can_be_described(arrays):
    layout = np.dtype([("id", ">u2"), ("pad", "u1", 3), ("x", ">f4", (2, 3)), ("y", "i1")])
    records = np.zeros(5, layout)
    records["id"], records["x"], records["y"] = range(300, 305), noise(5, 2, 3), -1
    fields = {"id": "uint16", "pad": "uint8:3", "x": "float32:2x3:10", "y": "int8"}
    built = arrays(
        b"HEAD" + records.tobytes(),
        "a.xyz",
        feature=fields,
        header_bytes=4,
        byte_order="big",
        drop=["pad"],
    )
    assert (built.columns["id"], built.columns["y"]) == ([*range(300, 305)], [-1] * 5)
    assert_same(built.stacked("x"), records["x"].transpose(0, 2, 1).astype("f4"))


@pytest.mark.parametrize(
    ("files", "layout", "message"),
    [
        (
            {"data_batch_1.bin": bytes(3074)},
            "cifar10",
            "data_batch_1.bin: 3,074 bytes is not a multiple of the 3,073-byte record",
        ),
        ({"data_batch_1.bin": b"\x20" * 3073}, "cifar10", "has the id 32, but its 10 classes"),
        ({"train": pickle.dumps({"data": PLANES})}, "cifar100", "train: it has no 'fine_labels'"),
        ({"a-images-idx3-ubyte": idx(noise(2, 4, 4))[:-1]}, "mnist", "found 47 bytes.*makes 48"),
        ({"a-images-idx3-ubyte.gz": gzip.compress(idx(noise(2, 4, 4)))[:-9]}, "mnist", "cut short"),
        (
            {"a-images-idx3-ubyte": idx(noise(2, 4, 4)), "a-labels-idx1-ubyte": idx(LABELS)},
            "mnist",
            "image has 2 rows, label has 10",
        ),
    ],
)
def test_a_file_that_does_not_fit_its_layout_is_named(files, layout, message, arrays):
    with pytest.raises(DataError, match=message):
        arrays(files, layout=layout)


def test_packed_batches_count_and_a_packed_copy_does_not(arrays):
    record = bytes(3073)
    files = {"data_batch_1.bin.gz": gzip.compress(record), "data_batch_2.bin": record}
    assert len(arrays(files, layout="cifar10").rows) == 2
    plain = {
        "a-images-idx3-ubyte": idx(noise(2, 4, 4)),
        "a-labels-idx1-ubyte": idx(np.uint8([1, 26])),
    }
    built = arrays({**plain, **{f"{name}.gz": gzip.compress(data) for name, data in plain.items()}})
    assert (built.stacked("label").tolist(), built.data.summary.ignored) == ([1, 26], 2)


def test_classes_reorder_a_presets_own_and_rename_any_others(arrays):
    files = {"a-images-idx3-ubyte": idx(noise(2, 4, 4)), "a-labels-idx1-ubyte": idx(LABELS[:2])}
    built = arrays(files, classes=LABELS)
    assert (built.stacked("label").tolist(), built.columns["label"]) == ([0, 1], [9, 8])
    assert arrays(files, classes=list("abcdefghij")).columns["label"] == ["j", "i"]
