"""What the previous version's recipe settles for the next: splits, class ids and guesses."""

import contextlib
import re
import tomllib
from typing import Any

import msgspec

from recordmill.errors import UsageError
from recordmill.reporting.findings import Part
from recordmill.schemas.annotations import ANNOTATION_PATHS
from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.labels import LABEL_RULES
from recordmill.schemas.recipe import DEFAULT_RATIOS, Recipe
from recordmill.schemas.recipe_file import to_toml
from recordmill.schemas.schema import FILE_TYPES, Schema
from recordmill.schemas.settings import setting_of
from recordmill.schemas.tables import Table
from recordmill.storage.files import storage_for
from recordmill.store.layout import CLASSES, IDENTITY, RECIPE
from recordmill.store.staging import Staging
from recordmill.store.versions import Version, open_version
from recordmill.text import find_column, folded, printable, some

Recorded = dict[str, Any]
"""The settings of a recipe and of its source, as recipe.toml has them."""

ClassLists = dict[str, tuple[ClassName, ...]]
"""The classes in id order of each label that a dataset has had, by its name in the source."""

_OF_FILES = ("file_column", "label_column", "layout", "npy", "split_by_name", "voc_origin")
_ANSWERS = (
    *("na", "not_na", "distinct_classes"),
    *("background", "depth", "first_page", "long_clips"),
    *("drawn_on", "yolo_rows", "keep_unlisted"),
)
"""The answers to questions, which are asked only once."""
_OF_THE_LABEL = ("task", "label_separator")
_OF_TEXT = ("delimiter", "quote", "header", "skip_rows", "text_encoding")
OF_CELLS = (*_OF_TEXT, "decimal", "date_order", "sheet")
_GUESSED = (*_OF_FILES, *_OF_THE_LABEL, *OF_CELLS, "val_ratio", "test_ratio")
_CLEANING = ("corrections", "dedupe", "near_duplicates", "min_size", "label_pattern", "embed")
_CLEANING_BY_NAME = ("drop", "map", "default", "drop_class", "map_class")


def recorded_settings(version: Version) -> Recorded:
    """Return the settings that made a version, guesses included."""
    # Releases that do not record this one pooled such files, whose examples keep their splits.
    return {"split_by_name": False} | _flat(version.read(RECIPE))


def is_predefined(split: str, settings: Recorded, recipe: Recipe) -> bool:
    """Whether a split comes from the source, given a version's settings with their guesses."""
    return split != "train" and f"{split}_ratio" not in settings and split not in recipe.first_times


def continued_version(recipe: Recipe, staging: Staging) -> str | None:
    """Return the folder of the version whose splits and class ids a run must keep, if any."""
    if staging.parent is None:
        return None
    previous = open_version(staging.parent)
    if not recipe.resplit:
        check_continues(with_held_guesses(recipe, previous), previous)
    if not recipe.allow_recipe_change:
        _check_nothing_forgotten(recipe, previous)
    return None if recipe.resplit else previous.path


def _check_nothing_forgotten(recipe: Recipe, previous: Version) -> None:
    """Raise if a flag is gone without which data that was left out or corrected comes back."""
    then, now = recorded_settings(previous), _flat(to_toml(recipe))
    if then["kind"] != now["kind"]:
        return
    lost = [
        f"--{name.replace('_', '-')} {'' if then[name] is True else printable(then[name])}".strip()
        for name in _CLEANING
        if then.get(name) not in (None, False, "off", "report", "group") and not now.get(name)
    ]
    lost += [
        f"--{name.replace('_', '-')} for {some(missing)}"
        for name in _CLEANING_BY_NAME
        if (missing := [it for it in then.get(name, ()) if not find_column(it, now.get(name, ()))])
    ]
    if then["kind"] == Table.kind and "columns" in then and "columns" not in now:
        lost.append(f"--columns {some(then['columns'])}")
    if now.get("labels") == "auto" and not _is_guessable(then):
        lost.append(f"--labels {printable(then['labels'])}")
    if lost:
        raise UsageError(
            f"{previous.path} was built with {' and '.join(lost)}, but this build is not. Pass "
            "that again, or use `recordmill run OUTPUT`, which repeats the last build. If the "
            "change is meant, pass --allow-recipe-change."
        )


def _is_guessable(then: Recorded) -> bool:
    return then["labels"] in LABEL_RULES or _is_inside(then["labels"], then)


def _is_inside(path: object, settings: Recorded) -> bool:
    return f"{path}/".startswith(f"{_folder(settings)}/")


