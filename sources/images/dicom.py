"""What DICOM files say of themselves before they are decoded: patient, frames and chosen tags."""

import contextlib
import datetime
import functools
import itertools
from collections import defaultdict
from collections.abc import Generator, MutableSequence, Sequence
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from recordmill.errors import BadInputError, UsageError
from recordmill.formats.images import dicom
from recordmill.formats.images.signatures import HEAD_BYTES, PHOTO_SUFFIXES, sniff, suffix
from recordmill.formats.lists import values_of, with_columns
from recordmill.reporting.findings import IGNORED, Code, CountedWarning, Finding
from recordmill.schemas.features import Feature, Number, Text, Time
from recordmill.schemas.images import Images
from recordmill.schemas.schema import Schema, SourceColumn
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.files.cells import decode_rows, encode_rows
from recordmill.sources.files.decoding import naming, read_part, with_faults
from recordmill.sources.files.table import FileTable, are_rows, files_in, in_segments
from recordmill.sources.links import NOBODY, PATIENT
from recordmill.store.builds import BuildContext
from recordmill.store.codes import codes_of
from recordmill.store.parts import for_each_file
from recordmill.text import find_column, printable

TAG = "dicom tag"
"""The type of such a column."""
_HAS_DICOM = "dicom"
_NOBODY = NOBODY | {"0", "anon", "anonymized", "anonymised", "none"}


class _Found(NamedTuple):
    frames: int | None = None
    """How many, if there are several. A report or a plan has 0."""
    patient: str | None = None
    values: Sequence[Any] = ()


def with_tags(draft: Schema, source: Images) -> Schema:
    """Return a schema with those of `--columns` that no table has."""
    stored = [it.name for it in draft.columns.values()]
    names = [it for it in source.columns or () if source.is_tag(it) and not find_column(it, stored)]
    columns = {name: SourceColumn(name=name, type=TAG) for name in names}
    features = draft.features | {name: _feature(name) for name in names}
    return replace(draft, features=features, columns=draft.columns | columns)


def refuse_tags(schema: Schema) -> None:
    """Raise if tags were asked of files that have none."""
    for name in tags_of(schema):
        raise UsageError(
            f"--columns: {name!r} is a DICOM tag, but no file is DICOM, and no label file has it."
        )


def examples_of(files: FileTable, context: BuildContext) -> Generator[Finding, None, FileTable]:
    """Return an example for each frame, with its patient and its tags."""
    files, counts = yield from with_headers(files, context)
    if not counts:
        return files
    has_pixels = np.array([it != 0 for it in counts])
    for key in values_of(files["key"].filter(~has_pixels)):
        yield CountedWarning(IGNORED, printable(key))
    return in_segments(files.filter(has_pixels), [it for it in counts if it != 0])


def with_headers(
    files: FileTable, context: BuildContext
) -> Generator[Finding, None, tuple[FileTable, list[int | None]]]:
    """Return examples with their patients and tags and, if any is DICOM, their `frames`."""
    schema = context.plan.schema
    columns = _image_columns(files, schema)
    if not any(_may_be_dicom(it.filter(it["key"].is_valid()), context) for it in columns):
        return files, []
    tags, found = tags_of(schema), defaultdict[int, list[_Found]](list)
    faults: list[BadInputError | None] = [None] * len(files)
    for images in columns:
        rows = np.flatnonzero(images["key"].is_valid())
        own = files_in(images.take(rows))
        read = for_each_file(functools.partial(_read, tags=tags), own)
        for row, file, header in zip(rows.tolist(), own, read, strict=True):
            if isinstance(header, BadInputError):
                faults[row] = naming(file, files["key"][row].as_py(), header)
            elif header != _Found():
                found[row].append(header)
    files = with_columns(with_faults(files, faults), has_headers=np.full(len(files), True))
    if not found:
        return files, []
    yield Code(_HAS_DICOM)
    ids, cells = values_of(files["ids"]), values_of(files["cells"])
    counts: list[int | None] = [None] * len(files)
    others = [None] * (len(schema.cells) - len(tags))
    for row, headers in found.items():
        counts[row], _, values = headers[0]
        said = msgspec.msgpack.decode(ids[row]) if ids[row] else {}
        for n, patient in enumerate(dict.fromkeys(it.patient for it in headers if it.patient)):
            said[f"image {n + 1}'s {PATIENT}" if n else PATIENT] = patient
        ids[row] = msgspec.msgpack.encode(said) if said else None
        if values:
            cells[row] = encode_rows([*decode_rows(cells[row]), [*others, *values]])
    changed = {"ids": pa.array(ids, pa.binary()), "cells": pa.array(cells, pa.binary())}
    return with_columns(files, **changed), counts


