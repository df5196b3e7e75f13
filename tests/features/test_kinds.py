"""Every kind of feature, from a user's values to a record and back."""

import json
import subprocess
import sys
import typing

import msgspec
import numpy as np
import pytest

from kinds_support import assert_equal_values
from recordmill.errors import BadInputError, UsageError
from recordmill.features.contents import stored_columns
from recordmill.features.flat import Flat
from recordmill.features.kinds import codec_for
from recordmill.formats.example_encoder import encode_examples
from recordmill.readers.cells import cell_text
from recordmill.readers.values import ExampleColumns
from recordmill.schemas.annotation_features import (
    Boxes,
    ClassMask,
    InstanceMasks,
    Keypoints,
    ObjectFlag,
)
from recordmill.schemas.features import (
    Bytes,
    ClassLabel,
    Document,
    Feature,
    Image,
    Nested,
    Number,
    Text,
    Time,
    Waveform,
)
from recordmill.schemas.schema import Schema
from recordmill.schemas.video import Video
from recordmill.sources.examples.elements import as_array, checked
from recordmill.store.split_reader import Records

DEEP = np.arange(18, dtype=np.uint16).reshape(2, 3, 3) * 3001
SOUND = np.float32([[0, -1], [0.5, 2**-15], [-0.25, 0]])
PETS = ("cat", "dog")
PIXELS = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
POINT = Keypoints(shape=(None, 1, 3), names=("nose",), mirrored=(0,))
CLIP = Video("in", frames=2).file_features[""]
GRAY = np.full((2, 4, 6, 3), 128, np.uint8)
MASK = ClassMask(shape=(None, None, 1), classes=PETS)

# A feature, what a user gives, what a reader gets, and what `head` shows.
ROUND_TRIPS = [
    (Number(dtype="bool"), 1, np.True_, "True"),
    (Number(dtype="int8"), -128, np.int8(-128), "-128"),
    (Number(dtype="uint64"), 2**64 - 1, np.uint64(2**64 - 1), "18446744073709551615"),
    (Number(dtype="float32"), 0.1, np.float32(0.1), "0.1"),
    (Number(dtype="float64"), 0.1, np.float64(0.1), "0.1"),
    (Number(dtype="float16", shape=(2,)), [1, 2], np.float16([1, 2]), "[1.0, 2.0]"),
    (Number(dtype="int64", shape=(None,)), [], np.int64([]), "[]"),
    (Number(dtype="int64", shape=(None, 2)), [[1, 2]], np.int64([[1, 2]]), "[[1, 2]]"),
    (Number(dtype="uint8", shape=(None, None)), [[1], [2]], np.uint8([[1], [2]]), "[[1], [2]]"),
    (Text(), "été\0".encode(), "été\0", "été\0"),
    (Text(shape=(None,)), ["a", ""], np.array(["a", ""], object), "['a', '']"),
    (Bytes(), b"\xff\0", b"\xff\0", "\\xff\0"),
    (Bytes(shape=(None,)), ["a"], np.array([b"a"], object), "['a']"),
    (Time(unit="D"), 1, np.int64(1), "1970-01-02"),
    (Time(unit="us"), 10**6, np.int64(10**6), "1970-01-01T00:00:01"),
    (ClassLabel(classes=PETS), "dog", np.int64(1), "1 (dog)"),
    (ClassLabel(classes=PETS, shape=(None,)), [1, 0], np.int64([1, 0]), "1 (dog), 0 (cat)"),
    (Image(shape=(2, 3, 3), encoding="raw"), PIXELS, PIXELS, "uint8 (2, 3, 3)"),
    (Image(shape=(None, None, 3), encoding="raw"), PIXELS, PIXELS, "uint8 (2, 3, 3)"),
    (Image(shape=(None, None, 3), encoding="png"), PIXELS, PIXELS, "uint8 (2, 3, 3)"),
    (Image(dtype="uint16", shape=(2, 3, 3), encoding="png"), DEEP, DEEP, "uint16 (2, 3, 3)"),
    (Image(dtype="uint16", shape=(None, 3, 3), encoding="raw"), DEEP, DEEP, "uint16 (2, 3, 3)"),
    (Waveform(shape=(None, 2), sample_rate=8000), SOUND, SOUND, "float32 (3, 2)"),
    (Document(), "été", "été", "été"),
    (Nested(), [{"a": [1, "b"]}], [{"a": [1, "b"]}], '[{"a": [1, "b"]}]'),
    (CLIP, GRAY, GRAY, "uint8 (2, 4, 6, 3)"),
]
# These are in all of a split's records or in none.
ANNOTATIONS = [
    (Boxes(), [[0, 0.5, 1, 1]], np.float32([[0, 0.5, 1, 1]])),
    (Boxes(), [], np.zeros((0, 4), np.float32)),
    (POINT, [[[0.5, 1, 2]]], np.float32([[[0.5, 1, 2]]])),
    (ObjectFlag(meaning="crowd"), [1, 0], np.array([True, False])),
    (InstanceMasks(shape=(None, 3, 3)), PIXELS % 2, PIXELS % 2),
    (InstanceMasks(shape=(None, None, None)), PIXELS[:0], PIXELS[:0]),
    (MASK, [[[1], [255]]], np.uint8([[[1], [255]]])),
]

