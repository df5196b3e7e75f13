"""Writes the reference of commands and of Python from the code, and the tutorial's notebook."""

import dataclasses
import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import docstring_parser
from markdown_it import MarkdownIt

import recordmill
from recordmill import transforms
from recordmill.cli.flags import Repeated
from recordmill.cli.main import app
from recordmill.pipelines.erasing import ErasedExamples
from recordmill.readers.detections import Detections
from recordmill.readers.diff import Difference
from recordmill.readers.history import History
from recordmill.readers.predictions import Predictions

DOCS = Path(__file__).parent
NOTICE = "<!-- docs/generate.py writes this page from the code. Do not edit it. -->"

SECTIONS = {
    "Building": "build dry_run Recipe Images Audio Video Texts Table Arrays Records Source",
    "Reading": "load Augment open Dataset Split Schema Summary",
    "Predicting": "Preprocessor",
    "Inspecting and managing": "report verify diff history card export tag prune erase",
    "Errors": "RecordmillError UsageError DataError RunError SchemaError CorruptDataError",
}
TRANSFORMS = "BuildDataset WriteDataset ReadDataset ReadExamples"
CONSTRUCTED = ["Preprocessor", *TRANSFORMS.split()]
"""The classes that users call, besides the dataclasses, whose settings have a table."""
COMMANDS = {
    "Recipe": "run",
    "Images": "images",
    "Audio": "audio",
    "Video": "video",
    "Texts": "text",
    "Table": "table",
    "Arrays": "arrays",
}
"""The command that has a flag for each of a class's settings."""
MEMBERS = {
    "Source": "read",
    "Dataset": "path version digest schema classes summary class_weights preprocess check",
    "Split": "features files image_ids where batches to_numpy to_torch to_arrow to_pandas "
    "embeddings predict decode_predictions records check",
    "Schema": "classes vocabulary",
    "Preprocessor": "dense_columns to_torch to_keras original_boxes",
    "Predictions": "to_csv",
    "Detections": "to_coco",
}


def documents() -> dict[str, str]:
    """Return the text of each file, by its path under docs/."""
    return {
        "reference/commands.md": "\n\n".join(commands_page()) + "\n",
        "reference/python.md": "\n\n".join(python_page()) + "\n",
        "tutorial.ipynb": json.dumps(notebook(), indent=1) + "\n",
    }


def commands_page() -> Iterator[str]:
    yield f"# Commands and flags\n\n{NOTICE}"
    yield (
        "`recordmill COMMAND --help` prints the same. The examples run in this order on the\n"
        "[sample files](../installing.md#the-sample-files), and on `old.tfrecord` from\n"
        "[Reuse old TFRecords](../guides/tfrecords.md). Every command also takes `--debug`, which\n"
        "shows tracebacks. A build passes the arguments after `--` [to Beam](cloud.md#runners)."
    )
    text = app.generate_docs("markdown").partition("**Commands**:\n\n")[2]
    text = re.sub(r"```console\n(.*)\n```", r"Usage: `\1`", text)
    yield re.sub(
        r"For example:\n((?:  .*\n)+)",
        lambda match: f"```sh\n{textwrap.dedent(match[1])}```\n",
        text,
    ).strip()


def python_page() -> Iterator[str]:
    yield f"# Python API\n\n{NOTICE}"
    yield "These names are in `recordmill`. `recordmill.__version__` is the release."
    for title, names in SECTIONS.items():
        yield f"## {title}"
        for name in names.split():
            yield from entry(getattr(recordmill, name))
    yield "## Returned objects\n\nYou get these from the functions above, and need not import them."
    for kind in Predictions, Detections, Difference, History, ErasedExamples:
        yield from entry(kind)
    yield "## Beam transforms\n\nThese are in `recordmill.transforms`."
    for name in TRANSFORMS.split():
        yield from entry(getattr(transforms, name))


def entry(value: Any) -> Iterator[str]:
    """Describe a function or a class, and a class's members."""
    name = value.__name__
    yield f"### {name}"
    if inspect.isfunction(value) or name in CONSTRUCTED:
        yield signature(name, value)
    yield from description(value)
    for member in MEMBERS.get(name, "").split():
        yield f"#### {name}.{member}"
        if inspect.isfunction(attribute := getattr(value, member)):
            yield signature(member, attribute)
        yield from description(attribute)


