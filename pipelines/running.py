"""Choosing a Beam runner for a job, and running its graph there."""

import math
import os
import pickle
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions

from recordmill.errors import UsageError
from recordmill.pipelines import cluster
from recordmill.pipelines.job import Job
from recordmill.pipelines.runners import runner_of
from recordmill.pipelines.workers import can_fork, start_workers
from recordmill.reporting import events
from recordmill.schemas.summary import Summary
from recordmill.sources.kinds import reader_module
from recordmill.storage.files import is_remote
from recordmill.transforms.beam_internals import local_runner, loopback_only, remembering_options
from recordmill.transforms.begin import BeginBuild
from recordmill.transforms.build import BuildDataset, ReadSource, StoreExamples
from recordmill.transforms.stages import flat_map

# The workers, files and bytes from which processes are faster than threads, which share the GIL.
_WORTH_FORKING = 2, 2000, 2**24
_WORTH_SPAWNING = 5, 10_000, 2**30  # Each of these takes seconds to import everything again.
_ROW_BYTES = 10  # About the shortest row that names a file: `1.jpg,cat`.
_WORKERS_A_CORE = 2  # While one waits for an object store, the other can decode.


def run_job(job: Job) -> None:
    """Build the job's graph and run it."""
    pipeline = make_graph(job)
    if job.runner.name:
        cluster.run(job, pipeline)
    else:
        with loopback_only():
            pipeline.run().wait_until_finish()


def make_graph(job: Job) -> beam.Pipeline:
    """Return the job's pipeline, on the runner that its Beam arguments ask for."""
    pipeline, recipe = _make_pipeline(job), job.recipe
    # The launcher pickled the function, from the user's own program.
    function = pickle.loads(job.function) if job.function else None
    if job.runner.is_template:
        _ = pipeline | BuildDataset(recipe, function=function)
        return pipeline
    examples = pipeline | BeginBuild(job.context) | ReadSource(recipe, function)
    result = examples | StoreExamples(recipe, job.context.dry_run)
    if job.context.dry_run:
        _ = result | flat_map(_send_preview)
    return pipeline


def _make_pipeline(job: Job) -> beam.Pipeline:
    arguments = list(job.recipe.beam_args)
    try:
        options = PipelineOptions(arguments, save_main_session=False)
        unknown = _unknown_options(options) if arguments else []
    except SystemExit:  # argparse's way of refusing.
        raise UsageError("Beam cannot parse the arguments after `--`. --debug shows why.") from None
    if job.runner.name:
        return cluster.make_pipeline(job, options)
    # A dry run is local, whatever the arguments. Other runners have options of their own.
    if unknown and not runner_of(arguments).name:
        raise UsageError(
            f"Beam has no option {unknown[0]!r}. Recordmill's own options go before `--`."
        )
    options = remembering_options(arguments)
    return beam.Pipeline(_local_runner(job, options.view_as(DirectOptions)), options)


def usable_cores() -> int:
    """Return how many cores this process may use, within its affinity and container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):
        return cores


def _local_runner(job: Job, direct: DirectOptions) -> Any:
    given = any("direct_num_workers" in argument for argument in job.recipe.beam_args)
    asked = job.recipe.workers or (given and direct.direct_num_workers)
    workers = asked or usable_cores()
    waits = any(map(is_remote, [*job.recipe.input_paths, job.staging.output]))
    direct.direct_num_workers = workers * (_WORKERS_A_CORE if waits and not asked else 1)
    if direct.direct_running_mode == "multi_threading":
        return local_runner()
    fork = can_fork() and not job.runs_users_code  # The user's libraries may have started threads.
    least_workers, files, size = _WORTH_FORKING if fork else _WORTH_SPAWNING
    is_large = job.listing and (job.listing.entries >= files or job.listing.size >= size)
    if job.listing and job.recipe.source.file_features and job.recipe.source.files_grow:
        is_large = is_large or job.listing.size >= files * _ROW_BYTES  # Its rows name files.
    is_asked = direct.direct_running_mode == "multi_processing"
    processes = is_asked or (is_large and workers >= least_workers)
    direct.direct_running_mode = "in_memory"  # Each worker has a thread, and opens no port.
    if not processes:
        return local_runner()
    direct.direct_num_workers = workers  # A second process a core would cost too much memory.
    return local_runner(
        start_workers(workers, fork, [reader_module(job.recipe.source), "pyarrow.parquet"])
    )


def _unknown_options(options: PipelineOptions) -> list[str]:
    everything = options.get_all_options(drop_default=True, retain_unknown_options=True)
    return sorted(everything.keys() - options.get_all_options().keys())


def _send_preview(summary: Summary) -> Iterable[None]:
    events.send(events.Previewed(summary))
    return ()
