"""One run of a recipe, with everything settled that can be without reading the source."""

import tempfile
from collections.abc import Sequence
from typing import Any, NamedTuple

from recordmill.errors import UsageError
from recordmill.formats.files import absolute, storage_for
from recordmill.schemas.recipe import Recipe
from recordmill.store.history import continued_version
from recordmill.store.staging import Staging
from recordmill.store.versions import open_version
from recordmill.text import printable


class Streaming(NamedTuple):
    """Asks a dry run for the list of one split's good photos, in the file `path`."""

    split: str
    needs_train: bool
    """Whether the schema must have train's statistics."""
    path: str


class Job(NamedTuple):
    """What the launcher hands to the process that runs Beam."""

    recipe: Recipe
    staging: Staging
    dry_run: bool = False
    continues: str | None = None
    """The version whose splits and class ids still hold."""
    previous_classes: tuple[str, ...] = ()
    function: bytes | None = None
    """The user's function for each example, pickled."""
    blocks: Sequence[object] = ()
    """The staged examples of a source that was in memory."""
    streaming: Streaming | None = None

    @property
    def matching(self) -> dict[str, Any]:
        """The options of a transform that matches files."""
        return {"splits": self.recipe.splits, "output": self.recipe.output, "scratch": self.scratch}

    @property
    def planning(self) -> dict[str, Any]:
        """The options of a transform that makes rows."""
        recipe = self.recipe
        return {"group_by": recipe.group_by, "rename": recipe.rename, "previous": self.continues}

    @property
    def scratch(self) -> str:
        """Where rows wait between steps. A dry run leaves OUTPUT alone."""
        # The launcher gives the job a temporary folder of its own, and removes it.
        return tempfile.gettempdir() if self.dry_run else self.staging.folder


def plan_job(recipe: Recipe, dry_run: bool = False) -> Job:
    """Check a recipe against its output folder. Nothing is written."""
    recipe = recipe.with_paths(_supported)
    staging = Staging.begin(recipe.output)
    previous = continued_version(recipe, staging)
    classes = open_version(previous).schema.classes if previous else []
    return Job(recipe, staging, dry_run, previous, tuple(map(str, classes)))


def _supported(path: str) -> str:
    storage_for(path)
    try:
        (path := absolute(path)).encode()
    except UnicodeEncodeError:
        raise UsageError(f"The path {printable(path)} is not valid UTF-8. Rename it.") from None
    return path
