"""Small datasets that between them have every way of storing a feature."""

import typing

import numpy as np

import recordmill
from recordmill.schemas.features import Dtype
from support import draw_photos, encoded, noise, picture, recording, tone, write

HOSTILE = "</td><script>alert(1)</script>\"'\x1b[31m\u202e"
DTYPES = typing.get_args(Dtype)
TABLE = 'id,"a ""b""\\",age,born,kind,tall\n' + "".join(
    f"{n},{f'w{n % 4}' if n % 5 else ''},{n / 4 if n % 7 else ''},2020-01-{1 + n % 28:02d},"
    f"{['été', 'b c', 'd'][n % 3]},{['true', 'false', ''][n % 3]}\n"
    for n in range(60)
)


def tensors(count=20):
    """Each dtype as a number, a fixed tensor and two that vary, and some that have gaps."""
    for n in range(count):
        shapes = {"one": (), "fixed": (2, 3), "list": (n % 3,), "ragged": (1 + n % 2, 1 + n % 3)}
        example = {
            f"{dtype}_{name}": noise(*shape, seed=n).astype(dtype)
            for dtype in DTYPES
            for name, shape in shapes.items()
        }
        example |= {"id": n, "y": "ab"[n % 2], "blob": b"\xff%d" % n, "words": ["x", "é"][: n % 3]}
        example["nothing"] = np.ones((2, 0), np.float32)
        gappy = [name for name in example if name.startswith(("int64_", "float64_", "int8_one"))]
        yield example | {f"maybe_{name}": example[name] for name in gappy if n % 4}


def build_kinds(folder, **settings):
    """Return datasets by name."""
    photos = draw_photos(
        folder / "photos", [f"{c}/{n}.jpg" for c in ("a b", "é") for n in range(9)]
    )
    write(photos, {"é/odd.png": encoded(picture(20, 30), "PNG")})
    unlabelled = draw_photos(folder / "unlabelled", ["1.jpg", "2.jpg"])
    tags = "".join(f"a b/{n}.jpg,{['x', 'x y', 'y z'][n % 3]}\n" for n in range(9))
    write(folder, {"t.csv": TABLE, "tags.csv": f"file,tags\n{tags}"})
    clips = {f"{n}.wav": recording(tone(0.01 * (1 + n % 3), pitch=200 + n)) for n in range(9)}
    rows = "".join(
        f"{n}.wav,photos/é/{n}.jpg,{f'{n}.wav' * (n % 2)},{n},{'ab'[n % 2]}\n" for n in range(9)
    )
    write(folder, {"files.csv": f"clip,photo,echo,age,y\n{rows}", **clips})
    types = {"clip": "audio", "echo": "audio", "photo": "image"}
    files = recordmill.Table(folder / "files.csv", label="y", type=types, size=8, depth=16)
    tagged = {"labels": folder / "tags.csv", "label_separator": " ", "encoding": "raw"}
    sources = {
        "photos": (recordmill.Images(photos, width=24, height=16), {"shards": 2}),
        "tagged": (recordmill.Images(photos, **tagged), {"max_rejects": 99}),
        "garden": (
            recordmill.Images(photos),
            {"feature_names": "model-garden", "splits": {"test": unlabelled}},
        ),
        "table": (recordmill.Table(folder / "t.csv", label="kind", key="id"), {"test_ratio": 0.1}),
        "files": (files, {}),
        "tensors": (tensors(), {"label": "y", "key": "id"}),
    }
    return {
        name: recordmill.build(source, folder / "out" / name, **own, **settings)
        for name, (source, own) in sources.items()
    }


def assert_equal_values(found, expected, pixels_within=0):
    """Compare what another reader gives with a value of `open`."""
    found, expected = np.asarray(found), np.asarray(expected)
    if expected.dtype.kind in "OUS":
        texts = [v.encode() if isinstance(v, str) else v for v in expected.ravel().tolist()]
        assert (found.shape, found.ravel().tolist()) == (expected.shape, texts)
    elif pixels_within:
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert np.abs(found.astype(int) - expected).max() <= pixels_within
    else:
        np.testing.assert_array_equal(found, expected, strict=True)
