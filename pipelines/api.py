"""Building a dataset from Python."""

import dataclasses
import os
import posixpath
import shlex
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from recordmill.errors import CorruptDataError, UsageError
from recordmill.pipelines.building import Outcome, Submission, build_version, detach, preview
from recordmill.pipelines.job import plan_job
from recordmill.pipelines.launcher import OnEvent
from recordmill.pipelines.runners import runner_of
from recordmill.reporting.logs import log_findings
from recordmill.schemas.arrays import Examples
from recordmill.schemas.recipe import AnySource, Recipe
from recordmill.schemas.recipe_file import from_toml
from recordmill.schemas.summary import Summary
from recordmill.sources.functions import Function, pickled, with_function
from recordmill.sources.pretrained import with_model
from recordmill.storage.files import absolute, read_file, storage_for
from recordmill.store.last_build import last_recipe_file
from recordmill.store.layout import RECIPE, is_version_name
from recordmill.store.versions import is_dataset, newest_published, without_tag
from recordmill.text import printable

if TYPE_CHECKING:
    from recordmill.readers.dataset import Dataset

Path = str | os.PathLike[str]
Buildable = AnySource | Recipe | Path | Mapping[str, Any] | Iterable[Mapping[str, Any]]

_OF_EXAMPLES = {"label", "task", "classes", "key", "drop"}
_MAX_RECIPE_BYTES = 16 * 2**20


def build(
    source: Buildable,
    output: Path | None = None,
    *,
    function: Function | str | None = None,
    allow_function: bool = False,
    **settings: Any,
) -> "Dataset":
    """Build the next version of a dataset, and return it as `open` would.

    If nothing has changed, it returns the newest version. Warnings go to the `recordmill` logger.
    Beam runs in a process of its own, so a script needs no `if __name__ == "__main__"` guard.

    Args:
        source: A source such as `Images(...)`, a `Recipe`, the path of a recipe file, the folder of
            a dataset to build again, a dict of arrays, an iterable of dicts, or a `Split`, whose
            types and class names are kept.
        output: The dataset's folder. A recipe names its own.
        function: Takes each example as a dict, and returns the dict to store, a list of several, or
            None to leave the example out. It may also be a class, or `"MODULE:NAME"`. A later build
            calls it only for new or changed examples.
        allow_function: Imports and runs the function that a recipe file or a dataset names.
        **settings: Any setting of `Recipe`, such as `val_ratio`. Arrays and dicts in memory also
            take `label`, `task`, `classes`, `key` and `drop`, as `Arrays` does.
    """
    from recordmill.readers.dataset import open_unchecked

    recipe = make_recipe(source, output, allow_function or bool(function), **settings)
    summary, changed = run_recipe(recipe, data=source, function=function)
    if changed:
        log_findings(summary)
    # Unlike `open`, this does not keep the next build's `keep` from pruning it, until it is read.
    dataset = open_unchecked(summary.path)
    dataset.check()
    return dataset


def dry_run(source: Buildable, output: Path | None = None, **settings: Any) -> Summary:
    """Return the `Summary` of what `build` would make, and write nothing to `output`.

    It decodes no new image or recording, so its counts may include damaged files. It calls no
    function.
    """
    function, is_allowed = settings.pop("function", None), settings.pop("allow_function", False)
    recipe = make_recipe(source, output, is_allowed or bool(function), **settings)
    return run_recipe(recipe, data=source, function=function, dry_run=True).summary


def make_recipe(
    source: Buildable, output: Path | None = None, may_import: bool = False, /, **settings: Any
) -> Recipe:
    """Return the recipe that the arguments of `build` spell."""
    if isinstance(source, str | os.PathLike):
        path = without_tag(absolute(source))
        if earlier := _recipe_of_dataset(path):
            settings |= _added_to(earlier, settings)
        source = earlier or _read_recipe(path)
        if source.function and not (may_import or settings.get("function")):
            name = printable(shlex.quote(source.function))
            raise UsageError(
                f"{printable(path)} names the function {name}, and no file may run code by itself. "
                f"If you trust it, pass --function {name} or --allow-function."
            )
    if isinstance(source, Recipe):
        return dataclasses.replace(source, output=output or source.output, **settings)
    if output is None:
        raise UsageError("Expected an output folder after the source.")
    if isinstance(source, Iterable):
        own = {name: settings.pop(name) for name in _OF_EXAMPLES & settings.keys()}
        source = Examples("memory", **own)
    return Recipe(source, output, **settings)


def run_recipe(
    recipe: Recipe,
    *,
    data: Any = None,
    function: Function | str | None = None,
    dry_run: bool = False,
    on_event: OnEvent | None = None,
) -> Outcome:
    """Run a recipe. `data` is the examples of a source that is in memory."""
    recipe, code = _with_code(recipe, function)
    if dry_run:
        return Outcome(preview(recipe, data), changed=False)
    job = plan_job(recipe, function=code)
    if job.runner.detached:
        raise UsageError(
            "recordmill.build waits for its dataset, so it cannot take Beam's --dry_run, "
            "--template_location or --no_wait_until_finish. Use the command line for those."
        )
    return build_version(job, recipe, data, on_event or (lambda event: None))


def submit(recipe: Recipe) -> Submission:
    """Hand a recipe's job to its runner, and do not wait for it."""
    recipe, code = _with_code(recipe, None)
    return detach(plan_job(recipe, function=code))


def _with_code(recipe: Recipe, given: Function | str | None) -> tuple[Recipe, bytes | None]:
    recipe, function = with_function(with_model(recipe), given)
    return recipe, pickled(function, runner_of(recipe.beam_args).elsewhere) if function else None


def _recipe_of_dataset(path: str) -> Recipe | None:
    """Return the recipe of a dataset's last build, or of one version, if `path` is either."""
    output, name = posixpath.split(path)
    if version := newest_published(path):
        output, file = path, last_recipe_file(path, version)
    elif is_version_name(name) and is_dataset(path):
        file = f"{path}/{RECIPE}"
    else:
        return None
    if not storage_for(file).stat(file):
        raise CorruptDataError(
            f"{printable(file)} is missing. Repeat the command that built it, with --rebuild."
        )
    # The dataset may have been moved or copied since its recipe was written.
    return dataclasses.replace(_read_recipe(file), output=output)


def _added_to(earlier: Recipe, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the repeatable settings with their earlier values too, so that no cleaning is lost."""
    given = dataclasses.replace(earlier, **settings)  # It checks their types.
    joined: dict[str, Any] = {}
    for name in settings:
        then, now = getattr(earlier, name), getattr(given, name)
        if isinstance(then, Mapping):
            joined[name] = {**then, **now}
        elif name in ("drop_class", "retire_class"):
            joined[name] = (*then, *now)
    return joined


def _read_recipe(path: str) -> Recipe:
    try:
        data = read_file(path, 0, _MAX_RECIPE_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"{printable(path)}: {error.strerror}. Expected a recipe file, a dataset's folder or, "
            "in Python, a source such as recordmill.Images(...)."
        ) from None
    if len(data) > _MAX_RECIPE_BYTES:
        raise UsageError(
            f"{printable(path)} is over the limit of {_MAX_RECIPE_BYTES:,} bytes for a recipe file."
        )
    folder = posixpath.dirname(path)
    return from_toml(data, printable(path)).with_paths(lambda inner: absolute(inner, folder))
