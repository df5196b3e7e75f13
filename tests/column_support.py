"""The same columns as each kind of source. A column `n` numbers the examples."""

import numpy as np

import recordmill
from row_support import build_here
from support import draw_photos, npz, write

KINDS = ["table", "named files", "label file", "arrays", "records", "memory"]


def build_columns(kind, folder, columns, count=0, source=(), **settings):
    """Write a source with these columns, and build the next version of its dataset."""
    count, path, out = count or len(next(iter(columns.values()))), folder / "in", folder / "out"
    columns, source = {"n": range(count), **columns}, dict(source)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if kind == "memory":
        return recordmill.build(rows, out, **source, **settings)
    if kind == "arrays":
        write(path, {"d.npz": npz(**{name: np.array(it) for name, it in columns.items()})})
        read = recordmill.Arrays(path / "d.npz", **source)
    elif kind == "records":
        _write_records(write(path, {"d.tfrecord": b""}) / "d.tfrecord", rows)
        read = recordmill.Records(path / "d.tfrecord", **source)
    else:
        if kind != "table":
            draw_photos(path, [f"{n}.jpg" for n in range(count)])
            rows = [{"file": f"{row['n']}.jpg", **row, "label": "a"} for row in rows]
            settings = {"near_duplicates": "off", **settings}
        lines = [rows[0], *(map(str, row.values()) for row in rows)]
        table = write(path, {"t.csv": "".join(",".join(it) + "\n" for it in lines)}) / "t.csv"
        if kind == "label file":
            read = recordmill.Images(path, labels=table, size=8, **{"columns": ["n"], **source})
        elif kind == "named files":
            read = recordmill.Table(table, type={"file": "image"}, size=8, **source)
        else:
            read = recordmill.Table(table, **source)
    return recordmill.open(build_here(read, out, **settings))


def numbers(data):
    """Return the examples of each split."""
    return {name: sorted(int(it["n"]) for it in split) for name, split in data.items()}


def _write_records(path, rows):
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path)) as writer:
        for row in rows:
            example = tf.train.Example()
            for name, value in row.items():
                feature = example.features.feature[name]
                if isinstance(value, str):
                    feature.bytes_list.value.append(value.encode())
                else:
                    feature.int64_list.value.append(value)
            writer.write(example.SerializeToString())
