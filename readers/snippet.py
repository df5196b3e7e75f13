"""Plain TensorFlow code that reads one dataset. Users' text enters it only as literals."""

from collections.abc import Iterator

from recordmill.features.kinds import codec_for
from recordmill.schemas.features import Feature
from recordmill.schemas.stored import Stored, signed, stored_lists
from recordmill.store.versions import Version

_PROGRAM = """\
import tensorflow as tf

FOLDER = {folder!r}{comment}
SPLITS = {splits!r}  # Each one's shards and examples.
{classes}FEATURES = {{
{features}
}}


{functions}def parse(record):
    example = tf.io.parse_single_example(record, FEATURES)
{decoding}    return example


def read(split):
    shards, examples = SPLITS[split]
    files = [f"{{FOLDER}}/{{split}}-{{n:05d}}-of-{{shards:05d}}{suffix}" for n in range(shards)]
    records = tf.data.TFRecordDataset(files, compression_type="{compression}")
    # Without the count, TensorFlow may end a shard that was cut short, and say nothing.
    records = records.apply(tf.data.experimental.assert_cardinality(examples))
    return records.map(parse, num_parallel_calls=tf.data.AUTOTUNE)


datasets = {{split: read(split) for split in SPLITS}}

if __name__ == "__main__":
    for split, dataset in datasets.items():
        first = next(iter(dataset), {{}})
        print(split, len(dataset), {{name: tuple(value.shape) for name, value in first.items()}})
"""


def reading_snippet(version: Version) -> str:
    """Return a program that gives `datasets`: a `tf.data.Dataset` of dicts for each split."""
    schema, manifest = version.schema, version.manifest
    gzip, features = manifest.compression == "gzip", schema.features.items()
    functions = (codec_for(each).snippet_function for _, each in features if each.is_file)
    on_s3 = version.path.startswith("s3:")
    return _PROGRAM.format(
        folder=version.path,
        comment="  # TensorFlow needs a plug-in for s3://." if on_s3 else "",
        splits={name: (len(each.shards), each.records) for name, each in manifest.splits.items()},
        classes=f"CLASSES = {schema.classes!r}\n" if schema.classes else "",
        features="\n".join(
            f"    {line}" for name, each in features for line in _specs(name, each, schema.label)
        ),
        functions="".join(f"{function}\n\n" for function in dict.fromkeys(functions)),
        decoding="".join(f"    {line}\n" for item in features for line in _decoding(*item)),
        suffix=".tfrecord.gz" if gzip else ".tfrecord",
        compression="GZIP" if gzip else "",
    )


def _specs(name: str, feature: Feature, label: str | None) -> Iterator[str]:
    values, *shapes = stored_lists(name, feature)
    number = "-1" if name == label else "0"
    filler = {"string": 'b""', "float32": 'float("nan")'}.get(values.dtype, number)
    if values.shape:
        filler = f"tf.constant({filler}, tf.{values.dtype}, {list(values.shape)})"
    yield _spec(values, filler if feature.optional else None)
    for shape in shapes:
        yield _spec(shape, str(feature.empty_shape) if feature.optional else None)


def _spec(stored: Stored, default: str | None) -> str:
    name, dtype, shape = stored
    if shape is None or 0 in shape:  # TensorFlow has no fixed feature of no values.
        return f"{name!r}: tf.io.FixedLenSequenceFeature([], tf.{dtype}, allow_missing=True),"
    missing = f", default_value={default}" if default else ""
    return f"{name!r}: tf.io.FixedLenFeature({list(shape)}, tf.{dtype}{missing}),"


def _decoding(name: str, feature: Feature) -> Iterator[str]:
    value = code = f"example[{name!r}]"
    shape, dtype = list(feature.shape), feature.dtype
    if feature.is_file:
        code = codec_for(feature).snippet_call(value)
    elif feature.packed:
        code = f"tf.io.decode_raw({value}, tf.{signed(dtype)})"
        code = f"tf.bitcast({code}, tf.{dtype})" if dtype != signed(dtype) else code
    elif dtype != stored_lists(name, feature)[0].dtype:
        code = f"tf.cast({value}, tf.{dtype})"
    if feature.stores_shape:
        code = f"tf.reshape({code}, example.pop({name + '/shape'!r}))"
    elif feature.per_object and not feature.is_file:
        code = f"tf.reshape({code}, {[-1, *shape[1:]]})"
    elif (feature.packed and not feature.is_file) or 0 in shape:
        code = f"tf.reshape({code}, {shape})"
    if feature.packed and feature.optional and not feature.per_object:
        filler = 'float("nan")' if dtype.startswith("float") and not feature.is_file else 0
        blank = f"tf.constant({filler}, tf.{dtype}, {feature.empty_shape})"
        code = f'tf.cond({value} == b"", lambda: {blank}, lambda: {code})'
    if code != value:
        yield f"{value} = {code}"
    if feature.is_file or feature.stores_shape:
        yield f"{value} = tf.ensure_shape({value}, {shape})"
