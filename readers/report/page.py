"""The page that `report` writes and `view` serves, and the shorter one that a notebook shows."""

import base64
import functools
import hashlib
import os
import posixpath
import re
import shlex
import threading
from importlib import resources
from typing import Any

import jinja2
import markupsafe
import msgspec

from recordmill.formats.checksums import digest
from recordmill.formats.formulas import BEFORE_SIGN, CODE
from recordmill.readers.dataset import Dataset
from recordmill.readers.overlay import class_color
from recordmill.readers.previews import MARK
from recordmill.readers.report.catalog import Catalog
from recordmill.readers.report.changes import Changes, changes_since
from recordmill.readers.report.columns import feature_card
from recordmill.readers.report.flags import (
    WORDS,
    Repair,
    changed_flags,
    disputed_flags,
    stored_flags,
)
from recordmill.readers.report.items import MAX_COLUMNS, Items
from recordmill.readers.report.listed import by_cause, first_lines
from recordmill.readers.report.predictions import judge_labels
from recordmill.readers.report.rejects import rejects_by_cause
from recordmill.readers.report.sizes import plot_sizes
from recordmill.schemas.features import Feature
from recordmill.schemas.flaws import Suspect
from recordmill.schemas.profile import LISTED
from recordmill.schemas.recipe import SOURCES
from recordmill.schemas.summary import Summary
from recordmill.store.corrections import corrections_in_use
from recordmill.store.layout import ANNOTATIONS, NEAR_DUPLICATES, SUSPECTS, version_name
from recordmill.store.profile import read_profile
from recordmill.store.recorded import recorded_settings
from recordmill.text import counted, in_bytes, printable

_CLASSES = _FEATURES = 1000
_SCRIPTS = ("sources.js", "marks.js", "cards.js", "grid.js", "enlarged.js", "page.js")


class Page:
    """All that is shown of a dataset. `report` and `view` differ only in how examples get there."""

    def __init__(self, data: Dataset, predictions: str | os.PathLike[str] | None = None) -> None:
        self.data, self.version, self._lock = data, data._version, threading.Lock()
        self.output = re.sub(rf"/{version_name(data.version)}$", "", data.path)
        self.catalog = Catalog(data)
        self.items = Items(self.catalog)
        self.catalog.add_flags(stored_flags(self.version))
        self._judged = judge_labels(self.version, os.fspath(predictions)) if predictions else None
        self.catalog.add_flags(disputed_flags(self._judged, data.schema) if self._judged else ())
        self._changes: list[Changes | None] = []

    def compare(self) -> Changes | None:
        """Flag and return what has changed since the version before. It can take a while."""
        with self._lock:
            if not self._changes:
                before = read_profile(self.version).previous
                self._changes.append(
                    changes := changes_since(self.version, before) if before else None
                )
                if changes and changes.difference:
                    self.catalog.add_flags(changed_flags(changes.difference))
        return self._changes[0]

    def html(self, source: dict[str, Any], overview: str = "") -> str:
        """Return the page. `source` has its examples or, for a server, the corrections' file."""
        schema, items = self.data.schema, self.items
        label = schema[schema.label] if schema.label and not schema.annotations else None
        recorded, sortable = recorded_settings(self.version), set(self.catalog.columns)
        gone = {*recorded.get("map_class", ()), *recorded.get("drop_class", ())}
        settings = {
            "dataset": digest(self.output.encode())[-16:],
            "total": len(self.catalog),
            "pictures": items.pictures,
            "media": items.media,
            "columns": items.columns,
            "sortable": [it for it in items.columns[:MAX_COLUMNS] if it in sortable],
            "label": schema.label,
            "labels": _kind_of_label(label) if label else None,
            "classes": [it for it in map(str, schema.classes) if it not in gone],
            "hasFunction": "function" in recorded,
            "words": WORDS,
            "hasSources": self.version.lists_files and bool(schema.as_read.images),
            "hasEmbeddings": bool(self.version.embeddings),
            "inUse": corrections_in_use(self.version),
            "formula": [CODE.pattern, BEFORE_SIGN.pattern],
        }
        script = '"use strict";\n' + "\n".join(map(_read, _SCRIPTS))
        return self.render(
            "page.html",
            mark=MARK,
            overview=markupsafe.Markup(overview),
            is_served="file" in source,
            # In a script, nothing but a < could end the text.
            settings=markupsafe.Markup(
                msgspec.json.encode(settings | source).decode().replace("<", "\\u003c")
            ),
            script=markupsafe.Markup(script),
            # By this hash, the page's policy lets that script run and no other.
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )

    def command(self, dataset: str, corrections: str) -> str:
        """Return what applies a file of corrections."""
        recorded = recorded_settings(self.version)
        if recorded["kind"] not in SOURCES:
            return f"recordmill.build(..., corrections={corrections!r})"
        words = [os.environ.get("RECORDMILL_COMMAND", "recordmill"), "run", dataset]
        allowed = ["--allow-function"] if "function" in recorded else []
        return shlex.join([*words, "--corrections", corrections, *allowed])

    def overview(self) -> str:
        """Return the part of the page that has the figures."""
        version, schema = self.version, self.data.schema
        profile, settings = read_profile(version), recorded_settings(version)
        stored = (settings["width"], settings["height"]) if "width" in settings else None
        return self.render(
            "overview.html",
            changes=self.compare(),
            flagged={name: len(ids) for name, ids in self.catalog.flagged.items()},
            classes=list(enumerate(schema.classes[:_CLASSES])),
            plot=plot_sizes(profile.original_sizes, stored)
            if profile.original_sizes.rough
            else None,
            cards=[feature_card(version, name) for name in list(schema.features)[:_FEATURES]],
            causes=rejects_by_cause(version),
            profile=profile,
            totals={
                name: sum(split.class_counts) if profile.object_sizes else split.records
                for name, split in self.data._described().manifest.splits.items()
            },
            repairs=by_cause(first_lines(version, ANNOTATIONS, Repair), lambda it: it.reason),
            columns=[it for it in first_lines(version, SUSPECTS, Suspect) if it.column],
            listed=LISTED,
            deduped=settings.get("dedupe"),
            is_table=settings["kind"] == "table" and not schema.files,
            has_key=bool(schema.key),
            judged=self._judged,
            searched=version.has(NEAR_DUPLICATES),
        )

    def render(self, template: str, **values: Any) -> str:
        """Fill in one of the templates."""
        return (
            _templates()
            .get_template(template)
            .render(
                values,
                name=posixpath.basename(self.output),
                number=version_name(self.data.version),
                manifest=self.version.manifest,
                summary=self._summary,
                is_narrowed=self.data._is_narrowed,
            )
        )

    @functools.cached_property
    def _summary(self) -> Summary:
        return self.data.summary


def _kind_of_label(label: Feature) -> str | None:
    """Return how the page lets a label be corrected, if at all."""
    if label.class_names is not None:
        return "several" if label.shape else "one"
    return None if label.shape else "number" if "float" in label.dtype else "whole number"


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
        "signed": "{:+,}".format,
        "version_name": version_name,
    }
    templates.globals["flag_words"] = WORDS
    return templates


def _as_text(value: object) -> object:
    """Show the characters that would hide or reorder others. Jinja escapes the rest."""
    return value if isinstance(value, markupsafe.Markup) else printable(value)


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"
