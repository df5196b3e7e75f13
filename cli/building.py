"""The commands that build. Each imports what it needs when it runs, so `--help` stays quick."""

import dataclasses
import inspect
import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from cyclopts import Parameter

from recordmill.cli.app import app
from recordmill.cli.flags import HEADINGS, PathText, flag_fields, parameter, read_settings
from recordmill.schemas.flags import COMMON, RUN, flag_name
from recordmill.schemas.recipe import SOURCES, Recipe
from recordmill.text import counted

Source = Annotated[PathText, Parameter(help="A folder, a file, an archive or a quoted glob.")]
Output = Annotated[
    PathText, Parameter(help="The dataset's folder. Each build adds a version to it, from v0001.")
]
DryRun = Annotated[
    bool, Parameter(group=HEADINGS[RUN], help="Show what the build would do, and write nothing.")
]
Json = Annotated[bool, Parameter(group=HEADINGS[RUN], help="Print the result as JSON.")]
AllowFunction = Annotated[
    bool,
    Parameter(group=HEADINGS[RUN], help="Import and run the --function that the recipe names."),
]
BeamArgs = Annotated[tuple[str, ...], Parameter(parse=False)]

_EPILOGUE = (
    "--debug shows tracebacks and Beam's log. Arguments after -- go to Apache Beam, as in\n"
    "-- --runner=FlinkRunner."
)

# All commands accept the same flags for a recipe. The help shows those that apply to the data.
_HIDDEN = Parameter(show=False)
_FOR_TABLES = {"feature_names": _HIDDEN}
_FOR_ARRAYS = _FOR_TABLES | {"min_size": _HIDDEN}
_WITHOUT_PHOTOS = _FOR_ARRAYS | {"embed": _HIDDEN}
_FOR_VIDEO = {
    "near_duplicates": Parameter(
        help="What to do with videos that look the same: group keeps them in one split (the "
        "default), and report only lists them. drop is not for video.",
    )
}
_FOR_SOUND = dict.fromkeys(("near_duplicates", "near_duplicate_threshold"), _HIDDEN)
_FOR_FILES = {
    "group_by": Parameter(
        metavar="COLUMN|REGEX",
        help="Keep files in the same split if they have the same value in this column of the label "
        "file, or if this pattern finds the same text in their paths.",
    )
}


def _common(*names: str) -> dict[str, Parameter]:
    return dict.fromkeys(names, Parameter(group=HEADINGS[COMMON]))


def _add_command(
    name: str, function: Callable[..., None], changes: Mapping[str, Parameter], sort_key: int
) -> None:
    """Add a command whose `**flags` are the settings of a recipe, and of any source of its name."""
    fields = flag_fields(SOURCES[name]) if name in SOURCES else []
    flags = [parameter(it, changes.get(it.name)) for it in fields + flag_fields(Recipe)]
    *own, _ = inspect.signature(function).parameters.values()
    signature = inspect.Signature(sorted([*flags, *own], key=lambda it: it.kind))
    function.__signature__ = signature  # type: ignore[attr-defined]
    app.command(function, name=name, sort_key=sort_key, help_epilogue=_EPILOGUE)


def _add_source(kind: str, changes: Mapping[str, Parameter], help: str) -> None:
    def build(
        source: Source,
        output: Output,
        /,
        *,
        dry_run: DryRun = False,
        json: Json = False,
        beam_args: BeamArgs = (),
        **flags: Any,
    ) -> None:
        settings = SOURCES[kind](source, **read_settings(SOURCES[kind], flags))
        _build(Recipe(settings, output, **read_settings(Recipe, flags)), beam_args, dry_run, json)

    build.__doc__ = help
    _add_command(kind, build, changes, sort_key=list(SOURCES).index(kind))


_add_source(
    "images",
    _FOR_FILES | _common("size", "resize", "labels", "annotations", "val_ratio", "test_ratio"),
    """Build a dataset from images, with their labels, boxes or masks.

    For example:
      recordmill images fruit fruit-64 --size 64
      recordmill images orchard ripe --labels orchard/train.csv --size 64
      recordmill images baskets boxes --size 128 --resize pad
    """,
)
_add_source(
    "audio",
    _FOR_FILES
    | _WITHOUT_PHOTOS
    | _FOR_SOUND
    | _common("sample_rate", "duration", "labels", "val_ratio", "test_ratio"),
    """Build a dataset from WAV, FLAC, OGG or MP3 files.

    For example:
      recordmill audio calls calls-16k --sample-rate 16000 --duration 1
      recordmill audio calls by-name --sample-rate 8000 --label-pattern '^([a-z]+)_'
    """,
)
_add_source(
    "video",
    _FOR_FILES
    | _WITHOUT_PHOTOS
    | _FOR_VIDEO
    | _common("size", "frames", "labels", "val_ratio", "test_ratio"),
    """Build a dataset from MP4, MOV, AVI, WebM or other video files.

    For example:
      recordmill video moves moves-32 --size 32 --frames 8
      recordmill video moves moves-clips --size 32 --fps 8 --clip 0.5
    """,
)
_add_source(
    "text",
    _FOR_FILES | _WITHOUT_PHOTOS | _common("labels", "tokenizer", "val_ratio", "test_ratio"),
    """Build a dataset from text files. Each file is an example.

    For example:
      recordmill text reviews reviews-text
      recordmill text reviews reviews-test --test-ratio 0.1 --near-duplicates drop
    """,
)
_add_source(
    "table",
    _FOR_TABLES,
    """Build a dataset from CSV, Parquet, JSON Lines or Excel files.

    For example:
      recordmill table harvest/train.csv grades --label grade --key id
      recordmill table harvest weights --label weight --drop id,grade
    """,
)
_add_source(
    "arrays",
    _FOR_ARRAYS,
    """Build a dataset from NumPy files, pickles, IDX files or binary records.

    For example:
      recordmill arrays fruit.npz fruit-arrays --label y
      recordmill arrays fruit.npz fruit-png --label y --image x --encoding png
    """,
)
_add_source(
    "records",
    _WITHOUT_PHOTOS,
    """Build a dataset from TFRecords that another tool wrote.

    For example:
      recordmill records old.tfrecord converted --label label
      recordmill records old.tfrecord shaped --feature image=uint8:32x32x3
    """,
)


def run(
    recipe: PathText,
    /,
    *,
    allow_function: AllowFunction = False,
    dry_run: DryRun = False,
    json: Json = False,
    beam_args: BeamArgs = (),
    **flags: Any,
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

    _build(
        make_recipe(recipe, None, allow_function, **read_settings(Recipe, flags)),
        beam_args,
        dry_run,
        json,
    )


_add_command("run", run, _FOR_FILES, sort_key=len(SOURCES))


def is_source_flag(flag: str) -> bool:
    """Whether a flag says how to read some kind of source."""
    names = [flag_name(field.name) for kind in SOURCES.values() for field in flag_fields(kind)]
    return flag.replace("--no-", "--").replace("_", "-") in names


def _build(recipe: Recipe, beam_args: tuple[str, ...], dry_run: bool, json: bool) -> None:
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
        title += ". These examples have not been through the function" if recipe.function else ""
        title += ". The counts may include damaged files" if not summary.processed else ""
    elif summary.version != 1:
        read = counted(summary.processed, "file")
        title += f", after reading {read}" if summary.processed else ", from the stored records"
    printing.print_summary(summary, title, json, changed=changed, dry_run=dry_run)
    if not json:
        printing.print_next_step(summary, dry_run, bool(recipe.series))
