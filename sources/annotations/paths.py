"""What the names of folders and files say: which are masks, and which belong together."""

import functools
import re

from recordmill.formats.images.signatures import IMAGE_SUFFIXES, suffix
from recordmill.sources.files.labels import normalized
from recordmill.sources.files.names import MASK_WORDS, PHOTO_WORDS
from recordmill.sources.split_names import split_word

_SPLIT = r"(train(ing)?|val(id(ation)?)?|test(ing)?|dev|eval)\d*"
_LABELS = (
    r"(masks?|labels?|ann(ots?|otations?|s)?|gts?|gtfine|ground[-_ ]?truths?|trimaps?|lbls?"
    r"|segmentations?(class(aug)?)?|xmls?|jsons?)"
)
_PHOTOS = r"((jpeg|png)?images?|imgs?|photos|pictures|frames|inputs?|originals?|leftimg8bit)"
LABEL_FOLDER = re.compile(rf"(?i)({_SPLIT}[-_ ]?)?{_LABELS}([-_ ]?({_SPLIT}|dir))?")
PHOTO_FOLDER = re.compile(rf"(?i)({_SPLIT}[-_ ]?)?{_PHOTOS}([-_ ]?({_SPLIT}|dir))?|{_SPLIT}")
_MASK_FOLDER = re.compile(r"([a-z]Seg|_(seg|masks|labels|gt))$")
_NO_PHOTOS = re.compile(
    r"(?i)(^|/)(masks|trimaps|segmentation(class|object)\w*|panoptic_\w+)/(?!(.*/)?images/)"
)
_MASK_AFFIX = re.compile(
    rf"(?i)[-_. ]((color|gtfine)_)?({MASK_WORDS}|(?-i:L))$|^(mask|label|seg|gt)[-_]"
)
_PHOTO_AFFIX = re.compile(rf"(?i)[-_. ]({PHOTO_WORDS})$|^(image|img)[-_]")


@functools.lru_cache(8)
def stem_of(path: str) -> str:
    """Return a file's name without its folders, or any extension of an image."""
    name = normalized(path).replace("\\", "/").rpartition("/")[2]
    return name.rpartition(".")[0] if suffix(name) in IMAGE_SUFFIXES else name


def base_of(path: str) -> str:
    """Return what an image's name shares with that of its annotation or mask."""
    return _PHOTO_AFFIX.sub("", _MASK_AFFIX.sub("", stem_of(path))).casefold()


def is_named_as_mask(key: str) -> bool:
    """Whether an image is in a folder such as `masks`, or has a name such as `1_mask.png`."""
    return has_mask_affix(key) or is_in_mask_folder(key)


def is_in_mask_folder(key: str) -> bool:
    """Whether any folder of a file has a name such as `masks`, `train_labels` or `CameraSeg`."""
    return any(LABEL_FOLDER.fullmatch(it) or _MASK_FOLDER.search(it) for it in key.split("/")[:-1])


def has_mask_affix(key: str) -> bool:
    """Whether a name is such as `1_mask.png` or `mask_1.png`."""
    return bool(_MASK_AFFIX.search(stem_of(key)))


def is_no_photo(key: str) -> bool:
    """Whether an image is where annotated datasets keep only pictures of their labels."""
    return bool(_NO_PHOTOS.search(key))


@functools.lru_cache(1024)
def folders_of(folder: str) -> frozenset[str]:
    """Return what `images/a/train` shares with `a/train_labels`: the folder `a`."""
    names = normalized(folder).replace("\\", "/").split("/")
    own = (n for n in names if not (LABEL_FOLDER.fullmatch(n) or PHOTO_FOLDER.fullmatch(n)))
    return frozenset(filter(None, own))


@functools.lru_cache(1024)
def split_of(path: str) -> str | None:
    """Return the last split that a path names, as `instances_val2017.json` names val."""
    return next(
        filter(None, (split_word(re.sub("annot$", "", n)) for n in path.split("/")[::-1])), None
    )