def _folder(settings: Recorded) -> str:
    """Return the source's path, up to any glob."""
    return re.sub(r"/[^/]*[*?].*", "", settings["path"])


def check_continues(recipe: Recipe, previous: Version) -> None:
    """Raise if `recipe` asks for other splits than those that `previous` has settled."""
    recorded = recorded_settings(previous)
    if (kind := recorded["kind"]) != recipe.source.kind:
        raise UsageError(
            f"{previous.path} was built by `{kind}`, not `{recipe.source.kind}`. Choose another "
            "OUTPUT, or start afresh in this one with --resplit --allow-schema-change "
            "--allow-shrink."
        )
    settings: Recorded = {
        "seed": recipe.seed,
        "group_by": recipe.group_by,
        "key": setting_of(recipe.source, "key"),
        "split_column": recipe.split_column,
        **{name: getattr(recipe, name) for name in ("split_by_time", "val_from", "test_from")},
    }
    if "folds" in recorded:  # A dataset may gain folds, as that moves no example.
        settings["folds"] = recipe.folds
    if "fold_column" in recorded:
        settings["fold_column"] = recipe.fold_column
    if isinstance(recipe.source, Table):
        # These decide what a row is known by. With a key, it only matters whether it has files.
        asked = _flat(to_toml(recipe))
        then_files, now_files = _file_types(recorded), _file_types(asked)
        if not (recipe.source.key and bool(then_files) == bool(now_files)):
            recorded["type"], settings["type"] = then_files, now_files
            settings["stack"] = asked.get("stack")
    if recipe.split_by_name:  # To ignore names from now on moves no example.
        settings["split_by_name"] = recipe.split_by_name
    for split, default in DEFAULT_RATIOS.items():
        name = f"{split}_ratio"
        if split in recipe.predefined and recorded.get(name):
            raise UsageError(
                f"--split {split} is given, but {previous.path} split {split} off from train, and "
                "examples keep their splits. Pass --resplit to assign splits afresh."
            )
        if name in recorded and split not in recipe.predefined:
            settings[name] = default if getattr(recipe, name) is None else getattr(recipe, name)
    for name, value in settings.items():
        if recorded.get(name) != value:
            now, then = (
                "not set" if v is None else printable(v) for v in (value, recorded.get(name))
            )
            raise UsageError(
                f"--{name.replace('_', '-')} is {now}, but was {then} for {previous.path}, and "
                "examples keep their splits. Repeat the earlier value, or pass --resplit to "
                "assign splits afresh."
            )


def previous_classes(version: str | None, label: str) -> list[ClassName]:
    """Return the classes that the label of this name in the source last had, up to a version."""
    lists = class_lists(open_version(version)) if version else {}
    alike = [name for name in lists if name.casefold() == label.casefold()]
    return list(lists.get(label) or lists[alike[-1]]) if alike else []


def class_lists(version: Version) -> ClassLists:
    """Return the classes of a version's label, and those of any label that it no longer has."""
    earlier: ClassLists = {}
    if version.has(CLASSES):
        earlier = msgspec.json.decode(version.read(CLASSES), type=ClassLists)
    return with_classes(earlier, version.schema, recorded_settings(version))


def with_classes(earlier: ClassLists, schema: Schema, settings: Recorded) -> ClassLists:
    """Return the lists with the classes of `schema`, which was built with `settings`."""
    if not (schema.label and schema.classes):
        return earlier
    in_source = {new: old for old, new in settings.get("rename", {}).items()}
    label = "label" if "labels" in settings else in_source.get(schema.label, schema.label)
    return earlier | {label: tuple(schema.classes)}


def classes_part(schema: Schema, recipe: Recipe, previous: Version | None) -> list[Part]:
    """Return the file by which class ids outlast a version without labels, or a lost schema."""
    earlier = class_lists(previous) if previous and not recipe.resplit else {}
    lists = with_classes(earlier, schema, _flat(to_toml(recipe)))
    return [Part(CLASSES, "", msgspec.json.encode(lists))] if lists else []


