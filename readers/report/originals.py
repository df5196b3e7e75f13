"""Finding the file that an example was made of."""

import posixpath
import re

import numpy as np

from recordmill.errors import BadInputError
from recordmill.features.kinds import codec_for
from recordmill.formats.checksums import digest
from recordmill.formats.images.pixels import Pixels
from recordmill.formats.images.stored import prepare_image
from recordmill.schemas.features import Image, Preprocessing
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file, storage_for
from recordmill.store.index import shard_index
from recordmill.store.parts import joint_digest
from recordmill.store.recorded import recorded_settings
from recordmill.store.split_reader import SplitReader


def source_pixels(reader: SplitReader, position: int) -> Pixels | None:
    """Return the upright pixels of an example's file, if it still has the bytes that were read.

    So whatever a dataset says, no other file is ever shown.
    """
    one, version = reader.select(np.array([position]), "an example"), reader.version
    if not (
        version.lists_files
        and (index := shard_index(version, one.shards[0].info, ("key", "size", "digest")))
    ):
        return None
    (row,), settings = index.take(one.numbers).to_pylist(), recorded_settings(version)
    given = settings["path"], settings.get("files_in"), *settings.get("splits", {}).values()
    folders = (re.sub(r"/[^/]*[*?].*", "", it) for it in given if it)
    # The key of a file in a predefined split starts with that split's name.
    names = row["key"], row["key"].partition("/")[2]
    for path in (
        f"{it}/{name}" for top in folders for it in (top, posixpath.dirname(top)) for name in names
    ):
        try:
            entry = storage_for(path).stat(path)
            if entry and (entry.kind, entry.size) == ("file", row["size"]):
                found = digest(data := read_file(path))
                if row["digest"] in (found, joint_digest([found])):
                    pixels = prepare_image(data, Preprocessing(encoding="raw")).decoded
                    return codec_for(Image(shape=(None, None, 3), encoding="raw")).picture(pixels)
        except (*UNREADABLE, BadInputError):
            continue
    return None
