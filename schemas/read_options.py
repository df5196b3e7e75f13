"""How examples are fed to a model: what it sees of each, in what batches, and with what noise."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NoReturn, Self, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from recordmill.errors import UsageError
from recordmill.schemas.settings import Positive, Settings

_Levels = float | Sequence[float]
Normalize = Literal["unit", "per_image", "train", "imagenet"] | tuple[_Levels, _Levels]
"""A pair is the mean and the deviation of pixels from 0 to 1, for all channels or for each."""
_NAMED = get_args(get_args(Normalize)[0])
Shuffle = bool | Literal["global"]
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

BoxFormat = Literal[
    "xyxy",
    "yxyx",
    "xywh",
    "center_xywh",
    "center_yxhw",
    "rel_xyxy",
    "rel_yxyx",
    "rel_xywh",
    "rel_center_xywh",
]
"""As Keras names them. Those without `rel_` are in pixels."""
_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_TURNS = 4096


@dataclasses.dataclass(frozen=True)
class _Arguments(Settings):
    """Settings that have no flags."""

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Pick these settings from all of a function's arguments. It need not have them all."""
        names = {field.name for field in dataclasses.fields(cls)}
        return cls(**{name: value for name, value in arguments.items() if name in names})

    @staticmethod
    def _refuse(name: str, found: object, expected: str) -> NoReturn:
        raise UsageError(f"{name}: found {found!r}, expected {expected}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class View(_Arguments):
    """What a model sees of an example."""

    features: Sequence[str] | None = None
    as_supervised: bool = False
    dense: bool = False
    normalize: Normalize | None = None
    box_format: BoxFormat | None = None
    as_keras_dict: bool = False
    one_hot: bool = False
    category_ids: bool = False
    missing_indicators: bool = False
    padding: Mapping[str, int | float | str] | None = None
    batch_size: Positive | None = None
    """A batch is padded, and so may come with lengths."""

    def __post_init__(self) -> None:
        if isinstance(self.normalize, tuple | list):
            self._set("normalize", self._checked_levels(self.normalize))
        elif self.normalize not in (None, *_NAMED):
            self._refuse("normalize", self.normalize, f"one of {', '.join(_NAMED)}, or (mean, std)")
        if isinstance(self.features, str):
            self._refuse("features", self.features, f"a list, such as {[self.features]}")
        super().__post_init__()
        if self.as_keras_dict and (self.as_supervised or self.dense):
            raise UsageError("as_keras_dict cannot be combined with as_supervised or dense.")
        names = self.features
        if names is not None and not 0 < len(set(names)) == len(names):
            self._refuse("features", names, "at least one name, without repeats")
        if self.missing_indicators and not self.dense:
            raise UsageError(
                "missing_indicators needs dense=True, as it adds columns to the dense matrix."
            )

    @property
    def pixel_levels(self) -> tuple[_Levels, _Levels] | None:
        """The mean and the deviation of pixels, if they were given and not left to the data."""
        if isinstance(self.normalize, str):
            return IMAGENET if self.normalize == "imagenet" else None
        return self.normalize

    def _checked_levels(self, given: Any) -> tuple[list[float], list[float]]:
        try:
            mean, std = (np.array(each, float).ravel().tolist() for each in given)
        except (TypeError, ValueError):
            mean = std = []
        if not (mean and std and all(0 <= it <= 1 for it in mean + std) and all(std)):
            self._refuse(
                "normalize", given, "(mean, std) of pixels from 0 to 1, such as (0.5, 0.25)"
            )
        return mean, std


@dataclasses.dataclass(frozen=True, kw_only=True)
class Feed(_Arguments):
    """Which examples come, in what order, and how many at a time."""

    batch_size: Positive | None = None
    drop_remainder: bool = False
    shuffle: Shuffle = False
    balance: bool = False
    seed: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] | None = None
    epochs: Positive | None = 1
    worker_index: Annotated[int, msgspec.Meta(ge=0)] | None = None
    worker_count: Positive = 1

    def __post_init__(self) -> None:
        if isinstance(self.shuffle, str) and self.shuffle != "global":
            self._refuse("shuffle", self.shuffle, 'True, False or "global"')
        super().__post_init__()
        index, count = self.worker_index, self.worker_count
        # No default, which would give every worker the same share.
        if count > 1 if index is None else index >= count:
            self._refuse("worker_index", index, f"0 to {count - 1}, as worker_count is {count}")
        if self.drop_remainder and not self.batch_size:
            raise UsageError("drop_remainder needs a batch_size.")
        if self.balance and not self.shuffle:
            self._set("shuffle", True)
        if self.seed is None:  # Processes that divide one order among them must agree on it.
            self._set("seed", 0)

    @property
    def draws_anew(self) -> bool:
        """Whether a worker has other examples in each epoch."""
        return self.balance or self.shuffle == "global"

    def count(self, examples: int) -> int:
        """Return how many examples this worker has in an epoch.

        Workers that train in step wait for ever on one that has a batch fewer. So a worker that
        shuffles, and has too few examples to fill its steps, repeats one.
        """
        own = len(range(self.worker_index or 0, examples, self.worker_count))
        return max(own, self._most_steps(examples)) if self.shuffle else own

    def share(self, examples: int) -> NDArray[np.int64]:
        """Return the positions of the examples that this worker has in every epoch.

        They come from all over the split, which may be stored class by class. The workers take
        turns in an order that varies, because the classes may alternate too.
        """
        index, count = self.worker_index or 0, self.worker_count
        run = examples // (count * _TURNS) or 1  # Neighbours are quicker to read together.
        turns = examples // (count * run)
        places = (index + np.random.default_rng(0).integers(count, size=turns)) % count
        dealt = (np.arange(turns) * count + places)[:, None] * run + np.arange(run)
        rest = np.arange(turns * count * run + index, examples + count, count) % (examples or 1)
        return np.append(dealt, rest)[: self.count(examples)]

    def cuts_last_batch(self, examples: int) -> bool:
        """Whether this worker's last example is a batch of its own, to keep step with the rest."""
        own = self.count(examples)
        batches = -(-own // (self.batch_size or 1))
        return not self.drop_remainder and batches < self._most_steps(examples) <= own

    def _most_steps(self, examples: int) -> int:
        return -(-examples // (self.worker_count * (self.batch_size or 1)))

    def steps(self, examples: int, where: str) -> int:
        """Return how many batches this worker has in an epoch."""
        size, own = self.batch_size or 1, self.count(examples)
        steps = min(own, self._most_steps(examples))
        if self.drop_remainder:
            steps = examples // self.worker_count // size
        if not steps and (self.drop_remainder or self.epochs is None):
            raise UsageError(
                f"{where}: found {own:,} examples, too few for one batch of {size:,}, so there "
                "would be nothing to train on."
            )
        return steps


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cut(_Arguments):
    """How time series are cut into windows. All but `max_step` count rows."""

    window: Positive | None = None
    horizon: Positive | None = None
    stride: Positive = 1
    gap: Annotated[int, msgspec.Meta(ge=0)] = 0
    max_step: Annotated[float, msgspec.Meta(ge=1)] = 1.5
    drop_missing: bool = True
    latest: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for field in () if self.window else dataclasses.fields(self):
            if getattr(self, field.name) != field.default:
                raise UsageError(f"{field.name} needs window=N, the number of rows in an input.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tuning(_Arguments):
    """What `tf.data` may hold in memory and do at once."""

    cache: bool = False
    shuffle_buffer: Positive | None = None
    readers: Annotated[int, msgspec.Meta(ge=1, le=1024)] | None = None
    deterministic: bool = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class Augment(_Arguments):
    """Random changes to each image, for `load(..., augment=...)`. They apply in this order."""

    flip: bool | Literal["horizontal", "vertical", "both"] = False
    """Mirrors half of the images: `"horizontal"` or True, `"vertical"`, or `"both"`."""
    scale: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0
    """Zooms in or out by up to this fraction, so 0.1 is from 90% to 110%."""
    rotation: Annotated[float, msgspec.Meta(ge=0, le=180)] = 0
    """Turns either way by up to this many degrees."""
    crop: Annotated[int, msgspec.Meta(ge=2)] | Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    """An int cuts out a square of that size. 0.8 cuts out 80% or more a side, and scales it up."""
    brightness: _Share = 0
    """Adds or takes away up to this fraction of the range from black to white."""
    contrast: _Share = 0
    """Raises or lowers the contrast by up to this fraction."""
    blur: Annotated[float, msgspec.Meta(ge=0, le=50)] = 0
    """Blurs with a Gaussian whose standard deviation is up to this many pixels."""
    erase: _Share = 0
    """Blacks out a rectangle in this fraction of the images."""
