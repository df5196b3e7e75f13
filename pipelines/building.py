"""What surrounds a job: staging it, launching it, and tidying up."""

import contextlib
import errno
import logging
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from recordmill.errors import RecordmillError, RunError, describe
from recordmill.pipelines.job import Job, plan_job
from recordmill.pipelines.launcher import Launch, OnEvent, launcher
from recordmill.pipelines.temporary import temporary_folder
from recordmill.pipelines.up_to_date import is_up_to_date, mark_up_to_date
from recordmill.reporting import events
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.summary import Summary, summarize
from recordmill.storage.files import absolute, read_file, storage_for, write_file
from recordmill.store import runs
from recordmill.store.builds import announced
from recordmill.store.last_build import record_last_build
from recordmill.store.layout import SCRATCH
from recordmill.store.pruning import tidy
from recordmill.store.versions import Version, open_version

_LOG = logging.getLogger("recordmill")


class Outcome(NamedTuple):
    """The version that a build leaves as the newest, and whether it published that itself."""

    summary: Summary
    changed: bool


class Submission(NamedTuple):
    """A job that nobody waits for, and the version that it will publish if anything has changed."""

    name: str | None
    path: str
    version: int


def preview(recipe: Recipe, data: Any) -> Summary:
    """Run a dry job, and describe the version that it would publish."""
    seen: list[events.Event] = []
    with temporary_folder() as scratch:
        job = plan_job(recipe, dry_run=True, scratch=scratch)
        with launcher(job := job._replace(folder=scratch)) as launch:
            launch(_with_data(job.listed(), data, scratch), seen.append)
    return next(event.summary for event in seen if isinstance(event, events.Previewed))


def detach(job: Job) -> Submission:
    """Submit a job. Its staging stays until a later run or a prune finds it idle."""
    staging, seen = job.staging, list[events.Event]()
    if stages := not (job.runner.rehearses or job.runner.is_template):
        job = job._replace(context=announced(job.context))
        write_file(staging.permit, b"")
    try:
        with temporary_folder() as folder, launcher(job := job._replace(folder=folder)) as launch:
            launch(job, seen.append)
    except BaseException:
        if stages:
            staging.discard()
        raise
    name = next((event.name for event in seen if isinstance(event, events.Submitted)), None)
    return Submission(name, staging.target, staging.number)


def build_version(job: Job, asked: Recipe, data: Any, on_event: OnEvent) -> Outcome:
    """Bring a dataset up to date. `asked` is the job's recipe before any guess was filled in."""
    staging = job.staging
    asked, processed = asked.with_paths(absolute), 0
    with temporary_folder() as folder, launcher(job := job._replace(folder=folder)) as launch:
        if runs_job := not is_up_to_date(job := job.listed(), asked):
            processed = _run(job, data, launch, on_event)
    changed = staging.is_published()
    version = open_version(staging.target if changed else str(staging.parent))
    summary = summarize(*version)
    try:
        if changed and staging.parent:  # Before --keep prunes that.
            summary = _with_changes(summary, staging.parent, version)
        tidy(staging.output, version, job.recipe.keep)  # First, as the disk may be full.
        record_last_build(asked, version.path)
        if runs_job:
            mark_up_to_date(job, asked, version)
    except (OSError, RecordmillError, KeyboardInterrupt) as error:
        # The version stands, so the run has not failed.
        _LOG.warning("Could not tidy up %s: %s", staging.output, str(error) or "interrupted")
    if not changed:
        summary = msgspec.structs.replace(summary, processed=processed)
    return Outcome(summary, changed)


def _with_changes(summary: Summary, parent: str, version: Version) -> Summary:
    from recordmill.store.comparison import (  # An idle night needs no Arrow.
        LISTED,
        compare_versions,
    )

    with contextlib.suppress(RecordmillError):  # A build may be what replaces a damaged version.
        if changes := compare_versions(open_version(parent), version, LISTED):
            return msgspec.structs.replace(summary, changes=changes)
    return summary


def _run(job: Job, data: Any, launch: Launch, on_event: OnEvent) -> int:
    """Run a job. If it had nothing to publish, return how many files it processed."""
    output = job.staging.output
    resumes = runs.best_to_resume(output, job.resume_key)
    runs.sweep(output, but=resumes)
    try:
        return _attempt(job.with_context(resumes=resumes), data, launch, on_event)
    except RunError as error:
        if not (
            resumes and any(os.strerror(n) in str(error) for n in (errno.ENOSPC, errno.EDQUOT))
        ):
            raise
        runs.sweep(output)  # What the dead run left may be all that is in the way.
        with launcher(job) as another:
            return _attempt(job, data, another, on_event)


def _attempt(job: Job, data: Any, launch: Launch, on_event: OnEvent) -> int:
    with _staged(job):
        scratch = job.context.scratch_folder or str(job.folder)
        launch(_with_data(job, data, scratch), on_event)
        try:
            return 0 if job.staging.is_published() else int(read_file(job.staging.verdict))
        except FileNotFoundError:
            raise RunError(
                f"The runner reported success, but the job left nothing in {job.staging.output}. "
                "Check that its workers reach the same storage."
            ) from None


def _with_data(job: Job, data: Any, scratch: str) -> Job:
    if job.recipe.source.has_files:
        return job

    from recordmill.pipelines.in_memory import with_data

    return with_data(job, data, scratch)


@contextlib.contextmanager
def _staged(job: Job) -> Iterator[None]:
    """Hold the job's staging. It outlives only a failure that the next run could resume from."""
    staging, storage = job.staging, storage_for(job.staging.output)
    is_new = storage.stat(staging.output) is None
    interrupted = False
    try:
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(runs.hold(staging, job.resume_key))
                if staging.needs_permit:
                    write_file(staging.permit, b"")
            except OSError as error:
                message = f"{staging.output}: {error.strerror}. Nothing was published."
                raise RunError(message) from error
            yield
    except (RunError, KeyboardInterrupt):
        interrupted = True
        raise
    finally:
        try:
            _unstage(job, interrupted, is_new)
        except (RunError, PermissionError) as error:  # It must not hide how the run ended.
            _LOG.warning("Could not remove %s: %s", staging.folder, describe(error))


def _unstage(job: Job, interrupted: bool, is_new: bool) -> None:
    staging, storage = job.staging, storage_for(job.staging.output)
    resumable = interrupted and job.resume_key and runs.progress(staging.folder)
    if not resumable or staging.is_overtaken():
        staging.discard()
    if is_new:
        storage.remove_if_empty(f"{staging.output}/{SCRATCH}")
        storage.remove_if_empty(staging.output)
