"""The commands. Each imports what it needs when it runs, so that `--help` stays quick."""

import dataclasses
import itertools
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

from recordmill.cli.options import (
    ArrayFlags,
    BuildFlags,
    DryRun,
    Flags,
    ImageFlags,
    Json,
    TableFlags,
    TensorFlags,
)
from recordmill.text import counted
from recordmill.version import VERSION

if TYPE_CHECKING:
    from recordmill.readers.foreign import Foreign
    from recordmill.schemas.recipe import Recipe

app = App(
    name="recordmill",
    help="Turn raw files into a sharded TFRecord dataset that describes itself.",
    help_epilogue="--debug shows tracebacks and Beam's log. What follows -- goes to Beam.",
    help_format="plaintext",
    version=VERSION,
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)

BeamArgs = Annotated[tuple[str, ...], Parameter(parse=False)]
DatasetPath = Annotated[
    str, Parameter(help="An OUTPUT folder, one version's folder in it, or any TFRecords.")
]


@app.command(sort_key=0)
def images(
    source: str,
    output: str,
    /,
    *,
    pixels: ImageFlags | None = None,
    flags: BuildFlags | None = None,
    dry_run: DryRun = False,
    json: Json = False,
    beam_args: BeamArgs = (),
) -> None:
    """Build a dataset from image files.

    Args:
        source: A folder, a file, an archive or a quoted glob.
        output: The folder that holds the dataset's versions.
    """
    _build(_recipe("images", source, output, pixels, flags), beam_args, dry_run, json)


@app.command(sort_key=1)
def table(
    source: str,
    output: str,
    /,
    *,
    cells: TableFlags | None = None,
    flags: BuildFlags | None = None,
    dry_run: DryRun = False,
    json: Json = False,
    beam_args: BeamArgs = (),
) -> None:
    """Build a dataset from CSV, Parquet, JSON Lines or Excel files.

    Args:
        source: A file, a folder, an archive or a quoted glob.
        output: The folder that holds the dataset's versions.
    """
    _build(_recipe("table", source, output, cells, flags), beam_args, dry_run, json)


@app.command(sort_key=2)
def arrays(
    source: str,
    output: str,
    /,
    *,
    tensors: ArrayFlags | None = None,
    flags: BuildFlags | None = None,
    dry_run: DryRun = False,
    json: Json = False,
    beam_args: BeamArgs = (),
) -> None:
    """Build a dataset from NumPy files, pickles, IDX files or binary records.

    Args:
        source: A file, a folder, an archive or a quoted glob.
        output: The folder that holds the dataset's versions.
    """
    _build(_recipe("arrays", source, output, tensors, flags), beam_args, dry_run, json)


@app.command(sort_key=3)
def records(
    source: str,
    output: str,
    /,
    *,
    tensors: TensorFlags | None = None,
    flags: BuildFlags | None = None,
    dry_run: DryRun = False,
    json: Json = False,
    beam_args: BeamArgs = (),
) -> None:
    """Build a dataset from TFRecords that another tool wrote.

    Args:
        source: A file, a folder, an archive or a quoted glob.
        output: The folder that holds the dataset's versions.
    """
    _build(_recipe("records", source, output, tensors, flags), beam_args, dry_run, json)


@app.command(sort_key=4)
def run(
    recipe: str,
    /,
    *,
    flags: BuildFlags | None = None,
    dry_run: DryRun = False,
    json: Json = False,
    beam_args: BeamArgs = (),
) -> None:
    """Build a dataset from a recipe file. Flags override it.

    Args:
        recipe: A TOML file, such as the recipe.toml of any version.
    """
    from recordmill.pipelines.api import make_recipe

    _build(make_recipe(recipe, **(flags or BuildFlags()).given()), beam_args, dry_run, json)


@app.command(sort_key=5)
def info(dataset: DatasetPath, /, *, json: Json = False) -> None:
    """Show a dataset's splits, classes and features."""
    from recordmill.cli import printing
    from recordmill.schemas.summary import summarize
    from recordmill.store.split_reader import SplitReader
    from recordmill.store.versions import open_version

    if foreign := _foreign(dataset):
        printing.print_summary(foreign.summary, foreign.summary.path, json)
        return
    version = open_version(dataset)
    for split in version.manifest.splits:
        SplitReader(version, split).check_ends()
    printing.print_summary(summarize(*version), version.path, json)


@app.command(sort_key=6)
def head(
    dataset: DatasetPath,
    /,
    *,
    split: str | None = None,
    count: Annotated[int, Parameter(alias="-n")] = 10,
    json: Json = False,
) -> None:
    """Show the first examples of a split.

    Args:
        split: The first split, usually train, by default.
        count: How many. 10 by default.
    """
    from recordmill.cli import printing
    from recordmill.readers.dataset import open
    from recordmill.readers.values import without_missing
    from recordmill.schemas.settings import refuse

    if count < 1:
        refuse("count", count, "at least 1")
    examples: Iterable[dict[str, Any]]
    if foreign := _foreign(dataset):
        summary, schema = foreign.summary, foreign.schema
        name = split or next(iter(summary.splits))
        if name not in summary.splits:
            refuse("split", name, f"one of {', '.join(summary.splits)}")
        examples = foreign.examples(name)
    else:
        data = open(dataset)
        chosen = data[name := split or next(iter(data))]
        summary, schema = data.summary, chosen.schema
        examples = (without_missing(example, schema) for example in chosen)
    printing.print_examples(itertools.islice(examples, count), name, schema, summary, json)


