"""The codes in a manifest, by which later builds know what its sentences tell people."""

import re

from recordmill.schemas.manifest import Manifest

RESPLIT = "resplit"
SPLIT_BY_NAME = "split_by_name"
TYPES_REJECT_ROWS = "types_reject_rows"
UNLISTED_FILES = "unlisted_files"
UNREADABLE_FILES = "unreadable_files"
LISTS_FILES = "lists_files"

_SENTENCES_BEFORE_CODES = {
    RESPLIT: "--resplit: metrics",
    SPLIT_BY_NAME: "(--no-split-by-name pools them)",
    TYPES_REJECT_ROWS: "Columns whose earlier type rejects some rows",
}


def encoding_code(encoding: str) -> str:
    """Return the code of a version that read some file in an encoding."""
    return f"encoding:{encoding}"


def codes_of(manifest: Manifest) -> set[str]:
    """Return a version's codes. Those of a release that recorded none come from its sentences."""
    if manifest.codes is not None:
        return set(manifest.codes)
    text = " ".join([*manifest.guesses, *manifest.warnings])
    encodings = re.findall(r" (?:in|as) (\w+)", " ".join(manifest.guesses))
    codes = {code for code, words in _SENTENCES_BEFORE_CODES.items() if words in text}
    return codes | set(map(encoding_code, encodings))
