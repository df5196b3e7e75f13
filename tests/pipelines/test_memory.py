import json
from pathlib import Path

import numpy as np
import pytest

import recordmill
from support import assert_same, noise, npz, write

pytestmark = pytest.mark.usefixtures("in_sequence")

IN_ORDER = {"val_ratio": 0, "shuffle": False}


def reasons(data):
    lines = Path(data.path, "rejects.jsonl").read_text().splitlines()
    return {reject["key"]: reject["reason"] for reject in map(json.loads, lines)}


def test_arrays_in_memory_are_built_like_files(tmp_path):
    x = noise(50, 2, 3).astype(np.float16)
    arrays = {"x": x, "y": np.array(["b", "a"] * 25), "id": np.arange(50)}
    data = recordmill.build(arrays, tmp_path, label="y", key="id")
    assert (data.summary.class_counts["val"], data.classes) == ((5, 5), ["a", "b"])
    assert all(np.array_equal(each["x"], x[each["id"]]) for each in data["train"])
    ((inputs, labels),) = recordmill.load(tmp_path, "val", batch_size=10, as_supervised=True)
    assert (inputs.shape, inputs.dtype, labels.shape) == ((10, 2, 3), "float16", (10,))
    assert not list((tmp_path / ".recordmill").iterdir())


def test_an_iterable_is_held_to_the_types_that_it_began_with(tmp_path):
    def examples():
        buffer = np.zeros(2, np.int16)
        for n in range(3):
            buffer[:] = n
            yield {"v": buffer, "n": n, "tags": ["a\0"] * n, **({"w": 0.1} if n else {})}
        yield {"v": buffer, "n": "one"}
        yield "no dict"

    data = recordmill.build(examples(), tmp_path, **IN_ORDER)
    found = [(e["v"].tolist(), e["n"], e["tags"].tolist(), e["w"]) for e in data["train"]]
    np.testing.assert_equal(
        found, [([n, n], n, ["a\0"] * n, 0.1 if n else np.nan) for n in range(3)]
    )
    assert reasons(data) == {
        "example:3": "feature 'n': found strings (), expected int64 ()",
        "example:4": "found str, expected a dict with names as keys",
    }


def test_uneven_arrays_are_a_usage_error_and_leave_nothing(tmp_path):
    with pytest.raises(recordmill.UsageError, match="x has 2, y has 3"):
        recordmill.build({"x": [1, 2], "y": [1, 2, 3]}, tmp_path / "out")
    with pytest.raises(recordmill.UsageError, match="Predefined splits need"):
        recordmill.build({"x": [1]}, tmp_path / "out", splits={"test": "test.npz"})
    assert not list(tmp_path.rglob("run-*"))


def test_a_function_remakes_the_examples_of_any_source(pets, pets_dataset, tmp_path):
    def remake(example):
        if example["key"] != "cat/3.jpg":
            return {
                **example,
                "image": example["image"][:8, :6],
                "red": example["image"][..., 0].mean(),
            }
        return None

    photos = recordmill.Images(pets, width=50, height=40)
    data = recordmill.build(photos, tmp_path, function=remake, shards=2)
    before = [each for each in recordmill.open(pets_dataset)["train"] if each["key"] != "cat/3.jpg"]
    for old, new in zip(before, data["train"], strict=True):
        assert_same(new["image"], old["image"][:8, :6])
        assert (new["key"], new["label"]) == (old["key"], old["label"])
    assert (data.classes, data.schema["image"].shape) == (["cat", "dog"], (8, 6, 3))
    assert data.schema.statistics["red"].mean == pytest.approx(
        np.mean([e["red"] for e in data["train"]])
    )
    assert reasons(data) == {"cat/3.jpg": "the function returned None"}
    recordmill.verify(tmp_path)


def test_a_function_that_raises_names_its_example(tmp_path):
    with pytest.raises(recordmill.RunError, match="The function failed on 7 with KeyError: 'z'"):
        recordmill.build(
            [{"id": 7}], tmp_path, key="id", function=lambda each: each["z"], **IN_ORDER
        )


def test_python_values_are_neither_rounded_nor_mixed_up(tmp_path):
    examples = [
        {"x": 0, "boxes": [], "big": [2**63 + 1, 1]},
        {"x": 0.5, "boxes": [[1.5, 2.0]], "big": [1, 2]},
        {"x": np.ma.masked_equal(1.0, 1.0)},
        {"other": [1, "a"]},
    ]
    data = recordmill.build(examples, tmp_path, **IN_ORDER)
    found = [(e["x"], e["boxes"].shape, e["big"].tolist()) for e in data["train"]]
    assert found == [(0, (0, 2), [2**63 + 1, 1]), (0.5, (1, 2), [1, 2])]
    assert list(reasons(data)) == ["example:2", "example:3"]


def test_a_function_can_leave_out_an_image_but_not_label_an_unlabelled_split(tmp_path):
    def remake(example):
        image = example["x"][: example["n"]] if example["n"] else None
        return {"x": image, "y": np.float32(example.get("y", -1))}

    x, n = noise(3, 4, 4), np.arange(3)
    write(tmp_path, {"in/train.npz": npz(x=x, n=n, y=[2, 1, 2]), "in/test.npz": npz(x=x, n=n)})
    source = recordmill.Arrays(tmp_path / "in", label="y", encoding="png")
    data = recordmill.build(source, tmp_path / "out", function=remake, allow_leaks=True, **IN_ORDER)
    assert ([each["y"] for each in data["train"]], "y" in data["test"][0]) == ([1, 0, 1], False)
    assert [len(each["x"]) for each in recordmill.load(data.path)] == [0, 1, 2]


def test_an_error_of_the_callers_own_iterable_is_not_blamed_on_the_output(tmp_path):
    examples = ({"x": (tmp_path / name).read_text()} for name in ["absent.txt"])
    with pytest.raises(FileNotFoundError, match=r"absent\.txt"):
        recordmill.build(examples, tmp_path / "out")
