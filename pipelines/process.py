"""The process that the launcher starts. It reads one job from standard input and runs it."""

import gc
import logging
import os
import pickle
import shutil
import signal
import sys
import threading

from recordmill.pipelines.temporary import remove_abandoned
from recordmill.reporting import events
from recordmill.transforms.beam_internals import CONNECTOR_MODULES, stop_counting


def main() -> None:
    """Run the job, and report how it ended. The launcher then ends this process."""
    gc.disable()  # Importing Beam makes no garbage, yet collecting would take a third of its time.
    if is_own := sys.argv[1:] == ["own"]:  # It runs locally, and none of the user's code.
        sys.modules.update(dict.fromkeys(CONNECTOR_MODULES))  # type: ignore[arg-type]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        logging.disable(logging.WARNING)  # Beam warns of cloud libraries that a job may not need.
        from recordmill.pipelines.running import run_job

        logging.disable(logging.NOTSET)
        if is_own:
            stop_counting()
        if not sys.stdin.buffer.peek():  # type: ignore[union-attr]
            _end_with_launcher()
        job = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_launcher, daemon=True).start()
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()
        run_job(job)
        events.send(events.Finished())
    except Exception as error:
        events.send(events.Failed.of(error))
    except KeyboardInterrupt:
        events.send(events.Failed("RunError", "The job's process was told to stop."))


def _end_with_launcher() -> None:
    while os.read(0, 1):
        pass
    scratch = os.environ[events.SCRATCH]
    shutil.rmtree(scratch, ignore_errors=True)
    remove_abandoned(os.path.dirname(scratch))  # The launcher may have had other folders.
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