REFUSED = [
    (Boxes(), [[1, 2]], "found int64 (1, 2), expected float32 (None, 4)"),
    (POINT, [1], "found int64 (1,), expected float32 (None, 1, 3)"),
    (ObjectFlag(meaning="crowd"), [2], "found the value 2, expected bool (None,)"),
    (
        InstanceMasks(shape=(None, 1, 1)),
        PIXELS,
        "found uint8 (2, 3, 3), expected uint8 (None, 1, 1)",
    ),
    (MASK, [[[2]]], "found the class id 2, expected uint8 (None, None, 1)"),
    (
        Waveform(shape=(None, 1), sample_rate=8000),
        SOUND,
        "found float32 (3, 2), expected float32 (None, 1)",
    ),
    (Number(dtype="int8"), 128, "found the value 128, expected int8 ()"),
    (Number(dtype="float32"), "1", "found strings (), expected float32 ()"),
    (Text(), b"\xff", "found bytes that are not UTF-8, expected string ()"),
    (Document(), 1, "found int64 (), expected string ()"),
    (Nested(), [object()], "found object, which JSON cannot hold, expected string ()"),
    (CLIP, GRAY[:1], "found uint8 (1, 4, 6, 3), expected uint8 (2, None, None, 3)"),
    (Bytes(), 1, "found int64 (), expected string ()"),
    (Time(unit="D"), 0.5, "found the value 0.5, expected int64 ()"),
    (
        ClassLabel(classes=PETS),
        2,
        "found the value 2, expected a class id below 2, or one of cat, dog",
    ),
    (
        Image(shape=(3, 2, 3), encoding="raw"),
        PIXELS,
        "found uint8 (2, 3, 3), expected uint8 (3, 2, 3)",
    ),
]


def records_of(values, schema):
    feature = schema["x"]
    arrays = [checked({"x": value}, schema.features).get("x") for value in values]
    arrays = [None if it is None else as_array(it) for it in arrays]
    columns = codec_for(feature).to_columns("x", Flat(arrays, feature), feature.class_names)
    return encode_examples(stored_columns(columns, schema)).to_pylist()


def columns_of(records, schema):
    return ExampleColumns(Records(records, np.arange(len(records)), str), schema)


def test_the_tables_here_have_every_kind():
    for table in ROUND_TRIPS + ANNOTATIONS, REFUSED:
        assert {type(row[0]) for row in table} == set(typing.get_args(Feature))


@pytest.mark.parametrize(("feature", "given", "expected", "shown"), ROUND_TRIPS)
def test_a_value_comes_back_and_a_missing_one_stays_missing(feature, given, expected, shown):
    schema = Schema(features={"x": msgspec.structs.replace(feature, optional=True)})
    columns = columns_of(records_of([None, given], schema), schema)
    missing, found = columns.examples(fill=False)
    assert missing == {}
    assert type(found["x"]) is type(expected)
    np.testing.assert_array_equal(found["x"], expected, strict=True)
    assert cell_text(found["x"], feature) == shown
    codec = codec_for(feature)
    exported = codec.export_column(columns.values["x"][1:])
    exported.validate(full=True)
    assert (exported.type, len(exported)) == (codec.parquet_type(), 1)


@pytest.mark.parametrize(("feature", "given", "expected"), ANNOTATIONS)
def test_an_annotation_comes_back(feature, given, expected):
    records = records_of([given], schema := Schema(features={"x": feature}))
    (found,) = columns_of(records, schema).examples()
    np.testing.assert_array_equal(found["x"], expected, strict=True)


@pytest.mark.parametrize(
    ("feature", "given", "expected"), [row[:3] for row in ROUND_TRIPS] + ANNOTATIONS
)
def test_tf_data_gives_the_same_value(feature, given, expected):
    import tensorflow as tf  # Here, so that the other tests start at once.

    from recordmill.readers.tf_data.parser import parse

    schema = Schema(features={"x": feature})
    (record,) = records_of([given], schema)
    found = parse(tf.constant(record), schema)["x"].numpy()
    if isinstance(feature, Nested):
        expected = json.dumps(expected)
    if feature.dtype == "string":  # As objects, since NumPy's own strings drop NULs at their ends.
        found, expected = np.array(found, object), np.array(expected, object)
    assert_equal_values(found, expected)


@pytest.mark.parametrize(
    ("new", "old", "expected"),
    [
        (Time(unit="D"), Time(unit="D"), True),
        (Time(unit="us"), Time(unit="D"), False),
        (Number(dtype="int64"), Time(unit="D"), False),
        (Time(unit="D"), Number(dtype="int64"), False),
        (Bytes(), Text(), False),
        (Image(shape=(2, 3, 3), encoding="png"), Image(shape=(None, 3, 3), encoding="raw"), True),
        (Image(shape=(None, 3, 3), encoding="raw"), Image(shape=(2, 3, 3), encoding="raw"), False),
    ],
)
def test_which_features_can_replace_another(new, old, expected):
    assert new.can_replace(old) is expected


@pytest.mark.parametrize("name", ["x/shape", "x/moments"])
def test_no_feature_may_take_a_name_that_an_image_needs(name):
    schema = Schema(features={"x": Image(shape=(None, None, 3), encoding="raw"), name: Text()})
    with pytest.raises(UsageError, match=f"Two features would be named '{name}'"):
        schema.check_names()


@pytest.mark.parametrize(("feature", "given", "message"), REFUSED)
def test_a_value_that_does_not_fit_is_refused(feature, given, message):
    with pytest.raises(BadInputError) as raised:
        checked({"x": given}, {"x": feature})
    assert str(raised.value) == f"feature 'x': {message}"


def test_the_numpy_reader_does_not_import_pyarrow():
    script = "import sys, recordmill.readers.dataset; print('pyarrow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
