"""Running a job in the test's own process, which saves starting Python and importing Beam."""

import contextlib
import functools
import inspect
import tempfile
from unittest import mock

import apache_beam as beam
from apache_beam.options.pipeline_options_validator import PipelineOptionsValidator
from apache_beam.transforms import core

from recordmill.pipelines.running import make_graph, run_job
from recordmill.reporting import events
from runner_support import run_in_sequence

_PAIR = beam.typehints.KV[beam.typehints.Any, beam.typehints.Any]  # Combining asks for one.


def launching_by(launch):
    """Return a stand-in for `launcher` that starts no process."""
    return lambda job: contextlib.nullcontext(launch)


def launch_in_sequence(job, on_event):
    """Run a job in this process, without FnApiRunner's half second."""
    launch_here(job, on_event, lambda job: run_in_sequence(_graph_of(job)))


def _graph_of(job):
    # Half of a small build is Beam's inspection of each step, for types and options that only its
    # own runners use. Tests that run on FnApiRunner still go through all of it.
    with (
        mock.patch("inspect.getsourcelines", _once_for_each_method(inspect.getsourcelines)),
        mock.patch.object(
            core,
            "get_function_args_defaults",
            _once_for_each_method(core.get_function_args_defaults),
        ),
        mock.patch.object(beam.Pipeline, "_infer_result_type", _infer_any),
        mock.patch.object(beam.PTransform, "type_check_inputs_or_outputs", _find_nothing),
        mock.patch.object(PipelineOptionsValidator, "validate", _find_nothing),
    ):
        return make_graph(job)


def _infer_any(pipeline, transform, inputs, result):
    if isinstance(result, beam.PCollection):
        result.element_type = result.element_type or _PAIR


def _find_nothing(*_):
    return []


@functools.cache
def _once_for_each_method(inspection):
    found = {}

    def inspect_once(method):
        if (function := getattr(method, "__func__", None)) is None:
            return inspection(method)
        return found.get(function) or found.setdefault(function, inspection(method))

    return inspect_once


def launch_here(job, on_event, run_job=run_job):
    """Run a job in this process."""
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
