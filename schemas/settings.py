"""What all settings share: they are frozen, and checked when they are made."""

import codecs
import dataclasses
import inspect
import os
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, NoReturn, Self

import msgspec

from recordmill.errors import UsageError
from recordmill.schemas.class_changes import class_key
from recordmill.schemas.features import Feature, images_among
from recordmill.schemas.flags import flag_name
from recordmill.text import suggest

Positive = Annotated[int, msgspec.Meta(ge=1)]
Filled = Annotated[str, msgspec.Meta(min_length=1)]
Location = Filled | os.PathLike[str]
Task = Literal["classify", "regress"]
WITHOUT_PATHS: dict[Any, Any] = {
    Location: Filled,
    Location | None: Filled | None,
    Location | Sequence[Location] | None: Filled | tuple[Filled, ...] | None,
    Mapping[str, Location]: dict[str, Filled],
}
"""What these annotations come to, once each path has been made text."""
SPLIT_NAMES = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


class _SuggestsKeys(type):
    def __call__(cls, *args: Any, **settings: Any) -> Any:
        known = list(inspect.signature(cls.__init__).parameters)[1:]  # type: ignore[misc]
        for name in settings:
            if name not in known:
                raise UsageError(f"{cls.__name__} has no setting {name!r}. {suggest(name, known)}")
        return super().__call__(*args, **settings)


@dataclasses.dataclass(frozen=True)
class Settings(metaclass=_SuggestsKeys):
    """Holds each field to its annotation, whether it came from Python, TOML or a flag."""

    def __post_init__(self) -> None:
        for field in self._fields():
            value = getattr(self, field.name)
            if not isinstance(value, Settings):
                self._set(field.name, self._convert(field.name, value, field.type))

    def with_paths(self, change: Callable[[str], str]) -> Self:
        """Return these settings with `change` applied to each of their paths."""
        changed: dict[str, Any] = {}
        for field in self._fields():
            value = getattr(self, field.name)
            if isinstance(value, Settings):
                changed[field.name] = value.with_paths(change)
            elif value and self._holds_paths(field):
                changed[field.name] = _each_path(value, change)
        return dataclasses.replace(self, **changed)

    def _holds_paths(self, field: dataclasses.Field[Any]) -> bool:
        return field.type in WITHOUT_PATHS

    def _fields(self) -> Sequence[dataclasses.Field[Any]]:
        return dataclasses.fields(self)

    def _recorded(self) -> dict[str, Any]:
        """Return the settings that are set, as recipe.toml has them."""
        values = {field.name: getattr(self, field.name) for field in self._fields()}
        return {name: value for name, value in values.items() if value not in (None, {})}

    @staticmethod
    def _refuse(name: str, found: object, expected: str) -> NoReturn:
        refuse(name, found, expected)

    def _convert(self, name: str, value: object, annotation: Any) -> Any:
        try:
            return msgspec.convert(plain_value(value), WITHOUT_PATHS.get(annotation, annotation))
        except msgspec.ValidationError as error:
            choices = choices_of(annotation)
            wanted = f"one of {', '.join(map(str, choices))}" if choices else str(error)
            self._refuse(name, value, wanted.removeprefix("Expected ").replace("`", ""))

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _check_encoding(self, name: str) -> None:
        encoding = getattr(self, name)
        try:
            "".encode(codecs.lookup(encoding or "utf-8").name)
        except LookupError:
            refuse(name, encoding, "an encoding such as utf-8, cp1252 or gbk")

    def _check_pattern(self, name: str) -> None:
        pattern = getattr(self, name)
        try:
            re.compile(pattern or "")
        except re.error as error:
            refuse(name, pattern, f"a regular expression ({error})")


@dataclasses.dataclass(frozen=True)
class SourceSettings(Settings):
    """What the settings of every kind of source share."""

    kind: ClassVar[str]
    """Its command, and its name in a recipe."""
    unit: ClassVar[str]
    """What its examples are called."""
    has_files: ClassVar[bool] = True
    files_grow: ClassVar[bool] = False
    """Whether bytes that are added to the end of a file are more examples."""
    files_name_splits: ClassVar[bool] = True
    """Whether a name such as `test.csv` makes the whole file a predefined split."""

    @property
    def file_features(self) -> dict[str, Feature]:
        """The features that are made of files, by their columns. A lone file has no name."""
        return {}

    @property
    def may_have_images(self) -> bool:
        """Whether any feature could turn out to be an image."""
        return bool(images_among(self.file_features))

    @property
    def tables(self) -> list[str]:
        """The paths of the tables that describe its files."""
        return []

    @property
    def other_paths(self) -> list[str]:
        """The paths of all that is read besides `path`."""
        return self.tables

    def _check_classes(self: Any) -> None:
        if self.classes is not None:
            names = tuple(class_key(str(name)) or str(name) for name in self.classes)
            if not names or "" in names or len(set(names)) < len(names):
                refuse("classes", self.classes, "class names, without repeats")
            self._set("classes", names)


def setting_of(source: SourceSettings, name: str) -> Any:
    """Return a setting, or None if this kind has none. What a user's subclass adds is its own."""
    return getattr(source, name) if name in (it.name for it in source._fields()) else None


def _each_path(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {name: change(path) for name, path in value.items()}
    return tuple(map(change, value)) if isinstance(value, tuple) else change(value)


def refuse(name: str, found: object, expected: str) -> NoReturn:
    """Raise the error for a bad setting, under both of its spellings."""
    flag = flag_name(name)
    where = flag if flag[2:] == name else f"{flag} ({name})"
    raise UsageError(f"{where}: found {found!r}, expected {expected}.")


def parse_size(setting: str, size: object) -> tuple[int, int]:
    """Return the width and height that `320x240` or one number spells."""
    match = re.fullmatch(r"([1-9]\d{0,8})(?:[xX]([1-9]\d{0,8}))?", str(size))
    if not match:
        refuse(setting, size, "WIDTHxHEIGHT such as 320x240, or one number")
    return int(match[1]), int(match[2] or match[1])


def is_split_name(name: str) -> bool:
    """Whether a split can have this name. Without dashes, NAME-* matches only its own shards."""
    return name != "all" and bool(re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name))


def checked_splits(setting: str, given: Mapping[str, Location]) -> dict[str, Location]:
    """Return paths by the usual names of their splits, or raise."""
    splits = {SPLIT_NAMES.get(name, name): path for name, path in given.items()}
    for name in given:
        if name == "all":
            refuse(setting, name, "another name: TFDS reserves 'all' for all splits together")
        if not is_split_name(name) or len(splits) < len(given):
            refuse(setting, name, "distinct names of lower-case letters, digits and _")
    return splits


def plain_value(value: Any) -> Any:
    """Turn paths and NumPy values into the built-in values they stand for."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {plain_value(key): plain_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_value(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def choices_of(annotation: Any) -> tuple[Any, ...]:
    """Return the values of a Literal, which may be optional."""
    for option in (annotation, *typing.get_args(annotation)):
        if typing.get_origin(option) is Literal:
            return typing.get_args(option)
    return ()