def signature(name: str, value: Any) -> str:
    """Return a call with its defaults. The types are left out, as they name private classes."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(value).parameters.values()
        if each.name != "self"
    ]
    call = textwrap.fill(f"{name}{inspect.Signature(parameters)}", 80, subsequent_indent="    ")
    return f"```text\n{call}\n```"


def description(value: Any) -> Iterator[str]:
    doc = docstring_parser.parse(inspect.getdoc(value) or "", docstring_parser.Style.GOOGLE)
    text = "\n\n".join(filter(None, [doc.short_description, doc.long_description]))
    yield re.sub(r"See\sdocs/(\S+\.md)", r"See [the manual](../\1)", text)
    described = {each.arg_name: each.description or "" for each in doc.params}
    if dataclasses.is_dataclass(value):
        yield table(("Setting", "Default", "Meaning"), settings(value, described))
    elif described:
        title = "Argument" if doc.params[0].args[0] == "param" else "Attribute"
        yield table((title, "Meaning"), ((f"`{name}`", text) for name, text in described.items()))
    if doc.raises:
        yield table(("Raises", "If"), ((f"`{it.type_name}`", it.description) for it in doc.raises))


def settings(kind: Any, described: dict[str, str]) -> Iterator[tuple[str, ...]]:
    """Yield a row for each setting. One that has no words of its own takes those of its flag."""
    own = {it.arg_name: it.description for it in docstring_parser.parse_from_object(kind).params}
    meanings = flag_help(COMMANDS.get(kind.__name__, "records")) | own | described
    for name, parameter in inspect.signature(kind.__init__).parameters.items():
        if name in ("self", "code"):
            continue
        default = repr(parameter.default).replace("<factory>", "{}")
        shown = "Required" if parameter.default is parameter.empty else f"`{default}`"
        yield f"`{name}`", shown, meanings[name]


def flag_help(command: str) -> dict[str, str]:
    """Return the help of a command's flags, reworded for their settings in Python."""
    found = {}
    for flag in app[command].assemble_argument_collection(parse_docstring=True):
        text = re.sub(
            r" (May be repeated|Repeat it for each field)\.", "", flag.parameter.help or ""
        )
        text = re.sub(r"--([a-z-]+)", lambda match: f"`{match[1].replace('-', '_')}`", text)
        if choices := flag.get_choices():
            text += " One of " + ", ".join(f'`"{choice}"`' for choice in choices) + "."
        elif (metavar := flag.parameter.metavar or "") == "COLUMN=A:1,B:0":
            text += " A dict of `COLUMN: {A: 1, B: 0}`."
        elif "=" in metavar:
            text += " A dict of `{}: {}`.".format(*metavar.split("=", 1))
        elif metavar == "A,B,..." or flag.hint == Repeated:
            text += " A list."
        found[flag.field_info.name] = text
    return found


def table(header: tuple[str, ...], rows: Iterable[tuple[Any, ...]]) -> str:
    lines = (" | ".join(" ".join(cell.split()) for cell in row) for row in (header, *rows))
    first, *others = (f"| {line} |" for line in lines)
    return "\n".join([first, "|---" * len(header) + "|", *others])


def notebook() -> dict[str, Any]:
    """Return the tutorial with its commands, files and Python as cells that run."""
    page = (DOCS / "tutorial.md").read_text()
    page = page.replace("This page is also [a notebook](tutorial.ipynb).", "Run it in `demo/`.")
    page = re.sub(r"\]\((?=[\w/-]+\.(md|png))", "](../docs/", page)
    lines, cells, start = page.splitlines(keepends=True), [], 0
    for fence in (token for token in MarkdownIt().parse(page) if token.type == "fence"):
        title = fence.info.partition(" title=")[2].strip('"')
        code = {"sh": f"%%bash\n{fence.content}", "python": fence.content}.get(fence.info)
        if not (code or title):
            continue
        cells.append({"cell_type": "markdown", "source": "".join(lines[start : fence.map[0]])})
        if title != "Output":
            source = code or f"%%writefile {title}\n{fence.content}"
            cells.append(
                {"cell_type": "code", "source": source, "outputs": [], "execution_count": None}
            )
        start = fence.map[1]
    cells.append({"cell_type": "markdown", "source": "".join(lines[start:])})
    return {
        "cells": [
            cell | {"metadata": {}, "source": cell["source"].lstrip().splitlines(keepends=True)}
            for cell in cells
            if cell["source"].strip()
        ],
        "metadata": {"kernelspec": {"display_name": "Python 3", "name": "python3"}},
        "nbformat": 4,
        "nbformat_minor": 4,
    }


if __name__ == "__main__":
    for path, text in documents().items():
        (DOCS / path).write_text(text)