@app.command(sort_key=7)
def verify(dataset: DatasetPath, /, *, expect: str | None = None, json: Json = False) -> None:
    """Check every checksum, count and record of a dataset.

    Args:
        expect: A schema.json whose features the dataset must have.
    """
    from recordmill.cli import printing
    from recordmill.readers.verification import verify

    printing.print_verified(verify(dataset, expect=expect), json)


@app.command(sort_key=8)
def export(
    dataset: str,
    output: str = "export",
    /,
    *,
    to: Literal["npz", "pkl", "parquet", "images"],
    split: str | None = None,
    json: Json = False,
) -> None:
    """Write a dataset in another format.

    Args:
        dataset: An OUTPUT folder, or one version's folder in it.
        output: A new folder to write to. export by default.
        to: The format.
        split: Only this split.
    """
    from recordmill.cli import printing
    from recordmill.readers.dataset import open
    from recordmill.readers.exporting import export

    data = open(dataset)
    paths = export(data.path, output, to=to, split=split)
    printing.print_result([f"Wrote {path}" for path in paths], data.summary, json, exported=paths)


@app.command(sort_key=9)
def diff(dataset: str, newer: str | None = None, /, *, json: Json = False) -> None:
    """Show what changed between two versions: examples, schema, classes and features.

    Args:
        dataset: An OUTPUT folder or one version's. Alone, it is compared with the version before.
        newer: The version to compare it with.
    """
    from recordmill.cli import differences, printing
    from recordmill.readers.comparing import diff
    from recordmill.schemas.summary import summarize
    from recordmill.store.versions import open_version

    found = diff(dataset, newer)
    summary = summarize(*open_version(found.new))
    printing.print_result(differences.lines(found), summary, json, **differences.fields(found))


@app.command(sort_key=10)
def prune(
    dataset: str,
    /,
    *,
    keep: Annotated[int, Parameter(metavar="N")],
    dry_run: bool = False,
    json: Json = False,
) -> None:
    """Remove old versions, and what dead runs left behind.

    Args:
        dataset: An OUTPUT folder.
        keep: How many of the newest versions to keep.
        dry_run: Only show what would be removed.
    """
    from recordmill.cli import printing
    from recordmill.formats.files import absolute
    from recordmill.schemas.summary import summarize
    from recordmill.store.pruning import prune
    from recordmill.store.versions import newest_version, open_version

    removed = prune(dataset, keep=keep, dry_run=dry_run)
    lines = [f"{'Would remove' if dry_run else 'Removed'} {path}" for path in removed]
    newest = newest_version(absolute(dataset))
    summary = summarize(*open_version(newest)) if newest else None
    printing.print_result(lines or ["Nothing to remove."], summary, json, removed=removed)


def _foreign(path: str) -> "Foreign | None":
    from recordmill.store.versions import is_dataset

    if is_dataset(path):  # Then `info` need not import what reads any records.
        return None

    from recordmill.readers.foreign import open_foreign

    return open_foreign(path)


def _recipe(kind: str, path: str, output: str, own: Flags | None, flags: Flags | None) -> "Recipe":
    from recordmill.schemas.recipe import SOURCES, Recipe

    source = SOURCES[kind](path, **(own or Flags()).given())
    return Recipe(source, output, **(flags or Flags()).given())


def _build(recipe: "Recipe", beam_args: tuple[str, ...], dry_run: bool, json: bool) -> None:
    from recordmill.cli import printing
    from recordmill.cli.progress import show_progress
    from recordmill.pipelines.api import run_recipe, submit
    from recordmill.pipelines.runners import runner_of

    started = time.monotonic()
    recipe = dataclasses.replace(recipe, beam_args=(*recipe.beam_args, *beam_args))
    if (runner := runner_of(recipe.beam_args)).detached and not dry_run:
        printing.print_submitted(submit(recipe), runner.rehearses, json)
        return
    with show_progress(recipe.source.unit) as on_event:
        summary, changed = run_recipe(recipe, dry_run=dry_run, on_event=on_event)
    if not (changed or dry_run):
        printing.print_result(
            [f"Nothing changed: {summary.path} is current."], summary, json, changed=False
        )
        return
    title = f"Published {summary.path} in {time.monotonic() - started:.1f} s"
    if dry_run:
        title = f"A build would publish {summary.path}"
        title += ", less any file that does not decode" if not summary.processed else ""
        title += ", if anything has changed" if summary.version != 1 else ""
    elif summary.version != 1:
        title += f", after reading {counted(summary.processed, 'file')}"
    printing.print_summary(summary, title, json, changed=changed)
