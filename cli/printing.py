"""Results on standard output, as text or JSON, and warnings on standard error."""

import contextlib
import json
import os
import posixpath
import shlex
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from typing import TYPE_CHECKING, Any

import msgspec

from recordmill.errors import RecordmillError
from recordmill.schemas.features import Image, images_among
from recordmill.schemas.flaws import COLUMN_FLAGS, FLAG_WORDS
from recordmill.schemas.manifest import AnnotationCounts
from recordmill.schemas.profile import Sizes
from recordmill.schemas.schema import Schema
from recordmill.schemas.summary import Summary
from recordmill.storage.files import read_file
from recordmill.store.layout import ANNOTATIONS, NEAR_DUPLICATES, REJECTS, SUSPECTS
from recordmill.store.links import LEAK
from recordmill.text import counted, in_bytes, printable, shortened, some

if TYPE_CHECKING:
    from recordmill.pipelines.building import Submission

MARKS = {"added": "+", "changed": "~", "removed": "-"}

_CLASS_COLUMNS = 8
_FEATURE_LINES, _REJECT_LINES, _CHANGE_LINES = 100, 3, 5
_NO_LEAK = "Nothing outside train has a copy, its person or its group in train."
_WITHOUT_MANIFEST = "pass their checksums. Without a manifest, whole records may still be missing"


def shown(path: str) -> str:
    """Return an absolute path as a person would type it in the working folder."""
    with contextlib.suppress(OSError):  # The working folder may have been removed.
        inner = path.removeprefix(f"{os.getcwd()}/")
        return f"./{inner}" if inner.startswith(("-", "~")) else inner
    return path


def print_summary(summary: Summary, title: str, as_json: bool, **extra: Any) -> None:
    """Describe a dataset. `extra` adds fields to the JSON."""
    if as_json:
        _print_json(summary, **extra)
    else:
        blocks = [title], _splits(summary), _features(summary), _facts(summary), _changes(summary)
        _print_lines([line for block in blocks if block for line in (*block, "")][:-1])
    sys.stdout.flush()
    for warning in summary.warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)


def print_next_step(summary: Summary, dry_run: bool, has_series: bool) -> None:
    """End a build with what to type next."""
    if dry_run:
        _print_lines(["", "Nothing was written. To build it, leave out --dry-run."])
        return
    dataset = shown(posixpath.dirname(summary.path))
    command = os.environ.get("RECORDMILL_COMMAND", "recordmill")  # run_local.sh names itself.
    split = next(iter(summary.splits))  # train, if there is one.
    pairs = ", as_supervised=True" if summary.label else ""
    pairs += ", window=8" if has_series else ""
    _print_lines(
        [
            "",
            "Next, look at the examples, or load them in Python:",
            f"  {shlex.join([command, 'view', dataset])}",
            f"  recordmill.load({dataset!r}, {split!r}, batch_size=32, shuffle=True{pairs})",
        ]
    )


def print_verified(summary: Summary, as_json: bool) -> None:
    """Say that a dataset is sound."""
    records = counted(sum(summary.splits.values()), "record")
    shards = counted(sum(summary.shards.values()), "shard")
    verdict = "match the schema and manifest" if summary.version else _WITHOUT_MANIFEST
    lines = [f"OK: {shown(summary.path)}: {records} in {shards} {verdict}."]
    if summary.leaks is not msgspec.UNSET:
        lines += [it for it in summary.warnings if it.startswith(LEAK)] or [_NO_LEAK]
    print_result(lines, summary, as_json)


def print_result(
    lines: Iterable[str], summary: Summary | None, as_json: bool, **extra: Any
) -> None:
    """Say what was done or found. The JSON is the summary, with the fields of `extra`."""
    if as_json:
        _print_json(summary, **extra)
    else:
        _print_lines(lines)


def print_written(paths: Sequence[str], summary: Summary, as_json: bool, **extra: Any) -> None:
    """Name the files that a command wrote."""
    lines = [f"Wrote {shown(path)}" for path in paths]
    print_result(lines, summary, as_json, **extra, written=paths)


