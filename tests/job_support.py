"""Running a job in the test's own process, which saves starting Python and importing Beam."""

import functools
import inspect
import tempfile
from unittest import mock

from recordmill.pipelines.running import make_graph, run_job
from recordmill.reporting import events
from runner_support import run_in_sequence

_source_of = functools.cache(inspect.getsourcelines)


def launch_in_sequence(job, on_event):
    """Stand in for `launcher.launch`, without FnApiRunner's half second."""
    launch_here(job, on_event, lambda job: run_in_sequence(_graph_of(job)))


def _graph_of(job):
    # Beam reads the source of one method again for every step, which is a sixth of a small build.
    with mock.patch("inspect.getsourcelines", lambda it: _source_of(getattr(it, "__func__", it))):
        return make_graph(job)


def launch_here(job, on_event, run_job=run_job):
    """Stand in for `launcher.launch`."""
    seen = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.object(tempfile, "tempdir", scratch),
        mock.patch.object(events, "send", seen.append),
    ):
        try:
            run_job(job)
        except Exception as error:
            seen.append(events.Failed.of(error))
    for event in seen:
        if not isinstance(event, events.Failed):
            on_event(event)
        elif not job.staging.call_off():
            raise event.exception()
