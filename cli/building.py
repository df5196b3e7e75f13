"""The commands that build. Each imports what it needs when it runs, so `--help` stays quick."""

import dataclasses
import time
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from recordmill.cli.app import app
from recordmill.cli.build_flags import (
    ArrayBuildFlags,
    BuildFlags,
    DryRun,
    FileBuildFlags,
    ImageBuildFlags,
    Json,
    TableBuildFlags,
)
from recordmill.cli.file_flags import AudioFlags, ImageFlags
from recordmill.cli.flags import Flags, PathText
from recordmill.cli.table_flags import ArrayFlags, RecordFlags, TableFlags
from recordmill.text import counted

if TYPE_CHECKING:
    from recordmill.schemas.recipe import Recipe

Source = Annotated[PathText, Parameter(help="A folder, a file, an archive or a quoted glob.")]
Output = Annotated[
    PathText, Parameter(help="The dataset's folder. Each build adds a version to it, from v0001.")
]
BeamArgs = Annotated[tuple[str, ...], Parameter(parse=False)]

_EPILOGUE = (
    "--debug shows tracebacks and Beam's log. Arguments after -- go to Apache Beam, as in\n"
    "-- --runner=FlinkRunner."
)


@app.command(sort_key=0, help_epilogue=_EPILOGUE)
def images(
    source: Source,
    output: Output,
    /,
    *,
    pixels: ImageFlags | None = None,
    flags: ImageBuildFlags | None = None,
    dry_run: DryRun = False,
    json: Json = False,
    beam_args: BeamArgs = (),
) -> None:
    """Build a dataset from images, with their labels, boxes or masks.

    For example:
      recordmill images fruit fruit-64 --size 64
      recordmill images orchard ripe --labels orchard/train.csv --size 64
      recordmill images baskets boxes --size 128 --resize pad
    """
    _build(_recipe("images", source, output, pixels, flags), beam_args, dry_run, json)


@app.command(sort_key=1, help_epilogue=_EPILOGUE)
def audio(
    source: Source,
    output: Output,
    /,
    *,
    sound: AudioFlags | None = None,
    flags: FileBuildFlags | None = None,
    dry_run: DryRun = False,
    json: Json = False,
    beam_args: BeamArgs = (),
) -> None:
    """Build a dataset from WAV, FLAC, OGG or MP3 files.

    For example:
      recordmill audio calls calls-16k --sample-rate 16000 --duration 1
      recordmill audio calls by-name --sample-rate 8000 --label-pattern '^([a-z]+)_'
    """
    _build(_recipe("audio", source, output, sound, flags), beam_args, dry_run, json)


@app.command(sort_key=2, help_epilogue=_EPILOGUE)
def table(
    source: Source,
    output: Output,
    /,
    *,
    cells: TableFlags | None = None,
    flags: TableBuildFlags | None = None,
    dry_run: DryRun = False,
    json: Json = False,
    beam_args: BeamArgs = (),
) -> None:
    """Build a dataset from CSV, Parquet, JSON Lines or Excel files.

    For example:
      recordmill table harvest/train.csv grades --label grade --key id
      recordmill table harvest weights --label weight --drop id,grade
    """
    _build(_recipe("table", source, output, cells, flags), beam_args, dry_run, json)


@app.command(sort_key=3, help_epilogue=_EPILOGUE)
def arrays(
    source: Source,
    output: Output,
    /,
    *,
    tensors: ArrayFlags | None = None,
    flags: ArrayBuildFlags | None = None,
    dry_run: DryRun = False,
    json: Json = False,
    beam_args: BeamArgs = (),
) -> None:
    """Build a dataset from NumPy files, pickles, IDX files or binary records.

    For example:
      recordmill arrays fruit.npz fruit-arrays --label y
      recordmill arrays fruit.npz fruit-png --label y --image x --encoding png
    """
    _build(_recipe("arrays", source, output, tensors, flags), beam_args, dry_run, json)


@app.command(sort_key=4, help_epilogue=_EPILOGUE)
def records(
    source: Source,
    output: Output,
    /,
    *,
    tensors: RecordFlags | None = None,
    flags: BuildFlags | None = None,
    dry_run: DryRun = False,
    json: Json = False,
    beam_args: BeamArgs = (),
) -> None:
    """Build a dataset from TFRecords that another tool wrote.

    For example:
      recordmill records old.tfrecord converted --label label
      recordmill records old.tfrecord shaped --feature image=uint8:32x32x3
    """
    _build(_recipe("records", source, output, tensors, flags), beam_args, dry_run, json)


@app.command(sort_key=5, help_epilogue=_EPILOGUE)
def run(
    recipe: PathText,
    /,
    *,
    flags: ImageBuildFlags | None = None,
    dry_run: DryRun = False,
    json: Json = False,
    beam_args: BeamArgs = (),
) -> None:
    """Build a dataset again, or build one from a recipe file.

    For example:
      recordmill run fruit-64
      recordmill run fruit-64 --rebuild --keep 7
      recordmill run fruit-64/v0001/recipe.toml --dry-run

    Args:
        recipe: A dataset's folder, to repeat its last build, or a TOML file of settings.
    """
    from recordmill.pipelines.api import make_recipe

    _build(make_recipe(recipe, **(flags or BuildFlags()).given()), beam_args, dry_run, json)


def is_source_flag(flag: str) -> bool:
    """Whether a flag says how to read some kind of source."""
    kinds = ImageFlags, AudioFlags, TableFlags, ArrayFlags, RecordFlags
    name = flag.removeprefix("--").removeprefix("no-").replace("-", "_")
    return any(name == field.name for kind in kinds for field in dataclasses.fields(kind))


def _recipe(
    kind: str, path: PathText, output: PathText, own: Flags | None, flags: Flags | None
) -> "Recipe":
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
    path = printing.shown(summary.path)
    if not (changed or dry_run):
        said = [f"Nothing changed: {path} is current."]
        printing.print_result(said, summary, json, changed=False, dry_run=False)
        return
    title = f"Published {path} in {time.monotonic() - started:.1f} s"
    if dry_run:
        title = f"A build would publish {path}"
        title += ", if anything has changed" if summary.version != 1 else ""
        title += ". The counts may include damaged files" if not summary.processed else ""
    elif summary.version != 1:
        read = counted(summary.processed, "file")
        title += f", after reading {read}" if summary.processed else ", from the stored records"
    printing.print_summary(summary, title, json, changed=changed, dry_run=dry_run)
    if not json:
        printing.print_next_step(summary, dry_run)
