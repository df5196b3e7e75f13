"""Showing the user what a guessed encoding gives, and keeping it for later builds."""

import re
from collections.abc import Iterator

from recordmill.formats.encodings import COMMON
from recordmill.reporting.findings import Code, Finding, Guess
from recordmill.store.codes import codes_of, encoding_code
from recordmill.store.versions import open_version
from recordmill.text import quoted, some

GUESSED = "Files that are not in Unicode (--text-encoding names another encoding)"


def held_encodings(previous: str | None) -> list[str]:
    """Return the encodings other than Unicode that a version's files were read in.

    A later build guesses only among these, since another guess for the same bytes would rename
    classes and move rows between splits.
    """
    # A recipe records no encoding where files differ in it, but the codes name each one.
    codes = codes_of(open_version(previous).manifest) if previous else set()
    return [name for name in COMMON if encoding_code(name) in codes]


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