def with_held_guesses(recipe: Recipe, previous: Version) -> Recipe:
    """Return `recipe` with the previous version's value for what it would leave to a guess.

    How a table's cells are read is held file by file, as they are parsed.
    """
    then, now = recorded_settings(previous), _flat(to_toml(recipe))
    names = [*_OF_FILES, *_ANSWERS, "key", "description", "license"]
    if recipe.split_by_name is not False:
        names.append("split_column")
    if "annotations" in then or "masks" in then:  # With those, these are never guesses.
        names += ["only_listed", "names", "decimal", *_OF_TEXT]
    if any(column.short_years for column in previous.schema.as_read.columns.values()):
        names.append("date_order")  # It was given, and two-digit years are read only then.
    held = _held_paths(then, now)  # First, as the settings of a label file need it.
    held |= {name: then[name] for name in names if name in then and name not in now}
    by_path = then.get("labels") in LABEL_RULES and "label_pattern" not in {*then, *now}
    if by_path and now.get("labels") == "auto":
        held["labels"] = then["labels"]
    if "zip_encoding" in then and "zip_encoding" not in now:
        held["zip_encoding"] = then["zip_encoding"]
    naming = "label", "label_column", "label_pattern"
    if all((now | held).get(name) == then.get(name) for name in naming):
        held |= {name: then[name] for name in _OF_THE_LABEL if name in then and name not in now}
    if held.get("task") == "none" and held.get("labels", "none") in LABEL_RULES:  # It was given.
        del held["task"]
    for name, value in held.items():
        with contextlib.suppress(UsageError):  # A setting that was given overrules it.
            recipe = recipe.with_settings({name: value})
    return recipe


def _held_paths(then: Recorded, now: Recorded) -> Recorded:
    """Return where in the source its tables and annotations were. No listing covers other paths."""

    def moved(path: str) -> str:
        if path.startswith(then["path"]):
            return str(now["path"] + path.removeprefix(then["path"]))
        return _folder(now) + path.removeprefix(_folder(then))

    names = [] if "annotations" in now or "masks" in now else ANNOTATION_PATHS
    held: Recorded = {}
    for name in (name for name in names if name in then and name not in now):
        paths = then[name] if isinstance(then[name], list) else [then[name]]
        if all(f"{path}/".startswith(f"{then['path']}/") for path in paths):
            held[name] = list(map(moved, paths)) if paths[1:] else moved(paths[0])
    if now.get("labels") == "auto" and "label_pattern" not in now:
        if _is_inside(then.get("labels"), then):
            held["labels"] = moved(then["labels"])
        tables = then.get("split_tables", {}).items()
        inside = {split: moved(path) for split, path in tables if _is_inside(path, then)}
        inside = {split: path for split, path in inside.items() if not _is_deleted(path, now)}
        if inside and "split_tables" not in now:
            held["split_tables"] = inside
    return held


def _is_deleted(path: str, settings: Recorded) -> bool:
    """That cannot be told yet of a file in an archive."""
    source = storage_for(path).stat(_folder(settings))
    return bool(source and source.kind == "folder") and not storage_for(path).stat(path)


def held_table(version: str | None) -> Table | None:
    """Return how a version read its cells: the dialect, spellings and types."""
    if version is None:
        return None
    then = recorded_settings(open_version(version))
    types = {name: kind for name, kind in then.get("type", {}).items() if kind not in FILE_TYPES}
    return Table(
        version, type=types, **{n: then[n] for n in (*OF_CELLS, "stack", "na") if n in then}
    )


def read_identity(version: str | None) -> bytes | None:
    """Return the rules by which a version's rows are hashed, unless they were lost to damage."""
    opened = open_version(version) if version else None
    return opened.read(IDENTITY) if opened and opened.has(IDENTITY) else None


def changed_settings(recipe: Recipe, previous: Version) -> set[str]:
    """Return the settings in which `recipe` asks for other records than `previous` has."""
    then, now = recorded_settings(previous), _flat(to_toml(recipe))
    now = {name: then[name] for name in _GUESSED if name in then} | now
    if "type" in then:  # A version records each column as its table spells it.
        given = now.get("type", {}).items()
        now["type"] = then["type"] | {find_column(n, then["type"]) or n: it for n, it in given}
    for each in then, now:  # Only the bytes of the files matter, not where they are.
        for name in "splits", "split_tables":
            each[name] = sorted(each.get(name, ()))
        each["labels"] = each.get("labels") in LABEL_RULES and each["labels"]
    now.setdefault("retire_class", then.get("retire_class"))  # Once is enough.
    paths = "path", "files_in", "output", "corrections", *ANNOTATION_PATHS
    names = {*then, *now} - {
        *paths,
        "max_rejects",
        "function",
    }  # Its code counts, and not its name.
    return {name for name in names if then.get(name) != now.get(name)}


def _file_types(settings: Recorded) -> str | None:
    types = settings.get("type", {}).items()
    return (
        ",".join(sorted(f"{folded(n)}={kind}" for n, kind in types if kind in FILE_TYPES)) or None
    )


def _flat(toml: bytes) -> Recorded:
    settings = tomllib.loads(toml.decode())
    source: Recorded = settings.pop("source")
    return settings | source
