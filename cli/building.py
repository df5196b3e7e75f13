"""The commands that build. Each imports what it needs when it runs, so `--help` stays quick."""

import dataclasses
import time
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from recordmill.cli.app import app
from recordmill.cli.options import (
    ArrayFlags,
    AudioFlags,
    BuildFlags,
    DryRun,
    Flags,
    ImageFlags,
    Json,
    RecordFlags,
    TableFlags,
)
from recordmill.text import counted

if TYPE_CHECKING:
    from recordmill.schemas.recipe import Recipe

BeamArgs = Annotated[tuple[str, ...], Parameter(parse=False)]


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
def audio(
    source: str,
    output: str,
    /,
    *,
    sound: AudioFlags | None = None,
    flags: BuildFlags | None = None,
    dry_run: DryRun = False,
    json: Json = False,
    beam_args: BeamArgs = (),
) -> None:
    """Build a dataset from WAV, FLAC, OGG or MP3 files.

    Args:
        source: A folder, a file, an archive or a quoted glob.
        output: The folder that holds the dataset's versions.
    """
    _build(_recipe("audio", source, output, sound, flags), beam_args, dry_run, json)


@app.command(sort_key=2)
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


@app.command(sort_key=3)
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


@app.command(sort_key=4)
def records(
    source: str,
    output: str,
    /,
    *,
    tensors: RecordFlags | None = None,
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


@app.command(sort_key=5)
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
            [f"Nothing changed: {summary.path} is current."],
            summary,
            json,
            changed=False,
            dry_run=False,
        )
        return
    title = f"Published {summary.path} in {time.monotonic() - started:.1f} s"
    if dry_run:
        title = f"A build would publish {summary.path}"
        title += ", less any file that does not decode" if not summary.processed else ""
        title += ", if anything has changed" if summary.version != 1 else ""
    elif summary.version != 1:
        title += f", after reading {counted(summary.processed, 'file')}"
    printing.print_summary(summary, title, json, changed=changed, dry_run=dry_run)
