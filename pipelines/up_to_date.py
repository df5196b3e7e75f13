"""Telling from a listing alone that a source has not changed, so that no job need start."""

from recordmill.pipelines.job import Job
from recordmill.schemas.recipe import Recipe
from recordmill.sources.fingerprint import SourceListing
from recordmill.storage.files import read_file, storage_for, write_file
from recordmill.store.builds import retypes
from recordmill.store.codes import UNLISTED_FILES, UNREADABLE_FILES, codes_of
from recordmill.store.layout import STAMP
from recordmill.store.shard_reader import looks_sound
from recordmill.store.versions import Version


def is_up_to_date(job: Job, asked: Recipe) -> bool:
    """Whether the newest version was built from the same files with the same settings."""
    context = job.context
    if (
        not (job.listing and context.reuses_files)
        or asked.forget_removed
        or asked.retire_empty_classes
        or retypes(asked, context.version)
    ):
        return False
    path, stamp = f"{asked.output}/{STAMP}", _stamp(job.listing, asked, context.version)
    return (
        bool(storage_for(path).stat(path))
        and read_file(path) == stamp
        and looks_sound(context.version)
    )


def mark_up_to_date(job: Job, asked: Recipe, version: Version) -> None:
    """Leave what `is_up_to_date` looks for, after a job."""
    # No listing shows that such files have changed.
    if not job.listing or codes_of(version.manifest) & {UNLISTED_FILES, UNREADABLE_FILES}:
        return
    if job.listed().listing == job.listing:  # Otherwise the job may have seen either.
        write_file(f"{asked.output}/{STAMP}", _stamp(job.listing, asked, version))


def _stamp(listing: SourceListing, recipe: Recipe, version: Version) -> bytes:
    return f"{listing.fingerprint(recipe)} {version.manifest.run}\n".encode()
