"""Expected failures. Each message says where, what was found and expected, and what to do."""


class RecordmillError(Exception):
    """The base of every error that Recordmill raises on purpose."""


class UsageError(RecordmillError, ValueError):
    """A flag, recipe key or argument is wrong. The command exits with 2."""


class DataError(RecordmillError):
    """The input is missing, ambiguous or too damaged to use."""


class RunError(RecordmillError):
    """The job failed for a reason outside the data, such as a crashed worker or a full disk."""


class SchemaError(RecordmillError):
    """A dataset lacks the features that its reader expects, or does not match its own schema."""


class CorruptDataError(RecordmillError):
    """A dataset's files differ from what was written."""


class UnknownSplitError(SchemaError, KeyError):
    """A dataset has no split of that name."""

    __str__ = Exception.__str__  # KeyError would quote the message.


class SelectionError(UsageError, KeyError, IndexError, TypeError):
    """What was put in brackets chooses no examples. It is also what a dict or list would raise."""

    __str__ = Exception.__str__


class BadInputError(RecordmillError):
    """One input cannot be used. A build lists it in rejects.jsonl and goes on."""


class UnreadableInputError(BadInputError):
    """One input's bytes cannot be read, so a later build tries it again."""


class LeftOutError(BadInputError):
    """One input is sound, but a setting asks to leave it out."""


def describe(error: BaseException) -> str:
    """Return an error's message and, for one of the system, its path first and no number."""
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.filename}: {error.strerror.rstrip('.')}."
    return str(error)
