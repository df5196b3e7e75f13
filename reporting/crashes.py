"""Naming the file that a local worker was decoding when it died.

A crash in native code raises nothing. So each thread keeps the name of its current file in the
job's temporary folder, and Python's fault handler writes there which thread crashed.
"""

import faulthandler
import functools
import mmap
import os
import re
import threading
from pathlib import Path

from recordmill.reporting import events
from recordmill.text import printable, some

_NAME_BYTES = 4096


def note_decoding(name: str) -> None:
    """Note which file this thread decodes, or "" for none, if a launcher watches the job."""
    if scratch := os.environ.get(events.SCRATCH):
        text = name.encode(errors="backslashreplace")[: _NAME_BYTES - 1] + b"\0"
        _note(scratch, os.getpid(), threading.get_ident())[: len(text)] = text


def describe(how: str, scratch: str) -> str:
    """Return the message for a worker that ended without raising an error."""
    folder, suspects, crashed = Path(scratch), "*", False
    for report in folder.glob("crash-*"):
        if text := report.read_bytes():
            # None is named if a thread of the decoder's own crashed.
            thread = re.search(rb"Current thread 0x(\w+)", text)
            process = report.name.removeprefix("crash-")
            suspects, crashed = f"{process}-{int(thread[1], 16) if thread else '*'}", True
    notes = (path.read_bytes().partition(b"\0")[0] for path in folder.glob(f"decoding-{suspects}"))
    names = sorted({printable(note.decode(errors="replace")) for note in notes if note})
    files = f"one of {some(names, 20)}" if len(names) > 1 else "".join(names)
    if files and crashed:
        return (
            f"A worker crashed ({how}) while decoding {files}. "
            "Move that file out of the source, or save it again with another program."
        )
    what = f"died ({how}) while decoding {files}" if files else f"died or could not start ({how})"
    return f"A worker {what}. If it ran out of memory, lower --workers or --max-pixels."


@functools.cache
def _note(scratch: str, process: int, thread: int) -> mmap.mmap:
    """Return a thread's file, mapped: a system call for each image would slow the workers."""
    _report_crashes(scratch, process)
    with open(f"{scratch}/decoding-{process}-{thread}", "w+b", buffering=0) as file:
        file.write(bytes(_NAME_BYTES))
        return mmap.mmap(file.fileno(), _NAME_BYTES)


@functools.cache
def _report_crashes(scratch: str, process: int) -> None:
    faulthandler.enable(os.open(f"{scratch}/crash-{process}", os.O_WRONLY | os.O_CREAT, 0o600))
