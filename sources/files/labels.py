"""Labels from a file's folder or name."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Generator, Hashable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from recordmill.features.document import DocumentCodec
from recordmill.formats import video
from recordmill.formats.audio import AUDIO_SUFFIXES
from recordmill.formats.images.signatures import IMAGE_SUFFIXES, suffix
from recordmill.formats.lists import Distinct, with_columns
from recordmill.reporting.findings import Finding, Question
from recordmill.schemas.class_changes import class_key
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.manifest import Label
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.files.table import (
    FileTable,
    decode_labels,
    encode_labels,
    files_in,
    rejects,
)
from recordmill.text import printable, quoted, search_key

ELIDED = "\u2026"

_DIGIT = re.compile(r"\d")
_PREFIX = re.compile(r"(.*?[^ ._-])[ ._-]+\(?\d+\)?|(\D*[^\W\d_])\(?\d+\)?")
_COPY = re.compile(r"(?<=\d)( ?\(\d+\)|( -)? copy( \(?\d+\)?)?)$", re.IGNORECASE)
_SUFFIXES = IMAGE_SUFFIXES | AUDIO_SUFFIXES | video.SUFFIXES | DocumentCodec.suffixes
_PLACEHOLDER = re.compile(
    r"test(ing)?([-_ ]?images)?|unknown|unlabell?ed|im(age|g)s?", re.IGNORECASE
)
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_FLOAT32_MAX = 3.4028235e38


def folder_of(name: str) -> str | None:
    """Return the top folder of a path under a split, if it is in one."""
    folder, slash, _ = name.partition("/")
    return class_key(folder) or None if slash else None


def prefix_of(name: str) -> str | None:
    """Return what comes before the number that ends a file's name: `cat` of `cat.0.jpg`."""
    match = _PREFIX.fullmatch(_COPY.sub("", class_key(_stem(name).rpartition("/")[2])))
    return match and (match[1] or match[2])


def normalized(text: str) -> str:
    """Return `text` with accents spelled one way, whichever system wrote it."""
    return unicodedata.normalize("NFC", text)


def parse_number(text: str) -> int | float | None:
    """Return the number that `text` spells, if a record can hold it."""
    if not _NUMBER.fullmatch(text):
        return None
    if len(text) <= 20 and text.lstrip("+-").isdigit() and -(2**63) <= int(text) < 2**63:
        return int(text)
    number = float(text)
    return number if math.isfinite(number) and abs(number) <= _FLOAT32_MAX else None


def layout_keys(item: SourceFile) -> Iterator[Hashable]:
    """Yield what to count an input under: its folder, the one below that, and its prefix."""
    folder, prefix = folder_of(item.name), prefix_of(item.name)
    yield "folder", item.held_out, folder
    # Names with digits are ids or dates, and too many to count one by one.
    if inner := folder_of(item.name.partition("/")[2]):
        yield "inner", item.held_out, (folder, "" if _DIGIT.search(inner) else inner)
    if prefix and _DIGIT.search(prefix):
        prefix = prefix[:4] + ELIDED
    yield "filename", item.held_out, prefix


def is_placeholder(name: str, rule: str, layout: Counter[Any]) -> bool:
    """Whether a name only stands where a label would: `test/test/1.jpg` has no class `test`."""
    return not layout[rule, False, name] and _PLACEHOLDER.fullmatch(name) is not None


def labelled_keys(
    item: SourceFile, of_row: Label, source: LabelledFiles
) -> Iterator[tuple[str, str | None, str]]:
    """Yield each rule that can label an input, its split, and the label if it may be a filler."""
    guesses = source.labels == "auto" and not source.label_pattern
    for rule in ("folder", "filename") if guesses else (str(source.labels),):
        if (label := _label(item, of_row, source, rule)) is not None:
            yield rule, item.split, str(label) if _may_be_placeholder(item, label, source) else ""
        if of_row is not None:  # It is from its split's own table.
            yield rule, item.split, ""


def labelled_splits(
    found: Iterable[tuple[str, str | None, str]], source: LabelledFiles, layout: Counter[Any]
) -> set[str | None]:
    """Return the predefined splits, and None for the rest, in which any input has a label."""
    by_rule = ((split, name) for rule, split, name in found if rule == source.labels)
    return {
        split for split, name in by_rule if not is_placeholder(name, str(source.labels), layout)
    }


