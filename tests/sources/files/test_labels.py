import pytest

from recordmill import DataError, Images
from recordmill.formats.arrow_blobs import stage
from recordmill.formats.scratch import INLINE
from recordmill.reporting.findings import result_of
from recordmill.reporting.stats import Merged, Stats
from recordmill.sources.files.labelled import with_groups
from recordmill.sources.files.table import FileSlice, decode_labels, to_table
from recordmill.sources.images.reader import ImageReader
from recordmill.transforms.plan import plan_source
from support import an_input, context_of, sift


def label(names, **settings):
    """Label files as a build does. `split:name` is a file in a predefined split."""
    items = []
    for each in names.split("|"):
        split, _, name = each.rpartition(":")
        items.append(an_input(each.replace(":", "/"), name=name, split=split or None))
    reader = ImageReader(context_of(Images("source", **settings)))
    joined = list(reader.join([FileSlice(*stage([to_table(items)], INLINE))]))
    stats = Merged(it for it in joined if isinstance(it, Stats))
    (context,), findings = sift(plan_source(reader.context, stats))
    findings.raise_questions()
    kept = result_of(ImageReader(context).label([it[1] for it in joined if isinstance(it, tuple)]))
    found = dict(zip(kept["key"].to_pylist(), decode_labels(kept["label"]), strict=True))
    return context.plan.details.source.labels, [found.get(item.key, "rejected") for item in items]


@pytest.mark.parametrize(
    ("names", "rule", "expected"),
    [
        ("a/1.jpg|b/1.jpg", "folder", ["a", "b"]),
        ("0/IMG_1.jpg|1/deep/IMG_2.jpg|cover.jpg", "folder", ["0", "1", "rejected"]),
        ("bus/1.jpg|train/1.jpg|mask/1.jpg", "folder", ["bus", "train", "mask"]),
        ("cat/1.jpg|cat/2.jpg", "none", [None, None]),
        ("cafe\u0301/1.jpg|caf\u00e9/2.jpg|tea/1.jpg", "folder", ["café", "café", "tea"]),
        ("train:a/1.jpg|train:b/1.jpg|val:b/2.jpg|test:3.jpg", "folder", ["a", "b", "b", None]),
        ("cat.0.jpg|great_dane_12.jpg", "filename", ["cat", "great_dane"]),
        ("cat (1).JPG|dog2.png|shih-tzu-3", "filename", ["cat", "dog", "shih-tzu"]),
        ("cat.0.jpg|dog.0.jpg|notes.jpg", "filename", ["cat", "dog", "rejected"]),
        ("images/cat.0.jpg|images/dog.0.jpg", "filename", ["cat", "dog"]),
        ("train:cat.0.jpg|train:dog.0.jpg|test:1.jpg", "filename", ["cat", "dog", None]),
        (
            "train:train/cat.0.jpg|train:train/dog.0.jpg|test:test/1.jpg",
            "filename",
            ["cat", "dog", None],
        ),
        ("train:a/1.jpg|train:b/1.jpg|test:unknown/1.jpg", "folder", ["a", "b", None]),
        ("train:a/1.jpg|train:unknown/1.jpg|test:unknown/1.jpg", "folder", ["a", *["unknown"] * 2]),
        ("train:a.1.jpg|train:b.1 (1).jpg|test:test_1.jpg", "filename", ["a", "b", None]),
        ("n1/images/1.jpg|n2/images/1.jpg", "folder", ["n1", "n2"]),
        ("img_align_celeba/000001.jpg", "none", [None]),
        ("test:test/1.jpg", "none", [None]),
        ("1.jpg|2.jpg", "none", [None, None]),
        ("test:1.jpg|test:2.jpg", "none", [None, None]),
        ("train:a.jpg|test:b.jpg", "none", [None, None]),
        ("images/1.jpg|images/000bec180eb18c76.jpg", "none", [None, None]),
    ],
)
def test_auto_chooses(names, rule, expected):
    assert label(names) == (rule, expected)


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        ("IMG_0001.jpg|IMG_0002.jpg", "IMG"),
        ("DSC00012.JPG|cat_1.jpg", "DSC"),
        ("P1010001.JPG|P1010002.JPG", "P"),
        ("holiday_2019_1.jpg|PXL_20240101_1200.jpg", "dates or ids"),
        ("2024-01-05_1.jpg|2024-01-06_1.jpg", "dates or ids"),
        ("2024-01-05/a.jpg|2024-01-06/b.jpg", "dates"),
        ("2023/a.jpg|2024/b.jpg", "dates"),
        ("20240105/a.jpg", "dates"),
        ("Jan 2024/a.jpg|05.02.2024 trip/b.jpg", "dates"),
        ("train2017/1.jpg|annotations/1.png", "annotations, train2017"),
        ("train2017/1.jpg|val2017/1.jpg", "train2017, val2017"),
        ("train/cat.0.jpg|test1/1.jpg", "--split NAME=PATH"),
        ("images/1.jpg|masks/1.png", "images"),
        ("100CANON/a.jpg|101CANON/b.jpg", "100CANON"),
        ("PetImages/Cat/1.jpg|PetImages/Dog/1.jpg", "Make that folder the SOURCE"),
        ("trainA/1.jpg|trainB/1.jpg|testA/1.jpg", "testA, trainA"),
        ("train-jpg/1.jpg|test-jpg/1.jpg", "test-jpg"),
        ("Train_1.jpg|Dev_1.jpg", "Dev, Train"),
        ("cat/train/1.jpg|cat/test/1.jpg|dog/train/1.jpg|dog/test/1.jpg", "folders test, train"),
        ("|".join(f"{letter}-title-1.jpg" for letter in "abcdefghijkl"), "titles"),
    ],
)
def test_auto_stops_rather_than_invent_classes(names, shown):
    with pytest.raises(DataError, match=f"(?s){shown}.*--labels folder"):
        label(names)


def test_a_stated_rule_is_followed_without_doubts():
    assert label("2023/a.jpg|2024/b.jpg", labels="folder")[1] == ["2023", "2024"]
    assert label("n01440764_18.JPEG|3_7.png", labels="filename")[1] == ["n01440764", "3"]
    assert label("cat/1.jpg", labels="none")[1] == [None]
    assert label("test:1.jpg", labels="folder")[1] == ["rejected"]


def test_a_pattern_gives_a_class_or_a_number():
    assert label("x/1-cat.jpg|2.jpg", label_pattern=r"-(\w+)\.")[1] == ["cat", "rejected"]
    assert label("a/b/1.jpg", label_pattern=r"/(\w+)/")[1] == ["b"]
    found = label("25_a.jpg|1.5_b.jpg|x_c.jpg", label_pattern="^(.+)_", task="regress")[1]
    assert found == [25, 1.5, "rejected"]


@pytest.mark.parametrize(
    ("pattern", "group"),
    [(r"^(p\d+)_", "p12"), (r"visit\d", "visit3"), (r"^([^/]+)/", "cat"), ("nothing", None)],
)
def test_a_pattern_is_tried_on_the_name_and_then_the_path(pattern, group):
    def grouped():
        files = to_table([an_input("cat/visit3/p12_0.jpg")])
        yield from (yield from with_groups(files, pattern))["group"].to_pylist()

    groups, findings = sift(grouped())
    assert groups == ([group] if group else [])
    assert len(findings.rejects) == (0 if group else 1)
