"""Guessing the encoding of text."""

import codecs
import contextlib
import re
from collections.abc import Sequence

from recordmill.errors import BadInputError

SAMPLE_BYTES = 2**16
# With every encoding that chardet knows, short Western text is often taken for a rare one.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_EAST_ASIAN = ("gb18030", "big5", "cp932", "cp949")
COMMON = (*(f"cp{page}" for page in range(1250, 1257)), "euc_jp", *_EAST_ASIAN)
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
        include_encodings=[*_UNICODE, *(candidates or COMMON)],
        no_match_encoding="utf-8",
        compat_names=False,
    )
    return codecs.lookup(found["encoding"] or "utf-8").name.removesuffix("-sig")


def decode_text(data: bytes, otherwise: str | None = None) -> tuple[str, str]:
    """Return a whole file's text and its encoding: UTF-8, `otherwise`, or a guess."""
    with contextlib.suppress(UnicodeError):
        if 0 not in data:
            return data.decode("utf-8-sig"), "utf-8"
    is_marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = otherwise if otherwise and not is_marked else guess_encoding(data, ())
    try:
        return data.decode(encoding).removeprefix("\ufeff"), encoding
    except UnicodeError:
        raise BadInputError("it is not text; save it as UTF-8") from None