def print_submitted(job: "Submission", rehearsed: bool, as_json: bool) -> None:
    """Say what became of a job that nobody waits for."""
    said = (
        "Beam found the job valid, and did not submit it" if rehearsed else f"Submitted {job.name}"
    )
    lines = [f"{said}. If anything has changed, it publishes {job.path}."]
    print_result(lines, None, as_json, path=job.path, version=job.version, job=job.name)


def print_examples(
    examples: Iterable[dict[str, Any]], split: str, schema: Schema, summary: Summary, as_json: bool
) -> None:
    """Show examples, with each image or large tensor as its shape."""
    from recordmill.readers.cells import cell_text, plain_value  # It imports the image decoders.

    features = schema.features
    if as_json:
        rows = [{n: plain_value(e.get(n), kind) for n, kind in features.items()} for e in examples]
        _print_json(summary, split=split, examples=rows)
    else:
        cells = [[cell_text(e.get(n), kind) for n, kind in features.items()] for e in examples]
        _print_lines(
            table([list(features), *cells], left=len(features)) if cells else ["No examples."]
        )


def _splits(summary: Summary) -> list[str]:
    classes = summary.classes if len(summary.classes) <= _CLASS_COLUMNS else []
    rows = [["split", "examples", "shards", *map(str, classes)]]
    for name, records in summary.splits.items():
        counts = [f"{count:,}" for count in summary.class_counts.get(name, ())]
        cells = counts[: len(classes)] or ["-"] * len(classes)
        rows.append([name, f"{records:,}", str(summary.shards.get(name, "-")), *cells])
    return table(rows, left=1)


def _features(summary: Summary) -> list[str]:
    rows = []
    for name, feature in summary.features.items():
        missing = summary.missing.get(name)
        lack = (
            "absent from {:,} unlabelled" if name == summary.label else "optional: missing in {:,}"
        )
        rows.append([name, feature.describe() + (f", {lack.format(missing)}" if missing else "")])
    if len(rows) <= _FEATURE_LINES + 1:
        return table(rows, left=2)
    more = f"  and {len(rows) - _FEATURE_LINES:,} more (--json lists all)"
    return [*table(rows[:_FEATURE_LINES], left=2), more]


def _facts(summary: Summary) -> list[str]:
    facts = list(summary.guesses)
    if summary.classes:
        named = (f"{id_} = {name}" for id_, name in enumerate(summary.classes))
        own_ids = all(str(id_) == str(name) for id_, name in enumerate(summary.classes))
        listed = "each has its number as its id" if own_ids else some(named, 20)
        facts.append(f"{counted(len(summary.classes), 'class', 'classes')}: {listed}.")
    if len(summary.classes) == 1 and not summary.annotations:
        facts.append(
            "A model cannot learn from one class. If the labels were misread, say where they are, "
            "and add --resplit to forget this class."
        )
    if summary.version and not summary.label:
        facts.append("The examples have no label.")
    if summary.annotations:
        facts.append(_about_annotations(summary, summary.annotations))
    images = images_among(summary.features).values()
    if unsized := [image for image in images if None in image.shape]:
        facts.append(_about_sizes(summary, unsized[0]))
    if summary.shards:
        compression = (
            summary.compression.upper().replace("NONE", "uncompressed").replace("AND", "and")
        )
        facts.append(f"{in_bytes(summary.size)} in {compression} shards.")
    for erasure in summary.erasures or ():
        facts.append(
            f"Altered on {erasure.time[:10]}: {counted(erasure.records, 'record')} erased."
        )
    facts += _flaws(summary)
    where = _see(summary, REJECTS) if summary.rejected else ""
    copies = f", {counted(summary.duplicates, 'duplicate')} found" if summary.duplicates else ""
    if summary.version:
        facts.append(f"{summary.rejected:,} rejected{where}, {summary.ignored:,} ignored{copies}.")
    if where:
        facts += _first_rejects(f"{summary.path}/{REJECTS}")
    return [f"  {fact}" for fact in facts]


def _see(summary: Summary, name: str) -> str:
    """Point to a file of the version, unless a dry run wrote none."""
    return f" (see {shown(f'{summary.path}/{name}')})" if summary.shards else ""