def alike_files(
    files: FileTable, source: LabelledFiles
) -> tuple[Distinct, list[tuple[SourceFile, Label]]]:
    """Return the kinds of files that are labelled alike, and one of each with its row's label."""
    if source.label_file or source.label_pattern:
        basis = files["label" if source.label_file else "key"]
    elif source.labels in ("folder", "none"):
        basis = pc.extract_regex(files["name"], "^(?P<folder>[^/]*/)").flatten()[0]
    else:  # No rule looks at the number that ends a name.
        basis = pc.replace_substring_regex(files["name"], r"[0-9]+(\.[A-Za-z]+)$", r"0\1")
    kinds = Distinct.by(basis, files["split"], files["label"])
    firsts = files.take(kinds.firsts)
    return kinds, list(zip(files_in(firsts), decode_labels(firsts["label"]), strict=True))


def label_files(
    files: FileTable, source: LabelledFiles, layout: Counter[Any], labelled: set[str | None]
) -> Generator[Finding, None, FileTable]:
    """Label files. Those without one are rejected, unless their held-out split has none at all."""
    kinds, examples = alike_files(files, source)
    rule, labels, allowed = str(source.labels), [], []
    for item, of_row in examples:
        label = _label(item, of_row, source, rule)
        if _may_be_placeholder(item, label, source) and is_placeholder(str(label), rule, layout):
            label = None
        if of_row is not None and layout and rule != "none" and not layout[rule, False, label]:
            label = yield from _class_in_table(item, str(of_row), source, layout)
        unlabelled_split = item.held_out and labelled and item.split not in labelled
        label = None if unlabelled_split else label  # Its table may have -1 for each.
        labels.append(label)
        allowed.append(label is not None or "none" in (rule, source.task) or bool(unlabelled_split))
    kept, why = np.array(allowed, bool)[kinds.of_row], _why_unlabelled(source)
    yield from rejects(files.filter(~kept), why)
    return with_columns(files, label=encode_labels(labels).take(kinds.of_row)).filter(kept)


def _class_in_table(
    item: SourceFile, cell: str, source: LabelledFiles, layout: Counter[Any]
) -> Generator[Question, None, str]:
    """Return the class of train that a cell names. In ImageNet's table, a box follows it."""
    for name in cell, cell.partition(" ")[0]:
        if layout[source.labels, False, name] or name in (source.classes or ()):
            return name
    path, column = printable(source.split_tables[str(item.split)]), source.label_column or "COLUMN"
    flags = f"--split-table {item.split}={path} --label-column {column} --map {column}=OLD:NEW,..."
    yield Question(
        f"{path} gives {printable(item.key)} the label {quoted(cell)}, which is no class of train. "
        f"To translate it, pass {printable(flags)}. If it is another class, list all classes in "
        "--classes. To leave the table out, pass --labels folder.",
        topic=f"classes of {item.split}",
    )
    return cell


def _may_be_placeholder(item: SourceFile, label: Label, source: LabelledFiles) -> bool:
    by_name = item.held_out and not (source.label_pattern or source.label_file)
    return by_name and isinstance(label, str) and bool(_PLACEHOLDER.fullmatch(label))


def _label(item: SourceFile, of_row: Label, source: LabelledFiles, rule: str) -> Label:
    if source.label_file:  # It has been joined with the files.
        return of_row
    if source.label_pattern:
        text = search_key(source.label_pattern, normalized(item.key))
        return text and (parse_number(text) if source.task == "regress" else class_key(text))
    if rule == "none":
        return None
    return folder_of(item.name) if rule == "folder" else prefix_of(item.name)


def _why_unlabelled(source: LabelledFiles) -> str:
    if source.label_file:
        return f"{printable(source.label_file.rpartition('/')[2])} has no label for it"
    if source.label_pattern:
        wanted = "number" if source.task == "regress" else "label"
        return f"--label-pattern finds no {wanted} in its path"
    if source.labels == "folder":
        return "it is not in a class's folder (--labels folder)"
    return "its name is not a class and a number, like cat.0.jpg (--labels filename)"


def _stem(name: str) -> str:
    is_known = suffix(name) in _SUFFIXES
    return name.rpartition(".")[0] if is_known else name
