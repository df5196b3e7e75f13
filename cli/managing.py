"""The commands about a dataset's versions. They too import what they need as they run."""

from typing import Annotated

import msgspec
from cyclopts import Parameter

from recordmill.cli.app import app
from recordmill.cli.flags import PathText
from recordmill.cli.inspecting import Dataset, Json
from recordmill.schemas.summary import summarize
from recordmill.text import counted, some

Folder = Annotated[PathText, Parameter(help="A dataset's folder.")]


@app.command(sort_key=13)
def history(dataset: Folder, key: PathText, /, *, json: Json = False) -> None:
    """Show an example's split and label in every kept version.

    For example:
      recordmill history fruit-64 apple/1.jpg
      recordmill history fruit-64 fruit/apple/1.jpg

    Args:
        key: An example's key, or the path of a file, which is matched by its content.
    """
    from recordmill.cli import printing
    from recordmill.readers.history import history
    from recordmill.store.layout import version_name

    found = history(dataset, key)
    rows = [
        [
            " ".join([version_name(it.version), *it.tags]),
            it.split or "-",
            it.label or "",
            it.key or it.note,
        ]
        for it in found.versions
    ]
    lines = printing.table([["version", "split", "label", "key"], *rows], left=4)
    if found.erased:
        lines.append("It was erased, and later builds leave it out.")
    elif found.removed:
        lines.append(
            f"It is remembered as removed from {found.removed_from}, and would return there."
        )
    elif not any(it.split or it.note for it in found.versions):
        lines = ["No kept version has it, and it is not remembered as removed."]
    printing.print_result(lines, None, json, **msgspec.structs.asdict(found))


@app.command(sort_key=14)
def tag(dataset: Dataset, name: str, /, *, delete: bool = False, json: Json = False) -> None:
    """Name a version, so that DATASET@NAME opens it and pruning spares it.

    For example:
      recordmill tag fruit-64/v0001 baseline
      recordmill tag fruit-64 baseline --delete

    Args:
        name: Letters, digits, dots, dashes and underscores.
        delete: Remove the name, and leave its version.
    """
    from recordmill.cli import printing
    from recordmill.store.tags import tag

    path = tag(dataset, name, delete=delete)
    said = f"{printing.shown(path)} {'no longer has' if delete else 'now has'} the tag {name}."
    printing.print_result([said], None, json, path=path, tag=name)


@app.command(sort_key=16)
def erase(
    dataset: Folder,
    /,
    *,
    where: Annotated[str, Parameter(metavar="CONDITION")],
    yes: bool = False,
    json: Json = False,
) -> None:
    """Remove examples from every version, and keep them out of later builds.

    For example:
      recordmill erase fruit-64 --where "key = 'apple/2.jpg'"
      recordmill erase fruit-64 --where "key = 'apple/2.jpg'" --yes

    Args:
        where: A condition in SQL's syntax. What meets it in any version is erased from all.
        yes: Do it. Without this, it only shows what it would do. It cannot be undone.
    """
    from recordmill.cli import printing
    from recordmill.pipelines.erasing import erase

    found = erase(dataset, where, yes=yes)
    lines = ["No example meets that condition."]
    if found.keys:
        done, count = "Erased" if yes else "Would erase", counted(len(found.keys), "example")
        lines = [f"{done} {count}: {some(found.keys, 10)}"]
        rows = [
            [printing.shown(path), counted(count, "record")]
            for path, count in found.versions.items()
        ]
        lines += printing.table(rows, left=1)
        lines.append(
            "Your source is as it was, and so are exports and reports."
            if yes
            else "Nothing was changed. To erase them for good, add --yes."
        )
    printing.print_result(lines, None, json, **msgspec.structs.asdict(found), erased=yes)


@app.command(sort_key=15)
def prune(
    dataset: Folder,
    /,
    *,
    keep: Annotated[int, Parameter(metavar="N")],
    dry_run: bool = False,
    json: Json = False,
) -> None:
    """Delete old versions, and the temporary files of crashed builds.

    For example:
      recordmill prune fruit-64 --keep 3 --dry-run
      recordmill prune fruit-64 --keep 3

    Args:
        keep: How many of the newest versions to keep.
        dry_run: Show what would be deleted, and delete nothing.
    """
    from recordmill.cli import printing
    from recordmill.storage.files import absolute
    from recordmill.store.pruning import prune
    from recordmill.store.versions import newest_version, open_version

    removed = prune(dataset, keep=keep, dry_run=dry_run)
    lines = [
        f"{'Would remove' if dry_run else 'Removed'} {printing.shown(path)}" for path in removed
    ]
    newest = newest_version(absolute(dataset))
    summary = summarize(*open_version(newest)) if newest else None
    printing.print_result(lines or ["Nothing to remove."], summary, json, removed=removed)
