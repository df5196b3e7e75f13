"""What every step of a build knows: the recipe, the run, and the previous version."""

import functools
import pickle
import tempfile
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import msgspec

from recordmill.features.tokens import with_tokens
from recordmill.formats.checksums import digest
from recordmill.formats.scratch import Blob
from recordmill.reporting.stats import Stats
from recordmill.schemas.changes import stores_alike
from recordmill.schemas.features import Feature, Preprocessing
from recordmill.schemas.manifest import ShardInfo
from recordmill.schemas.recipe import MAX_FOLDS, Recipe, split_ratios
from recordmill.schemas.recipe_file import to_toml
from recordmill.schemas.schema import Schema
from recordmill.schemas.source_file import SourceFile
from recordmill.store import links, runs
from recordmill.store.codes import TYPES_REJECT_ROWS, codes_of
from recordmill.store.corrections import corrections_code
from recordmill.store.damage import with_sound_parent
from recordmill.store.layout import DRAWN_SPLITS
from recordmill.store.recorded import (
    changed_settings,
    continued_version,
    previous_classes,
    recorded_settings,
    with_held_guesses,
)
from recordmill.store.staging import Staging
from recordmill.store.versions import Version, open_version
from recordmill.text import folded, natural_order
from recordmill.version import VERSION

_OF_SHARDS = {"compression", "shards", "shuffle", "series"}


