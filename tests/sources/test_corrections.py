"""`--corrections`, `--map-class`, `--drop-class` and `--retire-class`, over each kind of source."""

import json
from pathlib import Path

import numpy as np
import pytest

import recordmill
from annotation_support import CAT, DOG, coco, mask_file, photo
from recordmill.errors import DataError, UsageError
from recordmill.reporting.findings import result_of
from recordmill.sources.corrections_file import read_corrections
from recordmill.store.corrections import Correction, from_csv, to_csv
from row_support import plain_rows
from support import npz, rows, write

PETS = [f"{kind}/{n}.jpg" for kind in ("cat", "dgo", "dog", "eel") for n in range(5)]


@pytest.fixture
def fixes(tmp_path):
    return lambda text, folder=tmp_path: (
        write(folder, {"fix.csv": f"key,label,exclude\n{text}"}) / "fix.csv"
    )


def labelled(nights):
    return {key: (split, label) for key, (split, label, _) in nights.examples().items()}


def by_id(summary, key="id"):
    data = recordmill.open(summary.path)
    return {
        row[key]: (name, row[data.schema.label]) for name in data for row in plain_rows(data[name])
    }


def test_photos_are_relabelled_and_excluded_in_place_and_can_come_back(nights, fixes):
    nights.add(*PETS)
    nights.run(val_ratio=0.4)
    before = labelled(nights)
    path = fixes("cat/0.jpg,dog,\ncat/1.jpg,,true\ncat/2.jpg,fox,\ncat/gone.jpg,,true\n")
    with pytest.raises(DataError, match=r"match no example: cat/gone\.jpg\. Write each"):
        nights.run(val_ratio=0.4, corrections=path)
    settings = {"max_rejects": 0, "allow_recipe_change": True}
    summary = nights.run(val_ratio=0.4, corrections=path, **settings).summary
    expected = before | {
        f"cat/{n}.jpg": (before[f"cat/{n}.jpg"][0], it) for n, it in ((0, "dog"), (2, "fox"))
    }
    del expected["cat/1.jpg"]
    assert (labelled(nights), nights.decoded) == (expected, 0)
    assert nights.rejects() == {"cat/1.jpg": "--corrections excludes it"}
    assert "Keys in --corrections that match no example: cat/gone.jpg." in summary.warnings
    assert "not classes of the source, and so are new classes: fox." in "".join(summary.warnings)
    assert not nights.run(Path(summary.path, "recipe.toml")).changed

    fixes("cat/0.jpg,dog,\n")
    nights.run(val_ratio=0.4, corrections=path)
    assert labelled(nights) == before | {"cat/0.jpg": expected["cat/0.jpg"]}
    nights.run(val_ratio=0.4, allow_recipe_change=True)
    assert labelled(nights) == before


def test_a_misspelt_class_is_merged_and_then_retired(nights):
    nights.add(*PETS)
    nights.run()
    splits = {key: split for key, (split, _) in labelled(nights).items()}
    with pytest.raises(DataError, match=r"--retire-class dgo: dgo/0\.jpg still has that class"):
        nights.run(retire_class=["dgo"])
    mapping = {"dgo": "dog", "cat": "lynx", "cta": "lynx"}
    with pytest.raises(DataError, match=r"names, but no example has: cta\. Check the spelling"):
        nights.run(map_class=mapping)
    summary = nights.run(map_class=mapping, allow_recipe_change=True).summary
    assert (summary.classes, nights.decoded) == (["lynx", "dgo", "dog", "eel"], 0)
    assert "lost all their examples, and keep their ids: dgo." in "".join(summary.warnings)
    assert "names, but no example has: cta." in "".join(summary.warnings)

    summary = nights.run(map_class=mapping, retire_class=["dgo"]).summary
    assert (summary.classes, nights.decoded) == (["lynx", "dog", "eel"], 0)
    assert summary.warnings == (
        "Retired dgo. These classes get new ids, so earlier models no longer match: "
        "dog (2 -> 1), eel (3 -> 2).",
    )
    assert labelled(nights) == {
        key: (it, mapping.get(key[:3], key[:3])) for key, it in splits.items()
    }
    assert not nights.run(map_class=mapping).changed

    summary = nights.run(map_class=mapping, drop_class=["eel"]).summary
    assert (summary.classes, len(nights.examples()), nights.decoded) == (
        ["lynx", "dog", "eel"],
        15,
        0,
    )
    assert set(nights.rejects().values()) == {"--drop-class leaves out 'eel'"}


def test_excluding_one_of_two_copies_settles_their_labels(nights, fixes):
    nights.add(*PETS)
    write(nights.source, {"dog/copy.jpg": (nights.source / "cat/0.jpg").read_bytes()})
    summary = nights.run(dedupe=True, corrections=fixes("cat/0.jpg,,x\n")).summary
    assert (list(nights.rejects()), summary.warnings) == (["cat/0.jpg"], ())


