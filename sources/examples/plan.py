"""From the stats of all examples to a draft of their schema."""

from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from recordmill.errors import DataError, UsageError
from recordmill.features.class_ids import number_classes, placeholder_splits
from recordmill.features.kinds import codec_for
from recordmill.reporting.findings import Finding, Part
from recordmill.schemas.arrays import Arrays, Records, Tensors
from recordmill.schemas.base_feature import ClassName, Shape
from recordmill.schemas.features import ClassLabel, Feature, Image
from recordmill.schemas.schema import Schema
from recordmill.schemas.specs import DTYPES, plain_feature
from recordmill.sources.corrections import Corrections
from recordmill.sources.examples.labels import plan_label
from recordmill.sources.examples.stats import ExampleStats, Kind, Roles
from recordmill.store.layout import IDENTITY
from recordmill.store.recorded import previous_classes, read_identity
from recordmill.store.versions import open_version
from recordmill.text import quoted, suggest


class ExamplePlan(NamedTuple):
    """All that converting a block needs. But for the schema's, names are the source's own."""

    schema: Schema
    sources: list[str]
    """The name in the source of each of the schema's features."""
    ids: Mapping[str, Sequence[ClassName]]
    """The classes of each feature that holds ids."""
    identity: Sequence[str] = ()
    group: str | None = None
    labelled: frozenset[str | None] = frozenset()
    renewed: bool = False
    """Whether `identity` was made anew, so that no example has the identity that it had."""


def plan_examples(
    stats: ExampleStats,
    source: Tensors,
    declared: Mapping[str, Feature] | None,
    group_by: str | None,
    rename: Mapping[str, str],
    previous: str | None,
    retype: bool,
    corrections: Corrections,
) -> Iterator[ExamplePlan | Finding]:
    """Yield the plan. Features that are not `declared` are inferred."""
    if not stats.rows:
        return
    kinds, roles = stats.ordered_kinds(), stats.roles
    # A pipeline's blocks have no order, and the first may lack a feature.
    kinds = {name: kinds[name] for name in (*roles.features, *kinds) if name in kinds}
    labelled = frozenset(split for split, _ in stats.label_sizes)
    if source.label in kinds and _has_blank_labels(stats, source, previous):
        kinds[source.label] = kinds[source.label]._replace(shape=())
        labelled = frozenset(split for split, size in stats.label_sizes if size)
    kept = _kept_features(kinds, roles)
    features = {**(declared or infer_features(kinds)), **kept}
    features |= {n: ClassLabel(classes=tuple(c)) for n, c in roles.classes.items() if n in features}
    ids: dict[str, Sequence[ClassName]] = {
        n: f.class_names for n, f in features.items() if f.class_names is not None
    }
    for dropped in source.drop or ():
        _known("drop", dropped, stats.dropped | kinds.keys())
    specs = source.feature if isinstance(source, Arrays | Records) else {}
    for described in specs.keys() - stats.dropped:
        _known("feature", described, kinds)
    label = _known("label", source.label or (roles.label if roles.label in kinds else None), kinds)
    if isinstance(source, Arrays) and (image := _image_name(source, roles.image, kinds)):
        if image == label:
            raise UsageError(f"{quoted(image)} cannot be both the image and the label.")
        features[image] = _image(image, kinds[image], source)
    earlier = previous_classes(previous, label) if label else []
    blank = yield from placeholder_splits(stats.minus_one if label else set(), source.classes)
    labelled -= blank
    if label in kept and isinstance(feature := kept[label], ClassLabel):
        # The source was read without its history, so a new class may have shifted its ids.
        planned = corrections.planned(feature.classes, is_list=bool(feature.shape))
        earlier = yield from corrections.kept_ids(earlier, planned)
        order = None if earlier else planned
        features[label] = replace(feature, classes=number_classes(planned, order, earlier))
    elif (declared or label in kept) and label in ids:
        number_classes((), ids[label], earlier)
    elif label in kept and label == roles.label and not (earlier or source.task or source.classes):
        pass  # It stays a value to regress on.
    elif label:
        labelling = plan_label(
            label, kinds[label], stats, source, earlier, corrections, bool(blank)
        )
        features[label], names = yield from labelling
        ids.pop(label, None)
        if names is not None:
            ids[label] = names
    elif source.task or source.classes:
        raise UsageError("--task and --classes need --label NAME.")
    key = _known("key", source.key or (roles.key if roles.key in kinds else None), kinds)
    draft = Schema(features=features, label=label, key=key)
    for role, name in ("key", draft.key), ("group-by", _known("group-by", group_by, kinds)):
        if name in kinds and kinds[name].shape:
            raise UsageError(
                f"--{role}: {quoted(name)} has the shape {kinds[name].shape}, expected a single "
                "value for each example."
            )
    identity, renewed = yield from _identity(kinds, draft.key, previous, retype)
    yield ExamplePlan(
        draft.renamed(rename), list(draft.features), ids, identity, group_by, labelled, renewed
    )


