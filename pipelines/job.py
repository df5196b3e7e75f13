"""One run of a recipe, with everything settled that can be without reading the source."""

import contextlib
from typing import Any, NamedTuple

from recordmill.errors import DataError, UsageError
from recordmill.pipelines.runners import Runner, check_paths, runner_of
from recordmill.schemas.custom import Source
from recordmill.schemas.recipe import Recipe
from recordmill.sources.archives import find_archive
from recordmill.sources.fingerprint import SourceListing, list_inputs
from recordmill.storage.files import absolute, is_remote, storage_for
from recordmill.store.builds import BuildContext, begin_build
from recordmill.store.staging import Staging
from recordmill.text import printable


class Job(NamedTuple):
    """What the launcher hands to the process that runs Beam."""

    context: BuildContext
    runner: Runner
    function: bytes | None = None
    """The user's function for each example, pickled."""
    listing: SourceListing | None = None
    folder: str | None = None
    """Its temporary folder, once it is about to be launched."""

    @property
    def recipe(self) -> Recipe:
        """The recipe, with the guesses that the previous version holds it to."""
        return self.context.recipe

    @property
    def staging(self) -> Staging:
        """Where the run stages, and the version that it means to become."""
        return self.context.staging

    @property
    def resume_key(self) -> str | None:
        """That of its context, unless it unpacks an archive: then no file is the same again."""
        is_packed = self.recipe.source.has_files and any(map(find_archive, self.recipe.input_paths))
        return None if is_packed else self.context.resume_key

    @property
    def runs_users_code(self) -> bool:
        """Whether it has a function or a source from the user's own program."""
        return bool(self.function) or isinstance(self.recipe.source, Source)

    def listed(self) -> "Job":
        """Return this job with a listing, which tells how large its source is and if it changed."""
        # A source that needs a cluster is too large to list here.
        if self.recipe.source.has_files and not self.runner.elsewhere:
            with contextlib.suppress(DataError):  # The job has better words for it.
                return self._replace(listing=list_inputs(self.recipe))
        return self

    def with_context(self, **fields: Any) -> "Job":
        """Return this job with some fields of its context replaced."""
        return self._replace(context=self.context._replace(**fields))


def plan_job(
    recipe: Recipe,
    dry_run: bool = False,
    function: bytes | None = None,
    scratch: str | None = None,
    parent: str | None = None,
) -> Job:
    """Check a recipe against its output folder. A dry run writes only to `scratch`.

    `parent` is a version somewhere else to build on.
    """
    runner = runner_of(recipe.beam_args)
    runner = Runner() if dry_run else runner
    inputs = recipe.input_paths if recipe.source.has_files else []
    check_paths(recipe, runner, [*inputs, str(recipe.output)])
    recipe = recipe.with_paths(_supported)
    staging = Staging.begin(recipe.output, dry_run=dry_run or runner.rehearses)
    staging = staging._replace(needs_permit=bool(runner.name), parent=parent or staging.parent)
    job = Job(begin_build(recipe, staging, scratch=scratch), runner, function)
    if dry_run:
        return job.with_context(dry_run=True, scratch_folder=None)
    # A bucket is slow, so local workers keep what waits between steps on their own disk.
    is_far = is_remote(staging.output) and not runner.elsewhere
    return job.with_context(scratch_folder=None) if is_far else job


def _supported(path: str) -> str:
    storage_for(path)
    try:
        (path := absolute(path)).encode()
    except UnicodeEncodeError:
        raise UsageError(f"The path {printable(path)} is not valid UTF-8. Rename it.") from None
    return path