@pytest.mark.parametrize("key", ["id", None])
def test_rows_keep_their_splits(nights, fixes, key):
    write(nights.source, {"t.csv": rows(0, 40)})
    source = recordmill.Table(nights.source, label="kind", key=key, type={"id": "int64"})
    before = by_id(nights.run(source, val_ratio=0.5).summary)
    names = [str(n) if key else f"t.csv:{n + 2}" for n in range(12)]
    # It lies among the tables, and is not one of them.
    path = fixes("".join(f"{it},c,\n" for it in names[:10]) + f"{names[10]},,yes\n", nights.source)
    settings = {"val_ratio": 0.5, "corrections": path, "map_class": {"a": "z"}}
    summary = nights.run(source, **settings).summary
    expected = {
        n: (split, "c" if n < 10 else it.replace("a", "z")) for n, (split, it) in before.items()
    }
    assert (by_id(summary) | {10: expected[10]}, summary.classes) == (expected, ["z", "b", "c"])
    assert nights.rejects() == {names[10]: "--corrections excludes it"}

    fixes(f"{names[11]},a,\n", nights.source)
    summary = nights.run(source, **settings, retire_class=["c"]).summary
    assert (by_id(summary)[11], summary.classes) == ((before[11][0], "z"), ["z", "b"])


def test_labels_keep_the_type_of_the_source(nights, fixes):
    write(nights.source, {"a.npz": npz(id=np.arange(9), y=np.arange(9) % 3, size=np.arange(9) / 2)})
    settings = {"val_ratio": 0, "corrections": fixes("0,1.0,\n")}
    settings |= {"allow_schema_change": True, "allow_recipe_change": True}
    source = recordmill.Arrays(nights.source, label="y", key="id")
    summary = nights.run(source, **settings, map_class={2: 0}).summary
    assert (summary.classes, [it for _, (_, it) in sorted(by_id(summary).items())][:3]) == (
        [0, 1],
        [1, 1, 0],
    )
    with pytest.raises(UsageError, match="Found 'two', expected a whole number"):
        nights.run(source, **settings, map_class={2: "two"})

    source = recordmill.Arrays(nights.source, label="size", key="id")
    fixes("0,-7.25,\n")
    assert by_id(nights.run(source, **settings).summary)[0] == ("train", -7.25)
    with pytest.raises(UsageError, match="need labels that are classes"):
        nights.run(source, **settings, drop_class=["7"])
    fixes("0,big,\n")
    with pytest.raises(
        DataError, match=r"fix\.csv: the label 'big' for 0: Expected a plain number"
    ):
        nights.run(source, **settings)


def test_several_classes_and_rows_with_files(nights, fixes):
    nights.add("1.jpg", "2.jpg", "3.jpg", "4.jpg")
    write(
        nights.source,
        {"t.csv": "file,tags,ok\n1.jpg,a|b,true\n2.jpg,b,false\n3.jpg,c,true\n4.jpg,a|c,true"},
    )
    source = recordmill.Images(nights.source, labels=nights.source / "t.csv", label_column="tags")
    data = recordmill.open(
        nights.run(
            source, val_ratio=0, corrections=fixes("3.jpg,a; d,\n"), drop_class=["b"]
        ).summary.path
    )
    found = {it["key"]: [data.classes[n] for n in it["label"]] for it in data["train"]}
    assert found == {"1.jpg": ["a"], "3.jpg": ["a", "d"], "4.jpg": ["a", "c"]}

    source = recordmill.Table(nights.source / "t.csv", type={"file": "image"}, label="ok")
    summary = nights.run(
        source, nights.output.with_name("t"), val_ratio=0, corrections=fixes("2.jpg,TRUE,\n")
    ).summary
    assert (summary.classes, summary.class_counts) == ([False, True], {"train": (0, 4)})


def test_an_unlabelled_split_takes_no_label(nights, fixes):
    nights.add("train/cat/0.jpg", "train/dog/1.jpg", "test/2.jpg")
    with pytest.raises(DataError, match="that example's split has no label to correct"):
        nights.run(corrections=fixes("test/2.jpg,cat,\n"))


def test_objects_are_renamed_and_dropped_without_decoding(nights, fixes):
    objects = {"a.jpg": [CAT, DOG], "b.jpg": [DOG], "c.jpg": [CAT]}
    write(
        nights.source, {key: photo(n) for n, key in enumerate(objects)} | {"c.json": coco(objects)}
    )
    nights.run(val_ratio=0)
    path = fixes("c.jpg,,1\n", nights.source)
    settings = {"val_ratio": 0, "corrections": path, "map_class": {"dog": "wolf"}}
    summary = nights.run(**settings, drop_class=["cat"], retire_class=["cat"]).summary
    found = {it["key"]: it["labels"].tolist() for it in recordmill.open(summary.path)["train"]}
    assert (found, summary.classes, nights.decoded) == ({"a.jpg": [0], "b.jpg": [0]}, ["wolf"], 0)
    assert (summary.annotations.written, summary.annotations.dropped) == (2, 2)
    fixes("c.jpg,dog,\n", nights.source)
    with pytest.raises(DataError, match="boxes and masks are its labels"):
        nights.run(**settings, drop_class=["cat"])


