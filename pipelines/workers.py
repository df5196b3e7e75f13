"""The processes in which a large local job runs its steps, each with a GIL of its own."""

import importlib
import multiprocessing
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from recordmill.reporting import crashes, events
from recordmill.transforms.beam_internals import serve_runner


def can_fork() -> bool:
    """Whether this is a job's own process, on Linux. Anywhere else, a fork may hang or crash.

    A fork starts at once, and shares the memory of all that was imported.
    """
    return sys.platform == "linux" and events.LISTENING in os.environ


def start_workers(count: int, fork: bool, modules: list[str]) -> list[Connection]:
    """Start processes that wait to be sent the runner's address and their ids.

    They import `modules` meanwhile. A fork inherits no thread, so this must come before gRPC or a
    bucket's client starts any.
    """
    context = multiprocessing.get_context("fork") if fork else multiprocessing.get_context("spawn")
    pipes = [context.Pipe(duplex=False) for _ in range(count)]
    workers = [context.Process(target=_work, args=(theirs, modules)) for theirs, _ in pipes]
    for worker in workers:
        worker.start()
    for worker in workers:
        threading.Thread(target=_report_death, args=(worker,), daemon=True).start()
    return [ours for _, ours in pipes]


def _work(pipe: Connection, modules: list[str]) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for name in modules:
        importlib.import_module(name)
    serve_runner(*pipe.recv())


def _report_death(worker: BaseProcess) -> None:
    """Tell the launcher of a dead worker, for which the runner would wait for ever."""
    worker.join()
    if status := worker.exitcode:
        how = signal.Signals(-status).name if status < 0 else f"status {status}"
        events.send(events.Failed("RunError", crashes.describe(how, os.environ[events.SCRATCH])))
