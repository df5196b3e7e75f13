"""A dataset card: one Markdown page on what a dataset holds, and how it was made."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import yaml

from recordmill.readers.dataset import Dataset, open
from recordmill.readers.previews import MARK, write_preview
from recordmill.store.parts import read_rejects
from recordmill.store.recorded import recorded_settings
from recordmill.text import counted, printable, shortened

_MOST_ROWS = 100
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)|^[#=+-]|:(?=//)")
_CAUSES = {
    "invalid": "Damaged, too small, or without a value that is needed",
    "unreadable": "Could not be read",
    "duplicate": "A copy of another example",
    "near_duplicate": "Nearly the same as another image",
    "leak": "Would be in train, but has a copy or its person in another split",
    "excluded": "Excluded by a correction, or of a class that was dropped",
    "filtered": "Left out by the function",
}
_LOADING = """\
import recordmill

data = recordmill.open({name!r})  # As NumPy values, or for PyTorch.
batches = recordmill.load({name!r}, {split!r}, batch_size=32)  # For TensorFlow."""


def card(dataset: str | os.PathLike[str], output: str | os.PathLike[str] = "card.md") -> str:
    """Write a Markdown page that describes a dataset, and return its path.

    Args:
        dataset: A dataset's folder, which means its newest version, or one version's folder.
        output: The file to write.
    """
    return write_preview(output, card_text(open(dataset)).encode())


def card_text(data: Dataset, loading: str = _LOADING) -> str:
    """Return the page. It names no folder above a source, and no example."""
    version, summary = data._described(), data.summary
    settings = recorded_settings(version)
    name = posixpath.basename(re.sub(r"/v\d{4,}$", "", data.path))
    about = {"pretty_name": name} | {it: settings[it] for it in ["license"] if it in settings}
    lines = ["---", f"# {MARK}", yaml.safe_dump(about).strip(), "---", "", f"# {_plain(name)}", ""]
    if "description" in settings:
        lines += [*map(_plain, settings["description"].splitlines()), ""]
    paths = [settings["path"], *settings.get("splits", {}).values()]
    tokenizer = data.schema.tokenizer or None
    facts = {
        "Version": f"{data.version}, with the digest {data.digest}",
        "Examples": f"{sum(summary.splits.values()):,}"
        + (", a part of that version" if data._is_narrowed else ""),
        "License": settings.get("license", "not stated"),
        "Sources": f"{', '.join(map(posixpath.basename, paths))} ({settings['kind']})",
        "Function": settings.get("function"),
        "Tokenizer": tokenizer and f"{posixpath.basename(tokenizer.name)} ({tokenizer.digest})",
        "Built": f"{version.manifest.created[:10]}, by {version.manifest.created_by}",
    }
    lines += [f"- **{title}:** {_plain(text)}" for title, text in facts.items() if text]
    lines += _table(
        "Splits", ["Split", "Examples"], ((it, f"{n:,}") for it, n in summary.splits.items())
    )
    roles = {data.schema.label: "the label", data.schema.key: "the key"}
    features = (
        (
            it,
            kind.describe(),
            roles.get(it, ""),
            f"{summary.missing.get(it, 0):,}" * (not data._is_narrowed),
        )
        for it, kind in summary.features.items()
    )
    lines += _table("Features", ["Feature", "Type", "Role", "Missing"], features)
    counts = summary.class_counts
    shares = ([f"{n:,} ({n / (sum(each) or 1):.1%})" for n in each] for each in counts.values())
    classes = zip(range(len(summary.classes)), summary.classes, *shares, strict=True)
    lines += _table("Class balance", ["Id", "Class", *counts], classes)
    lines += _table("What was left out", ["Inputs", "Why"], _left_out(data))
    code = loading.format(name=name, split=next(iter(data)))
    return "\n".join([*lines, "", "## How to load it", "", "````python", code, "````", ""])


def _left_out(data: Dataset) -> Iterator[tuple[str, str]]:
    version = data._described()
    for cause, count in Counter(it.cause for it in read_rejects(version)).most_common():
        yield f"{count:,}", _CAUSES[cause]
    if ignored := version.manifest.inputs.ignored:
        yield f"{ignored:,}", "Not an input, or without a label"
    for erasure in version.manifest.erasures or ():
        yield f"{erasure.records:,}", f"Erased on {erasure.time[:10]}"


def _table(title: str, header: list[str], rows: Iterable[Iterable[object]]) -> list[str]:
    lines = [f"| {' | '.join(map(_plain, row))} |" for row in (header, *rows)]
    more = (
        ["", f"And {counted(rest, 'more row')}."]
        if (rest := len(lines) - 1 - _MOST_ROWS) > 0
        else []
    )
    rule = "|---" * len(header) + "|"
    return (
        ["", f"## {title}", "", lines[0], rule, *lines[1 : _MOST_ROWS + 1], *more]
        if lines[1:]
        else []
    )


def _plain(value: object) -> str:
    """Return a user's text so that Markdown shows it, and does not obey it."""
    return _MARKUP.sub(r"\\\g<0>", printable(shortened(value, 10_000)))
