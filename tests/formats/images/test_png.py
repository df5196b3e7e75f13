import io
import random
import zlib

import numpy as np
import pytest
from PIL import Image

from recordmill import Images
from recordmill.errors import BadInputError
from recordmill.formats.images import png
from recordmill.formats.images.stored import prepare_image
from support import png_file, tf_decode

COLORS = {1: 0, 3: 2, 4: 6}


def chunk(kind, body):
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)


def with_every_filter(channels, filters=range(5), extra=b"", edit=bytes):
    noise = random.Random(channels)
    rows = b"".join(bytes([kind]) + noise.randbytes(7 * channels) for kind in filters)
    header, stream = png_file(7, 5, 8, COLORS[channels], [b""])[:33], edit(zlib.compress(rows))
    data = chunk(b"IDAT", stream[:9]) + chunk(b"IDAT", stream[9:])
    return header + extra + data + chunk(b"IEND", b"")


@pytest.mark.parametrize("extra", [b"", chunk(b"gAMA", (45455).to_bytes(4))])
@pytest.mark.parametrize("channels", COLORS)
def test_a_plain_png_has_the_pixels_of_pillow_and_tensorflow(channels, extra):
    data = with_every_filter(channels, extra=extra)
    pixels = png.decode_plain_png(data, channels, 35)
    assert pixels.tobytes() == Image.open(io.BytesIO(data)).tobytes()
    np.testing.assert_array_equal(pixels, tf_decode(data))
    assert png.decode_plain_png(data, channels, 34) is None


@pytest.mark.parametrize(
    "data",
    [
        with_every_filter(3, filters=[0, 1, 2, 3]),
        with_every_filter(3, filters=[0] * 6),
        with_every_filter(3, filters=[0, 0, 9, 0, 0]),
        with_every_filter(3, edit=lambda stream: stream[:-4]),
        with_every_filter(3, edit=lambda stream: stream[:-4] + bytes(4)),
        with_every_filter(3, extra=chunk(b"tRNS", bytes(6))),
        with_every_filter(3, extra=chunk(b"gAMA", b"")),
        with_every_filter(3, extra=chunk(b"pHYs", b"1")),
        with_every_filter(3, extra=chunk(b"gAMA", bytes(4))[:-1] + b"?"),
        with_every_filter(3)[:-12],
        with_every_filter(3)[:20],
        with_every_filter(4),
    ],
    ids=range(12),
)
def test_any_other_png_gives_what_it_would_without_the_shortcut(data, monkeypatch):
    def outcome():
        try:
            return prepare_image(data, Images("source").preprocessing)._replace(decoded=None)
        except BadInputError as error:
            return str(error)

    found = outcome()
    monkeypatch.setattr(png, "decode_plain_png", lambda *_: None)
    assert found == outcome()
