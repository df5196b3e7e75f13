"""The commands that take a dataset. Like the others, they import what they need as they run."""

import itertools
import os
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from recordmill.cli.app import app
from recordmill.cli.flags import PathText, augment_settings
from recordmill.errors import UsageError
from recordmill.schemas.export_formats import ExportFormat
from recordmill.schemas.schema import Schema
from recordmill.schemas.settings import refuse
from recordmill.schemas.summary import Summary, summarize
from recordmill.text import printable

if TYPE_CHECKING:
    from recordmill.readers.foreign import Foreign

Dataset = Annotated[
    PathText, Parameter(help="A dataset's folder, one version's folder in it, or FOLDER@TAG.")
]
AnyRecords = Annotated[
    PathText,
    Parameter(help="A dataset's folder, one version's folder in it, or any TFRecord files."),
]
Json = Annotated[bool, Parameter(help="Print the result as JSON.")]
Splits = Annotated[
    str | None,
    Parameter(metavar="NAME", help="Only this split, or an expression such as 'train[:10%]+val'."),
]
Where = Annotated[
    str | None,
    Parameter(
        metavar="CONDITION", help="Only the examples that meet this, such as \"label = 'cat'\"."
    ),
]
Output = Annotated[PathText, Parameter(alias="-o")]
Predictions = Annotated[
    PathText | None,
    Parameter(
        metavar="FILE",
        help="A CSV file of a model's scores, to show which labels are likely wrong.",
    ),
]

_QUIET_TENSORFLOW = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}


@app.command(sort_key=6)
def info(dataset: AnyRecords, /, *, snippet: bool = False, json: Json = False) -> None:
    """Show a dataset's splits, classes and features.

    For example:
      recordmill info fruit-64
      recordmill info fruit-64 --snippet
      recordmill info old.tfrecord

    Args:
        snippet: Print TensorFlow code that reads the dataset without Recordmill.
    """
    from recordmill.cli import printing
    from recordmill.store.split_reader import SplitReader
    from recordmill.store.tags import tags_of
    from recordmill.store.versions import open_version

    if foreign := _foreign(dataset, "--snippet" if snippet else None):
        printing.print_summary(foreign.summary, printing.shown(foreign.summary.path), json)
        return
    version = open_version(dataset)
    for split in version.manifest.splits:
        SplitReader(version, split).check_ends()
    if snippet:
        from recordmill.readers.snippet import reading_snippet  # It imports the image decoders.

        code = reading_snippet(version)
        printing.print_result(code.splitlines(), summarize(*version), json, snippet=code)
    else:
        tags = tags_of(version)
        title = printing.shown(version.path) + "".join(f" @{it}" for it in tags)
        title += f", digest {version.manifest.digest}"
        printing.print_summary(summarize(*version), title, json, tags=tags)


@app.command(sort_key=7)
def head(
    dataset: AnyRecords,
    /,
    *,
    split: Splits = None,
    where: Where = None,
    count: Annotated[int | None, Parameter(alias="-n", metavar="N")] = None,
    image: Annotated[PathText | None, Parameter(metavar="FILE")] = None,
    augment: Annotated[
        list[str] | None, Parameter(consume_multiple=True, metavar="[NAME=VALUE,...]")
    ] = None,
    json: Json = False,
) -> None:
    """Show the first examples of train, or of any selection.

    For example:
      recordmill head fruit-64 --split val --count 3
      recordmill head fruit-64 --image grid.png

    Args:
        count: How many to show. 10 by default, 24 with --image, and 6 with --augment.
        image: Draw the examples, with their labels, in this .png or .jpg file.
        augment: With --image, also draw five augmented copies of each, as by flip,rotation=15.
    """
    from recordmill.cli import printing

    if augment is not None and image is None:
        raise UsageError("--augment needs --image FILE.png to draw in.")
    if count is None:
        count = 10 if image is None else 24 if augment is None else 6
    elif count < 1:
        refuse("count", count, "at least 1")
    split, examples, schema, summary = _examples(dataset, split, where)
    examples = itertools.islice(examples, count)
    if image is None:
        printing.print_examples(examples, split, schema, summary, json)
        return

    from recordmill.readers.contact_sheet import MAX_EXAMPLES, write_contact_sheet
    from recordmill.schemas.read_options import Augment

    if count > MAX_EXAMPLES:
        refuse("count", count, f"at most {MAX_EXAMPLES:,} with --image")
    for name, value in _QUIET_TENSORFLOW.items():
        os.environ.setdefault(name, value)
    changes = None if augment is None else Augment(**augment_settings(augment))
    path = write_contact_sheet(examples, schema, os.fspath(image), changes)
    printing.print_written([path], summary, json, split=split)


@app.command(sort_key=8)
def verify(
    dataset: AnyRecords,
    /,
    *,
    expect: Annotated[PathText | None, Parameter(metavar="FILE")] = None,
    json: Json = False,
) -> None:
    """Check every checksum, count and record of a dataset.

    For example:
      recordmill verify fruit-64
      recordmill verify fruit-64 --expect fruit-64/v0001/schema.json

    Args:
        expect: Also check that the dataset has the features of this schema.json.
    """
    from recordmill.cli import printing
    from recordmill.readers.verification import verify

    printing.print_verified(verify(dataset, expect=expect), json)


