import shutil
from collections import Counter, defaultdict

import numpy as np
import pytest

import recordmill
from annotation_support import CAT, DOG, build, coco, photo
from recordmill.errors import DataError, UsageError
from recordmill.formats import arrow_blobs
from support import npz, tf_read, write


def stored(output, key="key"):
    """Each example's fold, as TensorFlow reads it."""
    data = recordmill.open(output)
    records = (record for split in data for record in tf_read(data.path, split))
    return {key_of(record[key][0]): record["fold"][0] for record in records}


def key_of(value):
    return value.decode() if isinstance(value, bytes) else value


def rows(numbers):
    return "id,team,y\n" + "".join(f"{n},{n // 3},{'ab'[n % 30 < 6]}\n" for n in numbers)


def build_rows(nights, numbers, **settings):
    path = write(nights.source, {"t.csv": rows(numbers)})
    nights.run(recordmill.Table(path, label="y", key="id"), **settings)
    return stored(nights.output, "id")


def test_folds_are_even_in_each_class_and_leave_test_out(nights, monkeypatch):
    monkeypatch.setattr(arrow_blobs, "PART_BYTES", 9000)
    folds = build_rows(nights, range(600), folds=4, test_ratio=0.2)
    counts = Counter((n % 30 < 6, fold) for n, fold in folds.items())
    assert counts == {(False, -1): 96, (True, -1): 24} | {
        (is_rare, fold): 24 if is_rare else 96 for is_rare in (False, True) for fold in range(4)
    }
    data = recordmill.open(nights.output, fold=2)
    assert set(data["test"]["fold"]) == {-1}
    assert sorted(data["val"]["id"]) == sorted(n for n in folds if folds[n] == 2)
    loaded = recordmill.load(nights.output, fold=2, batch_size=500, shuffle=True, cache=True)
    (batch,) = loaded.as_numpy_iterator()
    assert sorted(batch["id"]) == sorted(n for n in folds if folds[n] in (0, 1, 3))
    inputs, _ = next(
        recordmill.load(data, "val[:50%]", batch_size=99, as_supervised=True).as_numpy_iterator()
    )
    assert (list(inputs), inputs["team"].tolist()) == (["team"], data["val"][:60]["team"].tolist())
    with pytest.raises(UsageError, match="expected 0 to 3"):
        recordmill.open(nights.output, fold=4)


@pytest.mark.parametrize("group_by", [None, "team"])
def test_rows_keep_their_folds_and_new_ones_even_them_out(nights, group_by):
    first = build_rows(nights, range(0, 300, 2), folds=5, group_by=group_by)
    second = build_rows(nights, range(100, 300), folds=5, group_by=group_by)
    third = build_rows(nights, range(450), folds=5, group_by=group_by)
    assert third.items() >= first.items() | second.items()
    sizes = Counter(third.values()).values()
    assert max(sizes) - min(sizes) <= (9 if group_by else 1)
    assert (len({(n // 3, fold) for n, fold in third.items()}) == 150) == bool(group_by)
    with pytest.raises(UsageError, match="--folds is 4, but was 5"):
        build_rows(nights, range(450), folds=4, group_by=group_by)


def test_identical_rows_share_a_fold(arrays):
    values = np.arange(90) % 30
    data = arrays(npz(x=values + 0.5, y=values % 2), name="a.npz", label="y", folds=3).data
    folds = defaultdict(set)
    for example in data["train"]:
        folds[int(example["x"])].add(int(example["fold"]))
    assert Counter(map(tuple, folds.values())) == {(0,): 10, (1,): 10, (2,): 10}


def test_photos_keep_their_folds_however_they_change(nights):
    nights.add(*(f"{name}/{n}.jpg" for name in ("cat", "dog") for n in range(9)))
    nights.run(folds=3)
    first = stored(nights.output)
    assert Counter((key[:3], fold) for key, fold in first.items()).most_common()[0][1] == 3
    nights.move("cat/1.jpg", "dog/moved.jpg")
    nights.add("cat/2.jpg", "cat/new.jpg")
    shutil.copy(nights.source / "dog/3.jpg", nights.source / "dog/copy.jpg")
    away = (nights.source / "dog/4.jpg").rename(nights.source.parent / "away.jpg")
    nights.run(folds=3, keep=1)
    away.rename(nights.source / "dog/back.jpg")
    nights.run(folds=3)
    last = stored(nights.output)
    was = {"dog/moved.jpg": "cat/1.jpg", "dog/copy.jpg": "dog/3.jpg", "dog/back.jpg": "dog/4.jpg"}
    assert last.pop("cat/new.jpg") in range(3)
    assert last == {key: first[was.get(key, key)] for key in last}
    val = recordmill.open(nights.output, fold=1)["val"]
    assert set(val["fold"]) == {1}
    assert not nights.run(folds=3).changed


def test_a_dataset_gains_folds_without_moving_or_decoding(nights):
    nights.add(*(f"cat/{n}.jpg" for n in range(10)), "dog/1.jpg")
    nights.run()
    before = nights.examples()
    nights.run(folds=2)
    assert (nights.decoded, nights.examples()) == (0, before)
    assert sorted(Counter(stored(nights.output).values()).values()) == [5, 6]


def test_images_with_boxes_have_folds(tmp_path):
    objects = {f"{n}.jpg": [CAT, DOG][: 1 + (n < 2)] for n in range(6)}
    files = {f"images/{n}.jpg": photo(n) for n in range(6)} | {"a.json": coco(objects)}
    folds = stored(build(tmp_path, files, "images", annotations="a.json", folds=2))
    assert (sum(folds.values()), folds["0.jpg"] + folds["1.jpg"]) == (3, 1)


def test_too_few_examples_and_a_column_named_fold_are_refused(table):
    with pytest.raises(DataError, match="only 2 examples"):
        table("x\n1\n2\n2\n", folds=3)
    with pytest.raises(UsageError, match="--rename fold=source_fold"):
        table("x,fold\n1,a\n2,b\n", folds=2)
    data = table("x,fold\n1,7\n2,8\n", folds=2, rename={"fold": "own"}).data
    assert data["train"]["own"].tolist() == [7, 8]


def test_a_row_that_joins_another_group_keeps_its_fold_with_a_warning_or_is_left_out(nights):
    first = build_rows(nights, range(30), folds=3, group_by="team", val_ratio=0)
    other = next(n // 3 for n in first if first[n] != first[0])
    write(nights.source, {"t.csv": rows(range(30)).replace("\n0,0,", f"\n0,{other},")})
    source = recordmill.Table(nights.source, label="y", key="id")
    settings = {"folds": 3, "group_by": "team", "val_ratio": 0}
    (warning,) = nights.run(source, allow_leaks=True, **settings).summary.warnings
    assert (stored(nights.output, "id"), warning[:22]) == (first, "Groups that span folds")
    nights.run(source, **settings)
    now = stored(nights.output, "id")
    assert now.items() < first.items()
    assert len({now[n] for n in now if n == 0 or n // 3 == other}) == 1
