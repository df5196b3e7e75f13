"""Which predefined split an annotated image is in, if its own folder does not say."""

from collections.abc import Generator
from typing import NamedTuple

from recordmill.reporting.findings import Code, Finding, Guess
from recordmill.sources.annotations.stats import AnnotationStats, Place
from recordmill.store.builds import BuildContext
from recordmill.store.codes import SPLIT_BY_NAME
from recordmill.store.layout import split_order
from recordmill.store.recorded import recorded_settings

_POOLED = None, "train"
"""A list may take the images of such a folder into another split."""


class SplitRule(NamedTuple):
    """Either lists and data.yaml's folders are used, or the names of annotation files."""

    listed: frozenset[str] = frozenset()
    folders: dict[str, str] = {}
    by_file: bool = False

    def choose(self, place: Place) -> str | None:
        """Return an image's predefined split, if it has one."""
        if place.own not in _POOLED:
            return place.own
        named = place.listed if self.listed else place.of_file if self.by_file else None
        inside = [folder for folder in self.folders if folder in f"/{place.folder}/"]
        of_folder = self.folders[max(inside, key=len)] if inside else None
        return named or of_folder or place.own


def plan_splits(
    stats: AnnotationStats, context: BuildContext
) -> Generator[Finding, None, SplitRule]:
    """Return the rule. As with folders, a ratio for any of its splits pools them all."""
    recipe, found = context.recipe, stats.annotated | stats.with_mask
    of_files = {it.of_file for it in found if it.of_file and it.own in _POOLED}
    own = {it.own for it in found} - {*_POOLED, *recipe.splits}
    if own and stats.yaml_splits <= own:
        return SplitRule()
    if (splits := stats.listed | set(stats.split_folders.values())) - {"train"}:
        rule = SplitRule(frozenset(stats.listed), stats.split_folders)
        what = "data.yaml" if stats.yaml_splits else "their lists"
    elif "train" in of_files and len(of_files) > 1:
        rule, splits, what = SplitRule(by_file=True), of_files, "the annotations' file names"
    else:
        return SplitRule()
    if not splits <= set(recipe.nameable_splits):
        yield Guess({"split_by_name": False})
        return SplitRule()
    before = recorded_settings(context.version) if context.previous else {}
    if stats.yaml_splits and any(before.get(f"{split}_ratio") for split in splits):
        yield Guess({}, "Kept the earlier splits (--resplit takes those of data.yaml).")
        return SplitRule()
    names = ", ".join(sorted(splits, key=split_order))
    yield Guess({}, f"Took {names} from {what} (--no-split-by-name mixes them).")
    yield Code(SPLIT_BY_NAME)
    return rule
