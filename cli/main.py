"""The entry point: arguments in, exit status out."""

import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence

from cyclopts import CycloptsError, MissingArgumentError, UnknownOptionError, UnusedCliTokensError

from recordmill.cli import building, inspecting, managing, shell_completion  # noqa: F401  # Their commands.
from recordmill.cli.app import app
from recordmill.errors import RecordmillError, UnknownSplitError, UsageError, describe
from recordmill.text import printable, some


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Return 0 if it is done, 1 if the data or run failed, 2 for wrong usage."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    own, beam_args = arguments[:end], tuple(arguments[end + 1 :])
    if debug := "--debug" in own:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("recordmill").setLevel(logging.DEBUG)
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _dispatch([argument for argument in own if argument != "--debug"], beam_args)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head -1`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (RecordmillError, CycloptsError, OSError, KeyboardInterrupt) as error:
        said = " ".join([describe(error) or "Interrupted.", *getattr(error, "__notes__", ())])
        text = traceback.format_exc() if debug else f"error: {said}"
        print(*map(printable, text.rstrip().split("\n")), sep="\n", file=sys.stderr)
        return 2 if isinstance(error, UsageError | CycloptsError | UnknownSplitError) else 1
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _dispatch(arguments: list[str], beam_args: tuple[str, ...]) -> None:
    try:
        command, bound, unparsed = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except UnusedCliTokensError as error:
        extra = some(error.unused_tokens or ())
        raise UsageError(f"Found too many arguments: {extra}. A glob needs quotes.") from None
    except UnknownOptionError as error:
        flag = str(error.token.keyword or error.token.value).partition("=")[0]
        if arguments[0] != "run" or not building.is_source_flag(flag):
            raise
        raise UsageError(
            f"run cannot change {flag}, or any other setting for reading the source. Type the "
            "whole command again, with all of its flags."
        ) from None
    except MissingArgumentError as error:
        if not error.argument or error.keyword or error.argument.name in arguments:
            raise
        raise UsageError(f"{arguments[0]} needs {error.argument.name}. See --help.") from None
    if beam_args and "beam_args" not in unparsed:
        raise UsageError("Only a build takes arguments for Beam after `--`.")
    command(*bound.args, **bound.kwargs, **({"beam_args": beam_args} if beam_args else {}))