class SourcePlan(NamedTuple):
    """What a source has decided, once it has seen all of its examples."""

    schema: Schema = Schema(features={})
    """A draft: it lacks statistics."""
    details: Any = None
    """Whatever else the source needs to convert them."""
    conversion: str = ""
    """A digest of those. While it stays the same, a file that is unchanged gives the same rows."""
    new_ids: bool = False
    """Whether examples are hashed in another way than in the previous version."""
    files: Blob | None = None
    """The SourceFiles that are read in parts, and so must not change until all is read."""
    file_count: int = 0
    annotation_bytes: int = 0
    """How much those files carry with them until they are decoded."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled_plan, (pickle.dumps(tuple(self), pickle.HIGHEST_PROTOCOL),)


@functools.lru_cache(2)
def _unpickled_plan(data: bytes) -> SourcePlan:
    """Every stage gets the plan anew, and that of a wide table takes long to unpickle."""
    return SourcePlan(*pickle.loads(data))


class Totals(Stats):
    """What must be added up over all examples before any can be split."""

    rows: int = 0
    size: int = 0
    """About how many bytes their values take in memory."""
    stored_size: int = 0
    predefined: set[str] = set()
    classes: Counter[int] = msgspec.field(default_factory=Counter)
    """The examples outside predefined splits, by class id."""
    links: set[str] = set()
    """The columns of store/links.py that any has, besides those that all have."""
    folds: list[str] = []
    """The values of `--fold-column` in their order, or the first few if they are too many."""

    def update(self, other: "Totals") -> None:
        self.rows += other.rows
        self.size += other.size
        self.stored_size += other.stored_size
        self.predefined |= other.predefined
        self.classes.update(other.classes)
        self.links |= other.links
        self.folds = sorted({*self.folds, *other.folds}, key=natural_order)[: MAX_FOLDS + 1]


class OldShard(NamedTuple):
    """A shard of the previous version, and its number within its split."""

    split: str
    number: int
    info: ShardInfo


class BuildContext(NamedTuple):
    """It is made when the build begins. Later steps add the plan, the schema and the totals."""

    recipe: Recipe
    staging: Staging
    scratch_folder: str | None = None
    """Where examples wait between steps, if not in the job's temporary folder."""
    dry_run: bool = False
    transformed: bool = False
    """Whether a user's function makes the stored examples."""
    previous: str | None = None
    """The version whose splits and class ids still hold."""
    previous_classes: tuple[str, ...] = ()
    reuses_files: bool = False
    """Whether `previous` made of its files what this run would, so that they need no reading."""
    links_shards: bool = False
    """Whether it put records into shards as this run would. See also `keeps_records`."""
    damaged: Collection[int] = ()
    """Those of `old_shards` whose records cannot be reused."""
    resumes: str | None = None
    """The folder of a dead run whose work can be reused."""
    unzipped: bool = False
    """Whether the files of the source's ZIP archives are in scratch already."""
    unpacked: Mapping[str, str] = {}
    """The folder that stands for each path into an archive, once all are unpacked."""
    split_lists: Sequence[SourceFile] = ()
    """The files such as `val.txt` that give splits to photos or recordings."""
    corrections: Blob | None = None
    """The rows of the recipe's corrections file."""
    corrections_code: str | None = None
    """It changes with the bytes of that file."""
    given: Sequence[Any] = ()
    """The staged examples of a source that was in memory."""
    features: Mapping[str, Feature] | None = None
    """Their features, if those are not to be inferred."""
    has_order: bool = True
    plan: SourcePlan = SourcePlan()
    """Set by PlanSource, as `damaged` is."""
    schema: Schema = Schema(features={})
    """The features of the examples. It lacks statistics, and the fold."""
    totals: Totals = Totals()
    """Set by the last step of ReadSource."""
    ignored_links: Collection[str] = ()
    """Those whose values repeat for another reason than that examples belong together."""

    @property
    def scratch(self) -> str:
        """Where examples wait between steps."""
        return tempfile.gettempdir() if self.scratch_folder is None else self.scratch_folder

    @property
    def version(self) -> Version:
        """The previous version. Each process opens it once."""
        return _opened(str(self.previous), self.staging.run)[0]

    @property
    def old_shards(self) -> list[OldShard]:
        """The shards of all splits of the previous version, if there is one."""
        return _opened(self.previous, self.staging.run)[1] if self.previous else []

    @property
    def folds(self) -> int | None:
        """How many there are. Until a column of them is read, as many as before, or else some."""
        if not self.recipe.fold_column:
            return self.recipe.folds
        return len(self.totals.folds) or (self.previous and self.version.schema.folds) or 2

    @property
    def record_schema(self) -> Schema:
        """The features that a record holds."""
        return self.with_derived(self.schema)

    def with_derived(self, schema: Schema) -> Schema:
        """Return a schema with its time, and the features that are added as records are written."""
        for field, asked in ("time", self.recipe.split_by_time), ("series", self.recipe.series):
            if asked:
                names = tuple(filter(None, schema.features_named(asked)))
                schema = msgspec.structs.replace(schema, **{field: names})
        return with_tokens(schema, self.recipe).with_folds(self.folds)

    @property
    def keeps_records(self) -> bool:
        """Whether the previous version's record of an unchanged example can stay as it is."""
        if not self.previous or self.recipe.rebuild:
            return False
        before = self.version.schema
        if before.transformed != self.transformed or (
            self.recipe.source.file_features and not self.reuses_files
        ):
            return False
        return stores_alike(before, self.record_schema)

    @property
    def splits(self) -> list[str]:
        """Every split that an example had or could get. The index holds a place in these."""
        before = self.version.manifest.splits if self.previous else ()
        return list(dict.fromkeys([*DRAWN_SPLITS, *before, *sorted(self.totals.predefined)]))

    @property
    def ratios(self) -> dict[str, Fraction]:
        """The share of each split that is to be split off from train."""
        asked = {"val": self.recipe.val_ratio, "test": self.recipe.test_ratio}
        for split in asked.keys() & self.totals.predefined if self.previous else ():
            # A later batch has brought this split, and the ratio was for the earlier ones.
            if asked[split] == recorded_settings(self.version).get(f"{split}_ratio"):
                asked[split] = None
        return split_ratios(asked, self.totals.predefined)

    @property
    def rows_are_distinct(self) -> bool:
        """Whether rows with the same inputs are copies, and not equal by chance."""
        return links.INPUTS not in self.ignored_links

    @property
    def stored_links(self) -> list[str]:
        """The columns of the stored index that link examples."""
        found = {links.BYTES if self.recipe.source.file_features else links.INPUTS}
        found |= self.totals.links | ({links.GROUP} if self.recipe.group_by else set())
        return links.in_order(found - set(self.ignored_links))

    @property
    def links(self) -> list[str]:
        """Those by which this build makes groups or, if it allows leaks, counts copies."""
        if self.recipe.allow_leaks:
            return [it for it in self.stored_links if not it.startswith(links.KINDS)]
        has_near = self.recipe.joins_near_duplicates and self.has_fingerprints
        return links.in_order([*self.stored_links, *([links.NEAR] if has_near else [])])

    @property
    def has_fingerprints(self) -> bool:
        """Whether any examples may be near-duplicates: by their pixels, or else by their text."""
        schema = self.schema.as_read
        return bool(schema.with_pixels or (schema.texts and not self.recipe.series))

    def shuffles(self, split: str) -> bool:
        """Whether a split is mixed, and not in the order of the source."""
        is_mixed = not self.has_order or (self.recipe.shuffle and split != "test")
        return is_mixed and not self.recipe.series

    @property
    def resume_key(self) -> str | None:
        """What another run must share to reuse this one's work, if any can."""
        recipe = self.recipe
        if not recipe.source.has_files:
            return None
        flags = recipe.rebuild, recipe.resplit, recipe.allow_schema_change, self.transformed
        facts = VERSION, flags, self.staging.parent, self.corrections_code, self.staging.erasures
        return digest(to_toml(recipe) + repr(facts).encode())


