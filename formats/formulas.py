"""Text in a CSV file that a spreadsheet would run as a formula, and the apostrophe that stops it.

A sign alone runs nothing, so the class `+` and the key `-0DLPzsiXXE` are written as they are.
"""

import re

# The report's script uses these two as well, so they must mean the same in JavaScript.
CODE = re.compile(r"[(|!#]|=[^\w=]*\w|\w *[+*^&] *\w", re.ASCII)
"""A call, a link to another program or file, a reference, or a calculation."""
BEFORE_SIGN = re.compile(r"""(^|[;\t\r\n])(?=['" ]*[-+=@])""")
"""Where a formula could start. In many countries, spreadsheets split a line at semicolons."""

_APOSTROPHE = re.compile(r"""(^|[;\t\r\n])'(?=['" ]*[-+=@#])""")


def guarded(cell: str) -> str:
    """Return a cell in which no spreadsheet finds anything to run."""
    return BEFORE_SIGN.sub(r"\1'", cell) if CODE.search(cell) else cell


def unguarded(cell: str) -> str:
    """Return a cell as a spreadsheet reads it: without the apostrophe before a sign."""
    return _APOSTROPHE.sub(r"\1", cell)