def tags_of(schema: Schema) -> dict[str, Feature]:
    """Return the features that are tags."""
    return {n: it for n, it in schema.cells.items() if schema.columns[n].type == TAG}


def read_values(file: IO[bytes], tags: dict[str, Feature]) -> dict[str, Any]:
    """Return some of a file's tags, as their features hold them. Raises BadInputError."""
    return dict(itertools.zip_longest(tags, _read_opened(file, tags).values))


def _image_columns(files: FileTable, schema: Schema) -> list[FileTable]:
    if not are_rows(files):
        return [files] if schema.images else []
    columns = zip(schema.files, files["files"].flatten(), strict=True)
    return [pa.RecordBatch.from_struct_array(it) for name, it in columns if name in schema.images]


def _may_be_dicom(images: FileTable, context: BuildContext) -> bool:
    """Opening every photo would double the requests, so a name or the first file must hint.

    Decoding rejects any DICOM file that this misses.
    """
    if any(suffix(it) not in PHOTO_SUFFIXES for it in values_of(images["name"])):
        return True
    if context.previous:
        return _HAS_DICOM in codes_of(context.version.manifest)
    return any(_read(it, {}) != _Found() for it in files_in(images[:1]))


def _read(file: SourceFile, tags: dict[str, Feature]) -> _Found | BadInputError:
    return read_part(file, functools.partial(_read_opened, tags=tags))


def _read_opened(file: IO[bytes], tags: dict[str, Feature]) -> _Found:
    if sniff(file.read(HEAD_BYTES)) != "DICOM":
        return _Found()
    with dicom.explaining():
        found = dicom.read_tags(file)
        if "Rows" not in found and "Image" not in found.SOPClassUID.name:
            return _Found(frames=0)
        values = [_value(found, name, feature) for name, feature in tags.items()]
        if (frames := dicom.count_frames(found)) > 1:
            dicom.check_whole(file, found)
        return _Found(frames if frames > 1 else None, _patient(found), values)


def _patient(tags: Any) -> str:
    """Without an id, the files of one study are still of one patient."""
    try:
        with dicom.explaining():
            patient = str(tags.get("PatientID") or "").strip()
            return (
                str(tags.get("StudyInstanceUID") or "") if patient.lower() in _NOBODY else patient
            )
    except BadInputError:  # pydicom's message would quote the id.
        raise BadInputError("its PatientID is damaged, so its patient is unknown") from None


def _feature(keyword: str) -> Feature:
    from pydicom.datadict import dictionary_VM, dictionary_VR

    kind, shape = dictionary_VR(keyword)[:2], () if dictionary_VM(keyword) == "1" else (None,)
    if kind in ("SQ", "UN", "AT") or kind.startswith("O"):
        raise UsageError(f"--columns: {keyword} holds other tags or bytes, which are not stored.")
    if kind in ("DS", "FL", "FD", "AS"):
        return Number(dtype="float32", shape=shape)
    if kind in ("IS", "US", "SS", "UL", "SL"):
        return Number(dtype="int64", shape=shape)
    return Time(unit="D", shape=shape) if kind == "DA" else Text(shape=shape)


def _value(tags: Any, keyword: str, feature: Feature) -> Any:
    """Return a tag's value as its feature holds it. One that is blank or malformed is missing."""

    def days(text: str) -> int:
        return (
            datetime.date.fromisoformat(text.replace(".", "-")) - datetime.date(1970, 1, 1)
        ).days

    read: Any = (
        days
        if isinstance(feature, Time)
        else {"string": str, "int64": int}.get(feature.dtype, _number)
    )
    with contextlib.suppress(BadInputError), dicom.explaining():
        found = tags.get(keyword)
        items = found if isinstance(found, MutableSequence) else [found]
        if values := [read(it) for it in items if it not in (None, "")]:
            return values if feature.shape else values[0]
    return None


def _number(value: Any) -> float:
    """An age, such as `075Y` or `018M`, becomes years."""
    in_a_year = {"Y": 1, "M": 12, "W": 365.25 / 7, "D": 365.25}.get(str(value)[-1:])
    return float(str(value)[:-1]) / in_a_year if in_a_year else float(value)