@app.command(sort_key=8.5)
def view(
    dataset: Dataset,
    /,
    *,
    split: Splits = None,
    where: Where = None,
    predictions: Predictions = None,
    corrections: Annotated[PathText | None, Parameter(metavar="FILE")] = None,
    port: Annotated[int, Parameter(metavar="N")] = 0,
    no_browser: bool = False,
) -> None:
    """Look at every example in a browser, and exclude or relabel some.

    For example:
      recordmill view fruit-64
      recordmill view fruit-64 --port 8080 --no-browser

    Args:
        corrections: The CSV file to save changes in. By default, the one that the last build
            read, or else corrections.csv in the dataset's folder.
        port: The port to listen on, for this machine only. By default, a free one.
        no_browser: Only print the address.
    """
    import webbrowser

    from recordmill.readers.dataset import open
    from recordmill.readers.report.page import Page
    from recordmill.readers.report.server import listen

    _foreign(dataset, "view")
    page = Page(open(dataset, split=split, where=where), predictions)
    server, address = listen(page, port, os.fspath(corrections) if corrections else None)
    print(address, flush=True)
    if not no_browser:  # A browser in the terminal would not return.
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.serve_forever()


@app.command(sort_key=9)
def report(
    dataset: Dataset,
    /,
    output: Output = "report.html",
    *,
    split: Splits = None,
    where: Where = None,
    predictions: Predictions = None,
    json: Json = False,
) -> None:
    """Write the page of `view` as one file, to send to someone.

    For example:
      recordmill report fruit-64
      recordmill report fruit-64 fruit.html

    Args:
        output: The file to write. report.html by default.
    """
    from recordmill.cli import printing
    from recordmill.readers.report.saving import report
    from recordmill.store.versions import open_version

    _foreign(dataset, "report")
    version = open_version(dataset)
    path = report(version.path, output, split=split, where=where, predictions=predictions)
    printing.print_written([path], summarize(*version), json)


@app.command(sort_key=10)
def export(
    dataset: Dataset,
    /,
    output: Output = "export",
    *,
    to: ExportFormat,
    split: Splits = None,
    where: Where = None,
    originals: bool = False,
    json: Json = False,
) -> None:
    """Write a dataset in another format.

    For example:
      recordmill export fruit-64 fruit-parquet --to parquet
      recordmill export fruit-64 val-files --to images --split val

    Args:
        output: A new or empty folder to write to. By default it is named export.
        to: The format to write.
        originals: Write the source's images at their own sizes, with annotations to match.
    """
    from recordmill.cli import printing
    from recordmill.pipelines.exporting import export
    from recordmill.readers.dataset import open

    _foreign(dataset, "export")
    data = open(dataset)
    written = export(data, output, to=to, split=split, where=where, originals=originals)
    printing.print_written(written, data.summary, json)


@app.command(sort_key=11)
def diff(dataset: PathText, other: PathText | None = None, /, *, json: Json = False) -> None:
    """Show what changed between two versions of a dataset.

    For example:
      recordmill diff fruit-64
      recordmill diff fruit-64 v0001
      recordmill diff fruit-64/v0001 fruit-64/v0002

    Args:
        dataset: A dataset's folder, which means its newest version, or one version's folder.
        other: A version's name, or a newer version's folder. By default, the version before.
    """
    from recordmill.cli import differences, printing
    from recordmill.readers.diff import diff
    from recordmill.store.versions import open_version

    for path in filter(None, (dataset, other)):
        _foreign(path, "diff")
    found = diff(dataset, other)
    summary = summarize(*open_version(found.new))
    printing.print_result(differences.lines(found), summary, json, **differences.fields(found))


@app.command(sort_key=12)
def card(dataset: Dataset, /, output: Output = "card.md", *, json: Json = False) -> None:
    """Write a Markdown page that describes a dataset.

    For example:
      recordmill card fruit-64
      recordmill card fruit-64/v0001 first.md

    Args:
        output: The file to write. card.md by default.
    """
    from recordmill.cli import printing
    from recordmill.readers.card import card
    from recordmill.store.versions import open_version

    _foreign(dataset, "card")
    printing.print_written([card(dataset, output)], summarize(*open_version(dataset)), json)


def _examples(
    dataset: PathText, split: str | None, where: str | None
) -> tuple[str, Iterable[dict[str, Any]], Schema, Summary]:
    """Return a split's name, its examples without what they lack, its schema, and a summary."""
    from recordmill.readers.dataset import open
    from recordmill.readers.values import read_examples

    if foreign := _foreign(dataset, None if where is None else "--where"):
        splits = foreign.summary.splits
        if (split := split or next(iter(splits))) not in splits:
            refuse("split", split, f"one of {', '.join(splits)}")
        return split, foreign.examples(split), foreign.schema, foreign.summary
    data = open(dataset, where=where)
    # What meets a condition is looked for in every split.
    names = [split] if split else list(data) if where else list(data)[:1]
    chosen = map(data.__getitem__, names)
    read = (read_examples(it.reader.blocks(), it.schema, fill=False, lazily=True) for it in chosen)
    first = data[names[0]]
    return (
        "+".join(names),
        itertools.chain.from_iterable(read),
        first.schema,
        summarize(*first.reader.version),
    )


def _foreign(path: PathText, refused_by: str | None = None) -> "Foreign | None":
    """Return the TFRecords at a path that is no dataset, unless something must refuse those."""
    from recordmill.store.versions import is_dataset

    if is_dataset(path):  # Then `info` need not import what reads any records.
        return None

    from recordmill.readers.foreign import open_foreign

    if (foreign := open_foreign(os.fspath(path))) and refused_by:
        raise UsageError(
            f"{refused_by} needs a dataset, but {printable(path)} holds TFRecords without a "
            "schema. Build a dataset from them with `recordmill records SOURCE OUTPUT`."
        )
    return foreign