def test_the_classes_of_masks_are_merged_or_ignored(nights):
    write(nights.source, {"images/a.jpg": photo(0, 4, 1), "masks/a.png": mask_file([[0, 1, 2, 3]])})
    source = recordmill.Images(nights.source)
    summary = nights.run(source, val_ratio=0, map_class={1: 2}, drop_class=[3]).summary
    assert recordmill.open(summary.path)["train"][0]["mask"].ravel().tolist() == [0, 2, 2, 255]
    with pytest.raises(UsageError, match="Only --mask-classes can give it another name"):
        nights.run(source, val_ratio=0, map_class={1: "road"}, drop_class=[3])


def test_classes_cannot_be_swapped():
    with pytest.raises(UsageError, match="turns 'a' into 'b', and that into 'a'"):
        recordmill.Recipe(recordmill.Images("in"), "out", map_class={"a": "b", "b": "a"})


def read(folder, data, name="fix.csv"):
    return result_of(read_corrections(str(write(folder, {name: data}) / name), str(folder)))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", "key,label,exclude\ncat/é.jpg,dog,\ncat/2.jpg,,true\ncat/3.jpg,,false\n"),
        (
            "a.csv",
            "My fixes\r\n\r\nExclude;KEY;Label\r\n;cat\\é.jpg; dog\r\nX;./cat/2.jpg;\r\n".encode(
                "cp1252"
            ),
        ),
        (
            "a.txt",
            "\tkey\tlabel\texclude\n0\tcat/e\u0301.jpg\tdog\t0.0\n1\tcat/2.jpg\t\t1.0".encode(
                "utf-16"
            ),
        ),
        (
            "a.jsonl",
            '{"key": "cat/é.jpg", "label": "dog"}\n'
            + json.dumps({"key": "cat/2.jpg", "exclude": True}),
        ),
    ],
)
def test_the_file_as_people_save_it(tmp_path, name, data):
    assert read(tmp_path, data, name) == [("cat/é.jpg", "dog", False), ("cat/2.jpg", "", True)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a.jpg,dog\n", "found the columns a.jpg, dog, expected key, and label or exclude"),
        ("", "found the columns none"),
        ("key,exclude\na.jpg,maybe\n", "line 2: found 'maybe' under exclude"),
        ("key,label\na.jpg,x\n\na.jpg,y\n", "line 4: 'a.jpg' has another correction on line 2"),
        ("key,label,exclude\n,x,true\n", "line 2: found no key"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, data, message):
    with pytest.raises(DataError, match=f"fix.csv.*{message}"):
        read(tmp_path, data)


def test_a_versions_copy_runs_no_formula_and_reads_back(tmp_path):
    texts = ["=1+1", "'=x", "# a.jpg", "'tis", "-5.5", 'a,"b"\nc']
    rows = [Correction(it, it, True) for it in texts]
    assert to_csv(rows[:1]) == b"key,label,exclude\r\n'=1+1,'=1+1,true\r\n"
    assert read(tmp_path, to_csv(rows)) == from_csv(to_csv(rows)) == rows
    assert read(tmp_path, to_csv([])) == []


@pytest.mark.parametrize("classes", [None, ["emu", "dog", "cat"]], ids=str)
def test_a_class_keeps_its_id_through_one_renaming_after_another(nights, classes):
    nights.add("cat/1.jpg", "dog/1.jpg", "emu/1.jpg")
    source, found = recordmill.Images(nights.source, classes=classes), []
    for name in "dog", "hound", "canine", "dog":
        renamed = {"dog": name} if name != "dog" else {}
        summary = nights.run(source, map_class=renamed, allow_recipe_change=not renamed).summary
        found.append((summary.classes.index(name), len(summary.classes)))
    assert found == [(1, 3)] * 4


def test_one_flag_retires_every_empty_class(nights, tmp_path):
    nights.add(*PETS)
    nights.run()
    mapping = {"dgo": "dog", "cat": "eel"}
    assert "--retire-empty-classes" in "".join(nights.run(map_class=mapping).summary.warnings)
    summary = nights.run(map_class=mapping, retire_empty_classes=True).summary
    assert (summary.classes, nights.decoded) == (["dog", "eel"], 0)
    assert summary.warnings[0].startswith("Retired cat, dgo. These classes get new ids")
    assert not nights.run(map_class=mapping).changed
    recordmill.verify(nights.output)

    rows = [f"{n},{'abcd'[n % 4]}\n" for n in range(16)]
    source, found = recordmill.Table(tmp_path / "t.csv", label="y"), []
    for kept, retires in (rows, False), (rows[1::2], False), (rows[1::2], True):
        (tmp_path / "t.csv").write_text("x,y\n" + "".join(kept))
        settings = {"allow_shrink": True, "retire_empty_classes": retires}
        found.append(nights.run(source, output=tmp_path / "rows", **settings).summary.classes)
    assert found == [list("abcd"), list("abcd"), list("bd")]
    assert recordmill.verify(tmp_path / "rows").class_counts
