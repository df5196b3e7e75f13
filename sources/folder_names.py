"""The names of folders that are no classes."""

import re

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR = r"(19|20)\d\d"
DATE = re.compile(
    rf"{_YEAR}([-_. ]?[01]?\d([-_. ]?[0-3]?\d)?)?([^\d].*)?|\d\d?[-_.]\d\d?[-_.]\d\d(\d\d)?(\D.*)?"
    rf"|(\d\d?[-_. ]?)?{_MONTH}[-_., ]*(\d\d?[-_., ]+)?{_YEAR}",
    re.IGNORECASE,
)
SPLIT = r"(train(ing)?|val(id(ation)?)?|test(ing)?|eval)"
NOT_A_CLASS_FOLDER = re.compile(
    rf"{SPLIT}[-_ ]?(set|data|images|imgs|dev)?[-_ ]?\d*|(seg|images?|imgs?|data)[-_]{SPLIT}\d*"
    r"|(batch|part|fold|shard|chunk|split|new folder)[-_ ]?\(?\d*\)?|annotations?|labels|data(set)?"
    r"|(jpeg)?images?([-_ ]?\d+)?|imgs?|photos|pictures|thumbnails|unlabell?ed|dcim"
    r"|(?-i:[1-9]\d\d[A-Z_][A-Z_\d]{4})",  # The last is a camera's, like 100CANON.
    re.IGNORECASE,
)


def may_be_class(folder: str) -> bool:
    """Whether a folder's name is neither a date nor that of a part of a dataset."""
    return not (NOT_A_CLASS_FOLDER.fullmatch(folder) or DATE.fullmatch(folder))
