"""tf.data pipelines as people write them: tuned by TensorFlow's guide, or plain."""

import tensorflow as tf

AUTOTUNE = tf.data.AUTOTUNE


def _records(files, shuffle_buffer):
    shards = tf.data.Dataset.from_tensor_slices(files)
    shards = shards.shuffle(len(files)) if shuffle_buffer else shards
    records = shards.interleave(
        lambda path: tf.data.TFRecordDataset(path, "GZIP"), num_parallel_calls=AUTOTUNE
    )
    return records.shuffle(shuffle_buffer) if shuffle_buffer else records


def tuned_photos(files, side, batch_size, exact=False):
    spec = {
        "image": tf.io.FixedLenFeature([], "string"),
        "label": tf.io.FixedLenFeature([], "int64"),
    }

    def decode(record):
        example = tf.io.parse_single_example(record, spec)
        image = tf.io.decode_jpeg(example["image"], 3, dct_method="INTEGER_ACCURATE" * exact)
        return tf.ensure_shape(image, [side, side, 3]), example["label"]

    return _records(files, 10_000).map(decode, AUTOTUNE).batch(batch_size).prefetch(AUTOTUNE)


def textbook_photos(folder, side, batch_size):
    paths = sorted(folder.glob("*/*.jpg"))
    labels = [int(path.parent.name == "b") for path in paths]

    def decode(path, label):
        return tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 3), [side, side]), label

    photos = tf.data.Dataset.from_tensor_slices(([*map(str, paths)], labels)).shuffle(len(paths))
    return photos.map(decode, AUTOTUNE).batch(batch_size).prefetch(AUTOTUNE)


def row_spec(schema):
    fillers = {"string": "", "int64": 0, "float32": float("nan")}
    return {
        name: tf.io.FixedLenFeature([], each.dtype, fillers[each.dtype] if each.optional else None)
        for name, each in schema.features.items()
    }


def tuned_rows(files, spec, batch_size, shuffle):
    if shuffle:
        batches = _records(files, 100_000).batch(batch_size)
    else:  # Interleaving whole batches is twice as quick as interleaving rows.
        batches = tf.data.Dataset.from_tensor_slices(files).interleave(
            lambda path: tf.data.TFRecordDataset(path, "GZIP").batch(batch_size),
            num_parallel_calls=AUTOTUNE,
        )
    return batches.map(lambda batch: tf.io.parse_example(batch, spec), AUTOTUNE).prefetch(AUTOTUNE)
