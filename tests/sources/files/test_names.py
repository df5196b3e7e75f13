import itertools

import pytest

from recordmill.formats.images.signatures import IMAGE_SUFFIXES
from recordmill.sources.files.names import bucket_for


@pytest.mark.parametrize("stem", ["1", "a.x", "Café 7", "img_2", "a_img.x", "b_mask", "cat.0"])
def test_a_file_shares_its_bucket_with_every_name_for_it(stem):
    starts = "", "mask_", "gt-", "image_", "a/b/", "C:\\a\\"
    affixes = "", "_mask", ".segmentation", "_gtFine_labelIds", "_leftImg8bit", "_L", " color_mask"
    endings = "", ".wav", ".JPG.txt", *(f".{it}" for it in IMAGE_SUFFIXES)
    names = map("".join, itertools.product(starts, [stem, stem.upper()], affixes, endings))
    assert set(map(bucket_for, names)) == {bucket_for(stem)}


@pytest.mark.parametrize("form", ["{}.jpg", "cat.{}.jpg", "IMG_{:04}.JPG", "a_jpg.rf.f{:031x}.jpg"])
def test_usual_names_fill_every_bucket(form):
    assert len({bucket_for(form.format(n)) for n in range(2000)}) == 64
