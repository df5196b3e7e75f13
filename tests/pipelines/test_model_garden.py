import pytest

import recordmill
from recordmill import Images, SchemaError, UsageError
from support import encoded, picture, tf_read, write

pytestmark = pytest.mark.usefixtures("in_sequence")

GARDEN = {"feature_names": "model-garden"}


def test_records_have_its_features_and_are_jpeg(nights):
    write(nights.source, {"cat/1.png": encoded(picture(20, 10), "PNG")})
    version = nights.run(Images(nights.source, labels="folder"), val_ratio=0, **GARDEN).summary.path
    (record,) = tf_read(version, "train")
    assert record.pop("image/encoded")[0].startswith(b"\xff\xd8")
    assert record == {
        "image/format": [b"jpeg"],
        "image/height": [10],
        "image/width": [20],
        "image/channels": [3],
        "image/filename": [b"cat/1.png"],
        "image/class/label": [0],
        "image/class/text": [b"cat"],
    }
    image, label = next(iter(recordmill.load(version, as_supervised=True)))
    assert (image.shape, int(label)) == ((10, 20, 3), 0)


def test_later_builds_link_shards_and_count_what_a_first_one_would(nights):
    nights.add(*(f"train/{'ab'[n % 2]}/{n}.jpg" for n in range(30)), "test/1.jpg", "test/2.jpg")
    settings = {**GARDEN, "rename": {"image/encoded": "pixels"}}
    first = nights.run(**settings).summary
    nights.add("train/a/new.jpg")
    second = nights.run(**settings).summary
    assert (nights.decoded, nights.linked()) == (1, 3)
    assert first.missing == second.missing == {"image/class/label": 2, "image/class/text": 2}
    assert "pixels" in recordmill.verify(second.path).features


def test_a_change_of_names_is_a_change_of_schema(nights):
    nights.add("a/1.jpg", "b/2.jpg")
    source = Images(nights.source, size=8, encoding="jpeg")
    nights.run(source)
    with pytest.raises(SchemaError, match="--allow-schema-change"):
        nights.run(source, **GARDEN)
    nights.run(source, allow_schema_change=True, **GARDEN)
    assert nights.decoded == 0
    assert recordmill.verify(nights.output).label == "image/class/label"


@pytest.mark.parametrize(
    ("source", "remedy"),
    [(Images("a", encoding="raw"), "not --encoding raw"), (recordmill.Arrays("a"), "--rename")],
)
def test_what_it_could_not_read_is_refused(source, remedy):
    with pytest.raises(UsageError, match=remedy):
        recordmill.Recipe(source, "out", **GARDEN)
