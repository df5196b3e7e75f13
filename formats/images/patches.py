"""An object's mask as only the part that it covers, so that its cost follows its own size."""

import functools
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordmill.formats.images.orientation import TURNS, UPRIGHT, turn
from recordmill.formats.images.sixteen_bits import png_file

_ADLER = 65_521


class Patch(NamedTuple):
    """Some pixels of a mask of this `shape`, from (`top`, `left`) on. All others are 0."""

    shape: tuple[int, int]
    pixels: NDArray[Any]
    top: int = 0
    left: int = 0

    def turned(self, orientation: int) -> "Patch":
        """Return it as `turn` would leave the whole mask."""
        swap, mirror, flip = TURNS.get(orientation, UPRIGHT)
        pixels, step = turn(self.pixels, orientation), -1 if swap else 1
        (height, width), (top, left) = self.shape[::step], (self.top, self.left)[::step]
        top = height - top - pixels.shape[0] if flip else top
        left = width - left - pixels.shape[1] if mirror else left
        return Patch((height, width), pixels, top, left)

    def within(self, canvas: NDArray[Any], top: int = 0) -> NDArray[Any]:
        """Return a view of where it lies in some rows of the mask, from `top` on."""
        return canvas[self.top - top :, self.left :][: len(self.pixels), : self.pixels.shape[1]]


def png_of_patches(patches: Sequence[Patch], height: int, width: int) -> bytes:
    """Return the union of some patches as a gray PNG."""
    patches = [it for it in patches if it.pixels.size]
    top = min((it.top for it in patches), default=0)
    bottom = max((it.top + len(it.pixels) for it in patches), default=0)
    rows = np.zeros((bottom - top, 1 + width), np.uint8)  # Each starts with its filter, none.
    for patch in patches:
        patch.within(rows[:, 1:], top)[:] |= patch.pixels
    above, below = top * (1 + width), (height - bottom) * (1 + width)
    # A zero leaves the low half of an Adler-32 as it is, and adds that to the high half.
    high, low = divmod(zlib.adler32(rows.data, above % _ADLER << 16 | 1), 2**16)
    checksum = ((high + below * low) % _ADLER << 16 | low).to_bytes(4)
    blocks = [*_zeros(above), _deflated(rows.data), *_zeros(below)]
    return png_file(b"".join([b"\x78\x01", *blocks, b"\x03\x00", checksum]), width, height, 8, 1)


def _zeros(count: int) -> Iterator[bytes]:
    yield _deflated(bytes(count % 2**12))
    yield from (_deflated_zeros(bit) for bit in range(12, count.bit_length()) if count >> bit & 1)


@functools.cache
def _deflated_zeros(bit: int) -> bytes:
    return _deflated(bytes(2**bit)) if bit <= 20 else 2 * _deflated_zeros(bit - 1)


def _deflated(data: Any) -> bytes:
    """Return blocks that any others may follow in a stream."""
    stream = zlib.compressobj(wbits=-15, strategy=zlib.Z_RLE)
    return stream.compress(data) + stream.flush(zlib.Z_SYNC_FLUSH)
