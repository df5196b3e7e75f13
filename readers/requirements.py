"""The check for a library that only some ways of reading need."""

from importlib.util import find_spec

from recordmill.errors import UsageError


def require(library: str, subject: str, alternative: str = "") -> None:
    """Raise if a library is not installed. It is not imported, as that can take seconds."""
    if find_spec(module := library.lower()) is None:
        raise UsageError(
            f"{subject} needs {library}, which is not installed. Run `pip install {module}`"
            f"{alternative and ', or '}{alternative}."
        )
