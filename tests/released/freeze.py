"""Keeps a tiny dataset of each kind, with its sources and examples, for a new format version.

Argument: a new folder to build in. Recipes record its path, so give a plain one such as /data.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

import recordmill
from recordmill.schemas.documents import FORMAT_VERSION

sys.path.append(str(Path(__file__).parents[1]))
from support import encoded, noise, npz, picture, write

TABLE = "id;name;weight;born;tame;kind\n" + "".join(
    f"{n};{['Zoë', 'Rex', ''][n % 3]};{f'{n},5' if n % 4 else ''};{13 + n}.01.2020;"
    f"{['true', 'false'][n % 2]};{['cat', 'dog'][n // 5]}\n"
    for n in range(10)
)


def write_sources(folder):
    photos = {f"cat/{n}.jpg": encoded(picture(8, 6, n), "JPEG") for n in range(2)}
    photos |= {f"dog/{n}.png": encoded(picture(6, 8, 2 + n), "PNG") for n in range(3)}
    write(folder / "images", photos | {"dog/copy.png": photos["dog/0.png"], "cat/bad.jpg": b""})
    write(folder / "table", {"pets.csv": TABLE})
    arrays = {"x": noise(6, 2, 3).astype(np.int16), "z": np.arange(6) / 4, "y": np.arange(6) % 2}
    write(folder / "arrays", {"d.npz": npz(**arrays)})
    (folder / "records").mkdir()
    with tf.io.TFRecordWriter(f"{folder}/records/old.tfrecord") as writer:
        for n in range(6):
            example = tf.train.Example()
            example.features.feature["grid"].bytes_list.value.append(noise(2, 2, seed=n).tobytes())
            example.features.feature["y"].int64_list.value.append(3 + n % 2)
            writer.write(example.SerializeToString())


def in_memory():
    for n in range(6):
        example = {"id": n, "y": n / 2, "blob": b"\xff%d" % n, "words": ["a", "é"][: n % 3]}
        example |= {"ragged": noise(1 + n % 2, 2, seed=n).astype(np.float16)}
        yield example | ({"maybe": [n, n]} if n % 3 else {})


def build_all(sources, datasets):
    def build(name, source, **settings):
        return name, recordmill.build(source, datasets / name, val_ratio=0.3, **settings)

    photos = recordmill.Images(sources / "images", width=4, height=2)
    build("images", photos)
    write(sources / "images", {"ant/0.png": encoded(picture(5, 5, 9), "PNG")})
    yield build("images", photos)
    table = recordmill.Table(sources / "table", label="kind", key="id")
    yield build("table", table, compression="none")
    yield build("arrays", recordmill.Arrays(sources / "arrays", label="y"))
    grid = {"grid": "uint8:2x2"}
    yield build("records", recordmill.Records(sources / "records", label="y", feature=grid))
    yield build("memory", in_memory(), label="y", key="id")


def plain(value):
    """Return a value as JSON can hold it, with its dtype."""
    array = np.asarray(value)
    if array.dtype.kind in "OUS":
        texts = np.asarray(value, object).ravel().tolist()
        return ["string", [(v if isinstance(v, bytes) else v.encode()).hex() for v in texts]]
    return [array.dtype.name, np.where(array == array, array.astype(object), None).tolist()]


def main():
    (work := Path(sys.argv[1])).mkdir()
    write_sources(work / "sources")
    kept = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
    kept.mkdir()
    for name, data in build_all(work / "sources", work / "datasets"):
        shutil.copytree(data.path, kept / "datasets" / name / Path(data.path).name)
        splits = {s: [{n: plain(v) for n, v in each.items()} for each in data[s]] for s in data}
        text = json.dumps({"classes": data.classes, "splits": splits}, allow_nan=False)
        (kept / f"{name}.json").write_text(f"{text}\n")
    shutil.copytree(work / "sources", kept / "sources")
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
