"""The report, and the shorter view that a notebook shows."""

import base64
import functools
import hashlib
import os
import posixpath
from importlib import resources
from typing import Any

import jinja2
import markupsafe

from recordmill.formats.formulas import BEFORE_SIGN, CODE
from recordmill.readers.dataset import Dataset, Openable, open
from recordmill.readers.overlay import class_color
from recordmill.readers.pictures import picture_names
from recordmill.readers.previews import MARK, replaceable, write_preview
from recordmill.readers.report.annotations import repairs_by_cause
from recordmill.readers.report.changes import changes_since
from recordmill.readers.report.columns import feature_card
from recordmill.readers.report.predictions import judge_labels
from recordmill.readers.report.rejects import rejects_by_cause
from recordmill.readers.report.review import review_of
from recordmill.readers.report.samples import MAX_COLUMNS, find_samples, sample_groups
from recordmill.readers.report.sizes import plot_sizes
from recordmill.schemas.flaws import FLAG_WORDS
from recordmill.schemas.profile import LISTED
from recordmill.schemas.schema import Schema
from recordmill.sources.corrections import plain_key
from recordmill.store.layout import NEAR_DUPLICATES, version_name
from recordmill.store.profile import read_profile
from recordmill.store.recorded import recorded_settings
from recordmill.text import counted, in_bytes, printable

_CLASSES = _FEATURES = 1000
_PICTURES, _ROWS = 1200, 60
_PICTURED_DUPLICATES = 60
_IN_A_NOTEBOOK = 12


def report(
    dataset: Openable,
    output: str | os.PathLike[str] = "report.html",
    *,
    split: str | None = None,
    where: str | None = None,
    predictions: str | os.PathLike[str] | None = None,
) -> str:
    """Write one self-contained HTML page about a dataset, and return the page's path.

    Args:
        dataset: A dataset's folder, one version's folder, or a `Split`.
        output: The file to write.
        split: Shows only this split, or the examples of an expression such as `"train[:10%]"`.
        where: Shows only the examples that meet a condition such as `"label = 'cat'"`.
        predictions: A CSV file of a model's scores for each example. The page then shows the labels
            that are most likely wrong.
    """
    output, data = replaceable(output), open(dataset, split=split, where=where)
    version = data._version
    schema, profile = version.schema, read_profile(version)
    sizes, before, settings = profile.original_sizes, profile.previous, recorded_settings(version)
    is_pictured, classes = bool(picture_names(schema)), max(len(schema.classes), 1)
    if schema.annotations:  # Their pictures are larger.
        shown, each = _CLASSES // 4, min(max(_PICTURES // 4 // classes, 1), 8)
    elif is_pictured:
        shown, each = _CLASSES, min(max(_PICTURES // classes, 1), 20 if classes > 3 else 40)
    else:
        shown, each = _ROWS, min(max(_ROWS // classes, 1), 4)
    judged = judge_labels(version, os.fspath(predictions)) if predictions else None
    changes = before and changes_since(version, before)
    stored = (settings["width"], settings["height"]) if "width" in settings else None
    worst = [pair.original.key for pair in profile.duplicates if pair.kind != "plain"]
    script = _read("review.js")
    template = _templates().get_template("report.html")
    page = template.render(
        _overview(data),
        mark=MARK,
        groups=sample_groups(data, shown, each, loose=20 if is_pictured else 5),
        sampled=shown,
        classes=list(enumerate(schema.classes[:_CLASSES])),
        plot=plot_sizes(sizes, stored) if sizes.rough else None,
        cards=[feature_card(version, name) for name in list(schema.features)[:_FEATURES]],
        causes=rejects_by_cause(version),
        profile=profile,
        totals={
            name: sum(split.class_counts) if profile.object_sizes else split.records
            for name, split in data._described().manifest.splits.items()
        },
        repairs=repairs_by_cause(version),
        listed=LISTED,
        deduped=settings.get("dedupe"),
        is_table=settings["kind"] == "table" and not schema.files,
        has_key=bool(schema.key),
        originals=find_samples(version, worst[:_PICTURED_DUPLICATES]),
        changes=changes,
        judged=judged,
        review=review_of(data, changes.difference if changes else None, judged),
        searched=version.has(NEAR_DUPLICATES),
        labels=_label_choices(schema),
        script=markupsafe.Markup(script),
        # By this hash, the page's policy lets that script run and no other.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return write_preview(output, page.encode())


def notebook_view(data: Dataset) -> str:
    """Return HTML with a dataset's counts, features and a few samples."""
    each = 8 if picture_names(data.schema) else 2
    groups = sample_groups(data, _IN_A_NOTEBOOK, each, loose=each)
    return _templates().get_template("notebook.html").render(_overview(data), groups=groups)


def _overview(data: Dataset) -> dict[str, Any]:
    version = data._version
    schema, (output, own) = version.schema, posixpath.split(version.path)
    number = version_name(version.manifest.version)
    return {
        "name": posixpath.basename(output) if own == number else own,
        "number": number,
        "manifest": version.manifest,
        "summary": data.summary,
        "is_narrowed": data._is_narrowed,
        "columns": [name for name in schema.features if name != schema.label][:MAX_COLUMNS],
    }


def _label_choices(schema: Schema) -> list[str] | None:
    """Return the classes to offer, or None if a correction cannot give this kind of label."""
    label = schema[schema.label] if schema.label and not schema.annotations else None
    is_editable = label and (label.class_names is not None or not label.shape)
    return list(map(str, schema.classes[:_CLASSES])) if is_editable else None


def _read(name: str) -> str:
    return (resources.files("recordmill.readers.report") / name).read_text("utf-8")


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "class_color": lambda id_: "#" + bytes(class_color(id_)).hex(),
        "counted": counted,
        "in_bytes": in_bytes,
        "number": "{:,}".format,
        "percent": _percent,
        "plain_key": plain_key,
        "signed": "{:+,}".format,
        "version_name": version_name,
    }
    templates.globals["flag_words"] = FLAG_WORDS
    templates.globals["formula"] = [CODE.pattern, BEFORE_SIGN.pattern]
    return templates


def _as_text(value: object) -> object:
    """Show the characters that would hide or reorder others. Jinja escapes the rest."""
    return value if isinstance(value, markupsafe.Markup) else printable(value)


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"