def begin_build(
    recipe: Recipe, staging: Staging, transformed: bool = False, scratch: str | None = None
) -> BuildContext:
    """Check a recipe against its output, and return the context of a run that stages there.

    With `scratch`, nothing is written to the output.
    """
    staging = with_sound_parent(recipe, staging, scratch)
    previous, source = continued_version(recipe, staging), recipe.source
    context = BuildContext(
        recipe,
        staging,
        staging.folder,
        transformed=transformed or bool(recipe.function),
        previous=previous,
        corrections_code=corrections_code(recipe.corrections),
    )
    if previous is None:
        return context
    version = context.version
    recipe = with_held_guesses(recipe, version)
    changed = changed_settings(recipe, version)
    then = version.schema.as_read
    reuses = source.has_files and not (recipe.rebuild or transformed or then.transformed)
    if source.file_features:
        files = {
            then.columns[n].name if n in then.columns else "": f for n, f in then.files.items()
        }
        reuses &= _are_made_alike(source.file_features, files)
    else:
        reuses &= not (
            changed - {"compression", "shards", "description", "license"}
            or retypes(recipe, version)
        )
        # Another release may read the same cells in another way.
        reuses &= version.manifest.created_by == f"recordmill {VERSION}"
        codes = {code for code in codes_of(version.manifest) if code.startswith("corrections:")}
        reuses &= codes == {context.corrections_code} - {None}
    return context._replace(
        recipe=recipe,
        previous_classes=tuple(map(str, previous_classes(previous, "label"))),
        reuses_files=reuses,
        links_shards=not changed & _OF_SHARDS,
    )


def retypes(recipe: Recipe, previous: Version) -> bool:
    """Whether a build is to give a column another type, so that it rejects fewer rows."""
    return recipe.allow_schema_change and TYPES_REJECT_ROWS in codes_of(previous.manifest)


def begin_unwatched(recipe: Recipe, transformed: bool = False, **given: Any) -> BuildContext:
    """Begin a run that no launcher watches over, from inside its own pipeline."""
    context = begin_build(recipe, Staging.begin(recipe.output), transformed)
    return announced(context._replace(**given))


def announced(context: BuildContext) -> BuildContext:
    """Tell other runs of one that holds no lock, and find it a dead run to resume."""
    output, key = context.staging.output, context.resume_key
    context = context._replace(resumes=runs.best_to_resume(output, key))
    runs.sweep(output, but=context.resumes)
    runs.announce(context.staging, key)
    return context


def _made_with(files: Mapping[str, Feature]) -> dict[str, object]:
    """Return the settings that decide what is stored of each file, by the name of its column."""
    return {folded(name): getattr(it, "preprocessing", None) for name, it in files.items()}


def _are_made_alike(asked: Mapping[str, Feature], stored: Mapping[str, Feature]) -> bool:
    """Images may have more bits without being asked to. One of the wrong depth is never copied."""

    def forms(it: object) -> tuple[object, ...]:
        return (
            (it, it.at_16_bits(), it.for_gray_dicom()) if isinstance(it, Preprocessing) else (it,)
        )

    now, then = _made_with(asked), _made_with(stored)
    return now.keys() == then.keys() and all(then[name] in forms(now[name]) for name in now)


@functools.lru_cache(4)
def _opened(path: str, run: str) -> tuple[Version, list[OldShard]]:
    """A later `run` in the same process may find another version under the same path."""
    version = open_version(path)
    splits = version.manifest.splits.items()
    return version, [
        OldShard(name, n, s) for name, split in splits for n, s in enumerate(split.shards)
    ]
