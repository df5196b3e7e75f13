"""Guessing the encoding of text, and showing the user what the guess gives."""

import codecs
import re
from collections.abc import Iterator, Sequence

from recordmill.errors import BadInputError
from recordmill.reporting.findings import Code, Finding, Guess
from recordmill.store.codes import codes_of, encoding_code
from recordmill.store.versions import open_version
from recordmill.text import quoted, some

SAMPLE_BYTES = 2**16
GUESSED = "Files that are not in Unicode (--text-encoding names another encoding)"

# With every encoding that chardet knows, short Western text is often taken for a rare one.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_EAST_ASIAN = ("gb18030", "big5", "cp932", "cp949")
_COMMON = (*(f"cp{page}" for page in range(1250, 1257)), "euc_jp", *_EAST_ASIAN)
OF_ZIP_NAMES = ("cp437", "cp850", "cp866", *_EAST_ASIAN)


def is_plain(data: bytes) -> bool:
    """Whether bytes are ASCII text, which needs no guess. UTF-16 has zeros among them."""
    return data.isascii() and 0 not in data


def guess_encoding(data: bytes, candidates: Sequence[str]) -> str:
    """Return the likeliest of Unicode and `candidates`, which are the common ones if empty."""
    if is_plain(data):
        return "utf-8"

    import chardet

    # chardet reads only the start of what it is given, and the first accent may come late.
    start = max(next(re.finditer(rb"[^\x01-\x7f]", data)).start() - 100, 0)
    found = chardet.detect(
        data[start : start + SAMPLE_BYTES + 1],
        max_bytes=SAMPLE_BYTES,
        include_encodings=[*_UNICODE, *(candidates or _COMMON)],
        no_match_encoding="utf-8",
        compat_names=False,
    )
    return codecs.lookup(found["encoding"] or "utf-8").name.removesuffix("-sig")


def decode_text(data: bytes) -> tuple[str, str]:
    """Return a whole file's text, and its encoding. Raises BadInputError."""
    encoding = guess_encoding(data, ())
    try:
        return data.decode(encoding).removeprefix("\ufeff"), encoding
    except UnicodeError:
        raise BadInputError("it is not text; save it as UTF-8") from None


def held_encodings(previous: str | None) -> list[str]:
    """Return the encodings other than Unicode that a version's files were read in.

    A later build guesses only among these, since another guess for the same bytes would rename
    classes and move rows between splits.
    """
    # A recipe records no encoding where files differ in it, but the codes name each one.
    codes = codes_of(open_version(previous).manifest) if previous else set()
    return [name for name in _COMMON if encoding_code(name) in codes]


def stated(encoding: str) -> Iterator[Finding]:
    """Tell the user, and later builds, that a file was read in an encoding."""
    if encoding != "utf-8":
        yield Guess({}, f"Read text in {encoding}.")
        yield Code(encoding_code(encoding))


def sample_of(text: str, encoding: str) -> str:
    """Return an encoding's name, and the first few words in `text` that depend on it."""
    start = next(re.finditer(r"[^\0-\x7f]|$", text)).start()
    near = text[max(start - 12, 0) : start + 2**12]
    words = re.findall(r"\w{0,12}[^\0-\x7f][^\n\r,;\t\"]{0,12}", near)
    return f"{encoding}, giving {some(map(quoted, list(dict.fromkeys(words))[:3]))}"
