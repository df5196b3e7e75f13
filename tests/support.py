"""Drawing inputs, and reading results with TensorFlow alone."""

import errno
import hashlib
import io
import itertools
import json
import math
import struct
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from recordmill.formats.scratch import INLINE
from recordmill.reporting.findings import Finding, Findings
from recordmill.schemas.images import Images
from recordmill.schemas.recipe import DEFAULT_RATIOS, Recipe
from recordmill.schemas.source_file import SourceFile
from recordmill.storage.local import LocalStorage
from recordmill.store.builds import BuildContext
from recordmill.store.staging import Staging


def picture(width=64, height=48, seed=0, mode="RGB"):
    """A smooth image with no symmetry, which is different for each seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (5, 6, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC).convert(mode)


def encoded(image, format_, **options):
    buffer = io.BytesIO()
    image.save(buffer, format_, **options)
    return buffer.getvalue()


def forbid(monkeypatch, name, times=math.inf):
    """Fail the first reads of a source's file. Real permissions would not stop root."""
    read, tries = LocalStorage.read, itertools.count()

    def guarded(self, path, *where):
        if path.endswith(f"/in/{name}") and next(tries) < times:
            raise PermissionError(errno.EACCES, "Permission denied")
        return read(self, path, *where)

    monkeypatch.setattr(LocalStorage, "read", guarded)


def write(folder, files):
    for name, data in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
    return Path(folder)


def draw_photos(folder, names):
    """Write a distinct JPEG under each name."""
    photos = {name: picture(seed=zlib.crc32(name.encode())) for name in names}
    return write(folder, {name: encoded(photo, "JPEG") for name, photo in photos.items()})


def png_file(width, height, depth, color_type, rows, extra=()):
    """A PNG from raw rows of samples, for the kinds that Pillow cannot write."""
    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = [(b"IHDR", header), *extra, (b"IDAT", pixels), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks
    )


def psnr(found, expected):
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    assert found.shape == expected.shape
    error = np.mean((found - expected) ** 2)
    return 10 * np.log10(255**2 / error) if error else np.inf


def tf_decode(data, channels=0):
    import tensorflow as tf

    if data.startswith(b"\xff\xd8"):
        return tf.io.decode_jpeg(data, channels, dct_method="INTEGER_ACCURATE").numpy()
    return tf.io.decode_image(data, channels, expand_animations=False).numpy()


def tf_parse(record):
    import tensorflow as tf

    features = tf.train.Example.FromString(record).features.feature
    return {name: list(getattr(f, f.WhichOneof("kind")).value) for name, f in features.items()}


def tf_read(version, split):
    """Every record of a split as a dict of lists, read as one would without Recordmill."""
    import tensorflow as tf

    files = sorted(map(str, Path(version).glob(f"{split}-*")))
    records = tf.data.TFRecordDataset(files, "GZIP" if files[0].endswith(".gz") else "")
    return [tf_parse(record) for record in records.as_numpy_iterator()]


def keys_of(version, split):
    return [record["key"][0].decode() for record in tf_read(version, split)]


def shard_bytes(version):
    return {path.name: path.read_bytes() for path in Path(version).glob("*.tfrecord*")}


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def edit_schema(version, change):
    """Change a version's schema as a writer would have, with a digest to match."""
    edit_json(version / "schema.json", change)
    digest = "sha256:" + hashlib.sha256((version / "schema.json").read_bytes()).hexdigest()
    edit_json(version / "manifest.json", lambda manifest: manifest.update(schema_digest=digest))


def an_input(key, **fields):
    defaults = {"path": f"/source/{key}", "name": key, "size": 1, "revision": 0}
    return SourceFile(key=key, **{**defaults, **fields})


def context_of(source=None, **settings):
    """Return the context of a first build that writes nothing."""
    # A split without a ratio may turn out to be predefined, so its default must not be checked.
    unset = {split: "." for split in DEFAULT_RATIOS if settings.get(f"{split}_ratio") is None}
    recipe = Recipe(source or Images("."), ".", splits=unset, **settings)
    return BuildContext(recipe, Staging("", "", 0, None), INLINE)


def sift(results):
    """Separate what a step yields into its values and its notes."""
    values, findings = [], Findings()
    for result in results:
        findings.add(result) if isinstance(result, Finding) else values.append(result)
    return values, findings


def gather(items, bucket):
    buckets = defaultdict(list)
    for item in items:
        buckets[bucket(item)].append(item)
    return list(buckets.values())


def rows(start, stop):
    """The text of a table with these ids."""
    return "id,size,kind\n" + "".join(f"{n},{n / 4},{'ab'[n % 2]}\n" for n in range(start, stop))


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def npz(**arrays):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def assert_alike(found, expected):
    """Compare nests of arrays in structure, dtype, shape and values. Text may come as bytes."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        found, expected = [found[name] for name in expected], list(expected.values())
    if isinstance(expected, list | tuple):
        assert type(found) is type(expected)
        for one, other in zip(found, expected, strict=True):
            assert_alike(one, other)
    elif np.asarray(expected).dtype.kind in "OUS":
        as_bytes = np.frompyfunc(lambda s: s.encode() if isinstance(s, str) else s, 1, 1)
        assert_same(*(as_bytes(np.array(each, object)) for each in (found, expected)))
    else:
        found, expected = np.asarray(found), np.asarray(expected)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(found, expected, 1e-5, 1e-5)


def tone(seconds=0.1, rate=8000, channels=1, pitch=440):
    """A sine in each channel, each an octave above the one before."""
    times = np.arange(round(seconds * rate))[:, None] / rate
    return (0.5 * np.sin(2 * np.pi * pitch * times * 2 ** np.arange(channels))).astype(np.float32)


def recording(samples, rate=8000, format_="WAV", subtype=None, **options):
    import soundfile

    soundfile.write(buffer := io.BytesIO(), samples, rate, subtype, format=format_, **options)
    return buffer.getvalue()
