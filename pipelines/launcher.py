"""Running a job in a process of its own, and watching over it.

Beam's local runner cannot be interrupted, and waits for ever on a worker that has died. From
outside, a crash in a decoder or a Ctrl-C ends with a clear error and no process left.
"""

import collections
import contextlib
import functools
import logging
import os
import pickle
import selectors
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator

from recordmill.errors import RecordmillError, RunError, UsageError
from recordmill.pipelines.job import Job
from recordmill.reporting import crashes, events
from recordmill.text import printable

Process = subprocess.Popen[bytes]
OnEvent = Callable[[events.Event], None]
Launch = Callable[[Job, OnEvent], None]

_LOG = logging.getLogger("recordmill.job")
_CANCEL_SECONDS = 30

# Left alone, allocators hand each photo's buffers back to the kernel, and fault them in again.
ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


@contextlib.contextmanager
def launcher(job: Job) -> Iterator[Launch]:
    """Start a job's process, which imports Beam meanwhile, and yield what then runs the job."""
    with _start(job) as child:
        yield functools.partial(_launch, child)


def _launch(child: Process, job: Job, on_event: OnEvent) -> None:
    """Run a job to its end. If this raises, nothing was published, unless a note says so."""
    scratch = str(job.folder)
    try:
        try:
            with contextlib.suppress(BrokenPipeError):  # Its exit status will say more.
                _hand_over(job, child)
            _watch(child, scratch, on_event)
        except KeyboardInterrupt:
            if job.runner.name:
                _cancel(child, scratch)
            raise
        finally:
            _end(child)
    except (RunError, KeyboardInterrupt) as error:
        try:
            if job.staging.call_off():
                return
        except RunError:
            error.add_note(
                "Whether a version was published is not known. If publishing began, the next run "
                "will finish it."
            )
            raise error from error.__cause__
        error.add_note("Nothing was published.")
        raise


def _cancel(child: Process, scratch: str) -> None:
    """Give the child some time to cancel its job on a cluster."""
    child.terminate()
    patience = threading.Timer(_CANCEL_SECONDS, child.kill)
    patience.start()
    try:
        with contextlib.suppress(RecordmillError):
            _watch(child, scratch, lambda event: None)
    finally:
        patience.cancel()


@contextlib.contextmanager
def _start(job: Job) -> Iterator[Process]:
    if os.name != "posix":
        raise UsageError(
            "Building needs Linux, macOS or WSL. On Windows, Recordmill can only read a dataset."
        )
    scratch, is_own = str(job.folder), not (job.runner.name or job.runs_users_code)
    environment = {
        **ALLOCATOR,
        **os.environ,
        events.LISTENING: "1",
        "PYTHONPATH": os.pathsep.join(
            map(os.path.abspath, sys.path) if job.runs_users_code else _import_paths()
        ),
        "PYTHONSAFEPATH": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "TMPDIR": scratch,
        # gRPC would send even the calls between the runner and its workers to https_proxy.
        "no_grpc_proxy": f"localhost,127.0.0.1,{_unproxied()}".rstrip(","),
        # Flink's and Spark's Java ignores TMPDIR. Of two values it takes the later, the user's.
        "JAVA_TOOL_OPTIONS": shlex.join([f"-Djava.io.tmpdir={scratch}", "-XX:-UsePerfData"])
        + f" {os.environ.get('JAVA_TOOL_OPTIONS', '')}",
        events.SCRATCH: scratch,
    }
    try:
        child = subprocess.Popen(
            [sys.executable, "-m", "recordmill.pipelines.process", *(["own"] if is_own else [])],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,
        )
    except OSError as error:
        raise RunError(f"The job's process could not start: {error}.") from error
    with child:
        try:
            yield child
        finally:
            _end(child)


def _end(child: Process) -> None:
    if child.stdin and not child.stdin.closed:  # Later, its id may be another process's.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.stdin.close()
        child.wait()


def _unproxied() -> str:
    return os.environ.get("no_grpc_proxy", os.environ.get("no_proxy", ""))  # noqa: SIM112


def _import_paths() -> list[str]:
    """Return where this process imports from, less a working directory that may hold inputs."""
    installed = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    paths = map(os.path.abspath, sys.path)
    return [path for path in paths if path != os.getcwd() or path == installed]


def _hand_over(job: Job, child: Process) -> None:
    assert child.stdin is not None
    # The pipe stays open: the child ends itself when it closes, however this process dies.
    with open(child.stdin.fileno(), "wb", closefd=False) as pipe:
        pickle.dump(job, pipe)


def _watch(child: Process, scratch: str, on_event: OnEvent) -> None:
    last_words: collections.deque[str] = collections.deque(maxlen=5)
    for line in _lines(child):
        event = events.parse(line)
        if isinstance(event, events.Failed):
            raise event.exception()
        if isinstance(event, events.Finished):
            return
        if event:
            on_event(event)
        elif line.strip():
            last_words.append(printable(line.decode(errors="replace").rstrip()))
            _LOG.debug("%s", last_words[-1])
    status = child.wait()
    if status < 0:
        raise RunError(crashes.describe(signal.Signals(-status).name, scratch))
    said = "".join(f"\n  {line}" for line in last_words)
    raise RunError(f"A worker could not start, or ended early with status {status}.{said}")


def _lines(child: Process) -> Iterator[bytes]:
    """Yield the child's output until it ends, even if its own children hold the pipe open."""
    assert child.stdout is not None
    pending, ended = b"", False
    with selectors.DefaultSelector() as selector:
        selector.register(child.stdout, selectors.EVENT_READ)
        while True:
            if selector.select(0 if ended else 0.2):
                if not (data := child.stdout.read(65_536)):
                    break
                *lines, pending = (pending + data).split(b"\n")
                yield from lines
            elif ended:
                break
            ended = child.poll() is not None
    yield pending
