"""Which predefined split an annotated image is in, if its own folder does not say."""

from collections.abc import Generator
from typing import NamedTuple

from recordmill.reporting.findings import Finding, Guess
from recordmill.sources.annotations.stats import AnnotationStats, Place
from recordmill.sources.files.listed import takes_splits
from recordmill.store.builds import BuildContext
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
    """Return the rule."""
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
    before = recorded_settings(context.version) if context.previous else {}
    is_drawn = any(before.get(f"{split}_ratio") for split in splits)
    if stats.yaml_splits and is_drawn and splits <= set(recipe.nameable_splits):
        yield Guess({}, "Kept the earlier splits (--resplit takes those of data.yaml).")
        return SplitRule()
    return rule if (yield from takes_splits(splits, what, recipe)) else SplitRule()