def _flaws(summary: Summary) -> Iterator[str]:
    if leaks := summary.leaks_left_out:
        yield (
            f"Left {counted(leaks, 'example')} out of train, whose copy or person is in another "
            "split or fold (--allow-leaks keeps them)."
        )
    if pairs := summary.near_duplicates:
        across = f"{summary.near_duplicates_across_splits:,} of them in different splits"
        where = _see(summary, NEAR_DUPLICATES)
        yield f"{counted(pairs, 'pair')} of near-duplicates, {across}{where}."
    found = []
    for flag, count in summary.suspects.items():
        unit = "column" if flag in COLUMN_FLAGS else "image"
        found.append(f"{counted(count, unit)} {FLAG_WORDS.get(flag, flag)}")
    if found:
        yield f"Suspects: {', '.join(found)}{_see(summary, SUSPECTS)}."


def _changes(summary: Summary) -> list[str]:
    if not (changes := summary.changes):
        return []
    counts = {kind: getattr(changes, kind) for kind in MARKS}
    lines = [
        f"Since the previous version: {', '.join(f'{n:,} {kind}' for kind, n in counts.items())}."
    ]
    for kind, count in counts.items():
        lines += [f"  {MARKS[kind]} {each}" for each in changes.examples[kind][:_CHANGE_LINES]]
        if count > _CHANGE_LINES:
            lines.append(f"  {MARKS[kind]} and {count - _CHANGE_LINES:,} more")
    return [f"  {line}" for line in lines]


def _about_annotations(summary: Summary, counts: AnnotationCounts) -> str:
    where = _see(summary, ANNOTATIONS) if counts.mended or counts.dropped else ""
    return (
        f"{counted(counts.written, 'annotation')} written, {counts.mended:,} of them repaired, and "
        f"{counts.dropped:,} dropped{where}."
    )


def _about_sizes(summary: Summary, image: Image) -> str:
    """Say what is known of the sizes of images whose schema does not fix one."""
    from recordmill.store.profile import read_profile  # These are slow to import.
    from recordmill.store.versions import open_version

    sizes = Sizes()
    # The profile has the sizes of the files, which a resize or a function may have changed.
    if summary.shards and not image.steps.width:
        with contextlib.suppress(RecordmillError, OSError):  # `verify` names damage.
            version = open_version(summary.path)
            sizes = sizes if version.schema.transformed else read_profile(version).original_sizes
    if not sizes.widths:
        return "Images of different sizes are padded in a batch. Pass --size to resize them."
    if len(sizes.widths) == len(sizes.heights) == 1:
        size = f"{min(sizes.widths)}x{min(sizes.heights)}"
        advice = (
            ""
            if image.encoding == "original"
            else f" Pass --size {size} to give batches a fixed shape."
        )
        return f"Every image is {size}.{advice}"
    return "Images vary in size, so batches are padded. Pass --size to resize them."


def _first_rejects(path: str) -> Iterator[str]:
    from recordmill.reporting.rejects import Reject  # Slow to import, and most datasets have none.

    with contextlib.suppress(OSError, ValueError, msgspec.DecodeError):  # `verify` names damage.
        for line in read_file(path, 0, 2**13).split(b"\n")[:-1][:_REJECT_LINES]:
            reject = msgspec.json.decode(line, type=Reject)
            yield f"  {reject.key}: {reject.reason[:200]}"


def table(rows: Sequence[Sequence[str]], left: int) -> list[str]:
    """Lay out rows, with the first `left` columns aligned left and the others right."""
    rows = [[printable(shortened(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - _width(cell))
        return cell + gap if column < left else gap + cell

    return [("  " + "  ".join(starmap(padded, enumerate(row)))).rstrip() for row in rows]


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)


def _print_lines(lines: Iterable[str]) -> None:
    text = "\n".join(map(printable, lines))
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def _print_json(summary: Summary | None, **extra: Any) -> None:
    print(json.dumps(msgspec.to_builtins(summary or {}) | msgspec.to_builtins(extra)))
