"""What surrounds a job: telling an idle night without Beam, staging, and tidying up."""

import contextlib
import errno
import logging
import os
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec

from recordmill.errors import DataError, RecordmillError, RunError, StartOverError, UsageError
from recordmill.formats.files import absolute, read_file, storage_for, write_file
from recordmill.pipelines.job import Job
from recordmill.pipelines.launcher import OnEvent, launch
from recordmill.schemas.arrays import Examples
from recordmill.schemas.images import Images
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.summary import Summary, summarize
from recordmill.sources.stamps import stamp_of
from recordmill.store import events, runs
from recordmill.store.layout import LATEST, REJECTS, SCRATCH, STAMP, version_name
from recordmill.store.notes import UNREAD
from recordmill.store.pruning import prune
from recordmill.store.shard_reader import is_sound
from recordmill.store.versions import Version, open_version

_LOG = logging.getLogger("recordmill")


class Outcome(NamedTuple):
    """The version that a build leaves as the newest, and whether it published that itself."""

    summary: Summary
    changed: bool


def preview(job: Job, data: Any) -> Summary:
    """Run a dry job, and describe the version that it would publish."""
    seen: list[events.Event] = []
    with TemporaryDirectory() as scratch:
        launch(_with_data(job, data, scratch), seen.append)
    return next(event.summary for event in seen if isinstance(event, events.Previewed))


def update(job: Job, asked: Recipe, data: Any, on_event: OnEvent) -> Outcome:
    """Bring a dataset up to date. `asked` is the job's recipe before any guess was filled in."""
    staging, asked = job.staging, asked.with_paths(absolute)
    stamp = None if job.function else _stamp(asked)
    unchanged = events.Unchanged(0)

    def watch(event: events.Event) -> None:
        nonlocal unchanged
        unchanged = event if isinstance(event, events.Unchanged) else unchanged
        on_event(event)

    if not (idle := _is_idle(job, stamp)) and (needed := _still_to_do(job)):
        try:
            _run(needed, data, watch)
        except (StartOverError, DataError, UsageError):
            if not needed.appends:
                raise
            _run(job, data, watch)  # What a few files cannot settle, all of them may.
    changed = staging.is_published()
    version = open_version(staging.target if changed else str(staging.parent))
    try:
        _tidy(job, version)
        # A file that changed during the run may be in the version in either state.
        if stamp and not idle and _read_everything(version) and stamp == _stamp(asked):
            write_file(f"{staging.output}/{STAMP}", _sealed(stamp, version))
    except (OSError, RecordmillError, KeyboardInterrupt) as error:
        # The version stands, so the run has not failed.
        _LOG.warning("Could not tidy up %s: %s", staging.output, str(error) or "interrupted")
    summary = summarize(*version)
    if not changed:
        summary = msgspec.structs.replace(summary, processed=unchanged.processed)
    return Outcome(summary, changed)


def _still_to_do(job: Job) -> Job | None:
    """Return the job, or one that does less, or None if the files hold nothing new."""
    if not (job.continues and job.reuses) or isinstance(job.recipe.source, Images):
        return job

    from recordmill.sources.growth import compare_files, plan_appending

    version = open_version(job.continues)
    growth = compare_files(job.recipe, version) if is_sound(version, whole_index=True) else None
    if growth and not growth.fresh:
        return None
    return job._replace(appends=growth and plan_appending(growth, job.recipe, version))


def _run(job: Job, data: Any, on_event: OnEvent) -> None:
    output = job.staging.output
    resumes = runs.best_to_resume(output, job.terms)
    runs.sweep(output, but=resumes)
    try:
        with _staged(job):
            launch(_with_data(job._replace(resumes=resumes), data, job.scratch), on_event)
    except RunError as error:
        if not (
            resumes and any(os.strerror(n) in str(error) for n in (errno.ENOSPC, errno.EDQUOT))
        ):
            raise
        runs.sweep(output)  # What the dead run left may be all that is in the way.
        with _staged(job):
            launch(job, on_event)


def _with_data(job: Job, data: Any, scratch: str) -> Job:
    if not isinstance(job.recipe.source, Examples):
        return job

    from recordmill.sources.examples.memory import spool

    return job._replace(blocks=spool(data, scratch))


@contextlib.contextmanager
def _staged(job: Job) -> Iterator[None]:
    """Hold the job's staging. It outlives only a failure that the next run could resume from."""
    staging, storage = job.staging, storage_for(job.staging.output)
    is_new = storage.stat(staging.output) is None
    resumable = False
    try:
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(runs.hold(staging, job.terms))
            except OSError as error:
                message = f"{staging.output}: {error.strerror}. Nothing was published."
                raise RunError(message) from error
            yield
    except (RunError, KeyboardInterrupt):
        resumable = bool(job.terms and runs.progress(staging.folder)) and not staging.is_overtaken()
        raise
    finally:
        if not resumable:
            staging.discard()
        if not staging.is_published():
            storage.remove(runs.ledger_folder(staging.output, staging.run))
        for folder in (f"{staging.output}/{SCRATCH}", staging.output) * is_new:
            storage.remove_if_empty(folder)


def _tidy(job: Job, version: Version) -> None:
    output = job.staging.output
    storage_for(output).point(f"{output}/{LATEST}", version_name(version.manifest.version))
    runs.sweep(output)
    runs.sweep_ledgers(output, version.manifest.run)
    if job.recipe.keep:
        prune(output, keep=job.recipe.keep)


def _stamp(recipe: Recipe) -> str | None:
    if isinstance(recipe.source, Examples):
        return None
    try:
        return stamp_of(recipe)
    except DataError:  # The job has better words for it.
        return None


def _sealed(stamp: str, version: Version) -> bytes:
    return f"{stamp} {version.manifest.run}\n".encode()


def _is_idle(job: Job, stamp: str | None) -> bool:
    path = f"{job.staging.output}/{STAMP}"
    if not (stamp and job.continues and job.reuses and storage_for(path).stat(path)):
        return False
    version = open_version(job.continues)
    return read_file(path) == _sealed(stamp, version) and is_sound(version)


def _read_everything(version: Version) -> bool:
    """A file that could not be read may come back with nothing in its listing changed."""
    return not version.manifest.inputs.rejected or UNREAD.encode() not in version.read(REJECTS)
