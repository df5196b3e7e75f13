"""What links examples besides their whole content: a person, a long text, or a shared name.

Each link is a column of hashes. Examples with the same hash belong together, and 0 links nothing.
"""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.draws import Hashes
from recordmill.formats.hashing import hash_rows, hash_texts
from recordmill.sources.tables.reading import as_text, is_among
from recordmill.sources.tables.words import MISSING
from recordmill.store.links import PERSON, TEXT, VARIANTS

ID = "id:"
"""Starts the name of a column of other ids. It links nothing, but may make a build ask."""
PATIENT = "DICOM PatientID"
"""Ends the names of columns whose ids are the same people, as a row may have several."""
LONG_TEXT = 50
"""In bytes. Shorter texts, such as names and titles, are often equal by chance."""

_STUDIED = "patient|subject|subj|speaker|spk|participant|volunteer"
_PEOPLE = f"{_STUDIED}|person|user|client|customer|author|writer|signer|reviewer|student"
_PERSON = re.compile(rf"(?i)({_PEOPLE})|(.*[\W_])?({_PEOPLE})[\W_]?(id|name|no|nr|nbr|num|number)")
_ID = re.compile(
    r"(^|[\W_])(?i:id)$|[a-z](Id|ID)$"
    r"|(?i:artist|study|session|lesion|video|scene|slide|device|group)(?i:[\W_]?(name|no|id))?$"
)
_CODE = r"[A-Za-z]{1,8}[-_]?\d{2,}"
NOBODY = {"", "unknown", "anonymous", "[deleted]", *map(str.lower, MISSING)}
_NUMBERED = r"[-_ =]?(?:id[-_ =]?)?[a-z]{0,3}\d+"
_PERSON_IN_PATH = (
    rf"(?i)(?:^|[^a-z])(?P<name>(?:{_STUDIED}|sub){_NUMBERED})",
    rf"(?i)(?:^|/)(?P<name>(?:{_PEOPLE}){_NUMBERED})[^/]*/",
    rf"(?i)(?:^|/)(?P<name>(?:{_STUDIED})[-_ =][^/]+|(?:{_STUDIED})s/[^/]+)/",
    r"(?P<name>[0-9a-f]{8})_nohash_",  # As in Speech Commands.
)


def may_group(name: str, first: object) -> bool:
    """Whether a column's name, or its first cell, suggests people or other ids."""
    is_code = isinstance(first, str) and re.fullmatch(_CODE, first)
    return bool(_PERSON.fullmatch(name) or _ID.search(name) or is_code)


def id_columns(cells: Mapping[str, pa.Array], label: str | None) -> dict[str, pa.Array]:
    """Return those of a table's columns that `may_group`."""
    plain = {n: it for n, it in cells.items() if n != label and not pa.types.is_nested(it.type)}
    return {
        n: it
        for n, it in plain.items()
        if len(it) and may_group(n, it[0].as_py() if it.type == pa.string() else None)
    }


def is_bare(name: str) -> bool:
    """Whether a column is called just `patient` or the like, which may also mean yes or no."""
    return bool(re.fullmatch(f"(?i){_PEOPLE}", name))


def find_links(
    ids: Mapping[str, pa.Array], inputs: Mapping[str, pa.Array], paths: pa.Array
) -> dict[str, Hashes]:
    """Return the links that some examples have.

    `ids` are the columns that `may_group`, stored or not, and `inputs` those that a model gets.
    """
    found = [*_of_ids(ids), *_of_texts(inputs), *path_links(paths)]
    return {name: hashes for name, hashes in found if hashes.any()}


def path_links(paths: pa.Array) -> Iterator[tuple[str, Hashes]]:
    """Yield the links in paths, such as `ill/patient_03/1.jpg`."""

    def part(pattern: str) -> pa.Array:
        texts = distinct.dictionary  # Matching is quicker than extracting.
        matching = pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)
        return pc.struct_field(pc.extract_regex(matching, pattern), "name")

    def hashed(parts: pa.Array) -> Hashes:
        return np.asarray(hash_texts(parts)[distinct.indices])

    distinct = paths.dictionary_encode("encode")
    yield PERSON, hashed(pc.utf8_lower(pc.coalesce(*map(part, _PERSON_IN_PATH))))
    yield VARIANTS, hashed(part(r"^(?P<name>.+)\.rf\.\w+"))  # As Roboflow names its variants.
    yield ID, hashed(part(rf"^(?P<name>(?:.*/)?{_CODE})/[^/]*$"))


def _of_ids(ids: Mapping[str, pa.Array]) -> Iterator[tuple[str, Hashes]]:
    for name, column in ids.items():
        texts = pc.utf8_lower(pc.utf8_trim_whitespace(as_text(column)))
        is_void = is_among(texts, NOBODY)
        if name.lower() == "subject":  # It may be a topic, or the title of an email.
            is_void = pc.invert(pc.match_substring_regex(texts, r"^\S*[-_ ]?\d+$"))
        if pc.any(pc.ends_with(texts, ".0")).as_py():  # pandas writes 7 as 7.0 beside a gap.
            texts = pc.replace_substring_regex(texts, r"\.0$", "")
        texts = pc.if_else(is_void, None, pc.ascii_ltrim(texts, "0"))  # Excel saves 007 as 7.
        kind = PERSON if _PERSON.fullmatch(name) else ID
        salt = PATIENT if name.endswith(PATIENT) else name
        yield kind + name, hash_rows([(salt.lower(), texts)], len(texts), 1)[0]


def _of_texts(inputs: Mapping[str, pa.Array]) -> Iterator[tuple[str, Hashes]]:
    for name, column in inputs.items():
        if pa.types.is_string(column.type):
            is_long = pc.greater_equal(pc.binary_length(column), LONG_TEXT)
            if is_long.true_count:
                yield TEXT + name, hash_texts(pc.if_else(is_long, column, None))