def infer_features(kinds: Mapping[str, Kind]) -> dict[str, Feature]:
    """Return the plain feature for each kind."""
    try:
        return {name: plain_feature(name, k.dtype or "text", k.shape) for name, k in kinds.items()}
    except UsageError as error:
        raise DataError(str(error)) from None


def _kept_features(kinds: Mapping[str, Kind], roles: Roles) -> dict[str, Feature]:
    """Return the features whose kind a user's pipeline has kept. Annotations need their label."""
    found = {
        name: codec_for(before).after_pipeline(kinds[name].dtype, kinds[name].shape)
        for name, before in roles.features.items()
        if name in kinds and (roles.label in kinds or not before.is_annotation)
    }
    return {name: feature for name, feature in found.items() if feature}


def _has_blank_labels(stats: ExampleStats, source: Tensors, previous: str | None) -> bool:
    """Whether the label is a single value, which some records lack and have an empty list for."""
    sizes = {size for _, size in stats.label_sizes}
    if source.label not in stats.roles.flat or sizes != {0, 1}:
        return False
    before = open_version(previous).schema.as_read if previous else None
    was_list = before and before.label and before[before.label].shape
    return not was_list or source.task == "classify"


def _known(flag: str, name: str | None, kinds: Collection[str]) -> str | None:
    if name is not None and name not in kinds:
        raise UsageError(f"--{flag}: there is no feature {quoted(name)}. {suggest(name, kinds)}")
    return name


def is_image(dtype: str, shape: Shape) -> bool:
    """Whether a feature's values can be pixels."""
    return dtype == "uint8" and (len(shape) == 2 or shape[2:] in [(1,), (3,), (4,)])


def _image_name(source: Arrays, known: str | None, kinds: Mapping[str, Kind]) -> str | None:
    name = _known("image", source.image or (known if known in kinds else None), kinds)
    if name or not source.changes_pixels:
        return name
    if (
        len(images := [name for name, kind in kinds.items() if is_image(kind.dtype, kind.shape)])
        != 1
    ):
        raise UsageError(
            "Image options such as --size need one uint8 array of images, but found "
            f"{len(images)}. Name it with --image."
        )
    return images[0]


def _image(name: str, kind: Kind, source: Arrays) -> Image:
    if not is_image(kind.dtype, kind.shape):
        raise DataError(
            f"Feature {quoted(name)}: found {kind.dtype} {kind.shape}, expected uint8 (height, "
            "width) or (height, width, channels) with 1, 3 or 4 channels."
        )
    height, width, channels = (*kind.shape, 1)[:3]
    encoding: Any = source.encoding if source.encoding in ("jpeg", "png") else "raw"
    steps = replace(source.preprocessing, channels=source.channels or channels, encoding=encoding)
    if (encoding, steps.channels) == ("jpeg", 4):
        raise UsageError("JPEG cannot hold 4 channels. Pass --channels 3, or --encoding png.")
    shape: Any = steps.shape if steps.width else (height, width, steps.channels)
    return Image(shape=shape, encoding=encoding, preprocessing=steps)


def _identity(
    kinds: Mapping[str, Kind], key: str | None, previous: str | None, retype: bool
) -> Generator[Finding, None, tuple[list[str], bool]]:
    """Later versions know an example by the same features. To `retype` renews lost ones."""
    now = {name: kind.dtype for name, kind in kinds.items() if key in (None, name)}
    then = msgspec.json.decode(recorded) if (recorded := read_identity(previous)) else now
    left = [name for name, dtype in then.items() if _hashes_as(kinds.get(name), dtype)]
    if (lost := [name for name in then if name not in left]) and not (retype and left):
        flags = "--allow-schema-change" if left else "--resplit and --allow-schema-change"
        raise DataError(
            f"The feature {quoted(lost[0])} is gone or no longer {then[lost[0]]}, but examples of "
            f"{previous} are identified by it. If that is meant, pass {flags}."
        )
    identity = now if lost else then
    yield Part(IDENTITY, "", msgspec.json.encode(identity))
    return list(identity), bool(lost or (previous and not recorded))


def _hashes_as(kind: Kind | None, dtype: str) -> bool:
    if kind is None:
        return False
    # A list that has always been empty has no dtype, and a single number one hash in any.
    dtypes = {dtype, kind.dtype} - {""}
    return len(dtypes) < 2 or not (kind.shape or dtypes - set(DTYPES))
