import io
import zlib

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from recordmill.formats.images.orientation import turn
from recordmill.formats.images.outlines import Rle, decode_rle, encode_rle, fill_polygons
from recordmill.formats.images.patches import Patch, png_of_patches


def whole(patch):
    mask = np.zeros(patch.shape, np.uint8)
    patch.within(mask)[:] = patch.pixels
    return mask


def random_patch(seed, shape=(40, 30)):
    random = np.random.default_rng(seed)
    top, left = random.integers(shape).tolist()
    size = random.integers(np.subtract(shape, (top, left)) + 1).clip(max=50)
    return Patch(shape, random.integers(2, size=size, dtype=np.uint8), top, left)


@pytest.mark.parametrize("shape", [(1, 1), (40, 30), (3000, 2500)])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_the_png_has_the_union_of_the_patches(shape, count):
    patches = [random_patch(seed, shape) for seed in range(count)]
    file = png_of_patches(patches, *shape)
    expected = np.max([np.zeros(shape, np.uint8), *map(whole, patches)], axis=0)
    np.testing.assert_array_equal(np.asarray(Image.open(io.BytesIO(file))), expected, strict=True)
    # Unlike Pillow, zlib reads on to the stream's checksum.
    assert len(zlib.decompress(file[41:-16])) == shape[0] * (shape[1] + 1)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_patch_turns_as_its_mask_does(orientation):
    patch = random_patch(1)
    assert patch.pixels.any()
    np.testing.assert_array_equal(whole(patch.turned(orientation)), turn(whole(patch), orientation))


@pytest.mark.parametrize("seed", range(20))
def test_runs_and_polygons_have_the_pixels_of_pycocotools(seed):
    mask = whole(random_patch(seed))
    mask[-1, 0], mask[0, 1] = seed % 2, seed % 2  # One run over the end of a column.
    np.testing.assert_array_equal(whole(decode_rle(encode_rle(mask), 10**6)), mask)
    corners = np.random.default_rng(seed).uniform(-10, 50, (4, 2))
    (theirs,) = coco.frPyObjects([corners.ravel().tolist()], 40, 30)
    assert encode_rle(whole(fill_polygons([corners], 40, 30))).counts == theirs["counts"].decode()


@pytest.mark.parametrize("counts", [[12], [12, 0], [8, 0, 4], [0, 0, 1, 2, 0, 0, 9], [3, 2, 7, 0]])
def test_a_run_may_have_no_pixels(counts):
    expected = np.repeat(np.arange(len(counts)) % 2, counts).reshape(3, 4).T
    np.testing.assert_array_equal(whole(decode_rle(Rle((4, 3), counts), 100)), expected)
