"""The base of a source that a user writes, for a file format of their own."""

import dataclasses
import functools
import hashlib
import inspect
import io
import linecache
import pickle
import types
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any, ClassVar

import msgspec

from recordmill.errors import UsageError
from recordmill.schemas.arrays import Tensors
from recordmill.schemas.settings import plain_value


@dataclasses.dataclass(frozen=True)
class Source(Tensors):
    """The base class for a file format of your own. See docs/guides/own-pipeline.md.

    Set `suffixes` to the endings of your files' names, such as `(".fasta",)`, and write `read`. A
    subclass that is a frozen dataclass can add settings, which each version records.

    Args:
        path: A folder, a file, an archive or a glob, on disk or in a bucket.
    """

    kind: ClassVar[str] = "source"
    suffixes: ClassVar[Sequence[str]] = ()
    """The endings of the names of its files, such as ".fasta". Letter case is ignored."""

    code: str = dataclasses.field(default="", kw_only=True, repr=False)
    """A digest of the file that defines the subclass. If it changes, a build reads every file."""

    def __init_subclass__(cls) -> None:
        cls.kind = cls.__name__

    def __post_init__(self) -> None:
        super().__post_init__()
        if type(self).read is Source.read or not self.suffixes or isinstance(self.suffixes, str):
            raise UsageError(
                f"{type(self).__name__} must be a subclass of Source with a `read` method and a "
                'list of `suffixes`, such as [".fasta"].'
            )
        self._set("code", self.code or _code_digest(type(self)))

    def read(self, file: IO[bytes], name: str) -> Iterable[Mapping[str, Any]]:
        """Yield a dict of numbers, text, bytes or arrays for each example in an open file.

        `name` is the file's path under the source. The same bytes must give the same examples.
        """
        raise NotImplementedError

    def _fields(self) -> Sequence[dataclasses.Field[Any]]:
        return dataclasses.fields(Source)

    def _recorded(self) -> dict[str, Any]:
        # An entry of their own keeps the subclass's settings from being taken for Recordmill's.
        ours = super()._recorded()
        own = {
            f.name: getattr(self, f.name)
            for f in dataclasses.fields(self)
            if f.name not in Source.__dataclass_fields__
        }
        try:
            return ours | {
                "settings": msgspec.json.encode(own, enc_hook=_as_json, order="sorted").decode()
            }
        except TypeError as error:
            raise UsageError(f"The settings of {self.kind} cannot be recorded: {error}.") from None

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers cannot import a class that a script or a notebook defines.
        return _blank, (_pickled(type(self)),), vars(self)


def _as_json(value: Any) -> Any:
    if (plain := plain_value(value)) is value:
        raise TypeError(f"found {type(value).__name__}, expected numbers, text, paths or lists")
    return plain


def _blank(pickled_class: bytes) -> Any:
    return object.__new__(pickle.loads(pickled_class))


def _pickled(kind: type) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        """A dataclass brings its fields along, and cloudpickle cannot do two things in those."""

        def reducer_override(self, value: Any) -> Any:
            if value is dataclasses.MISSING:
                return getattr, (dataclasses, "MISSING")
            if isinstance(value, msgspec.Meta):
                return functools.partial(msgspec.Meta, **dict(value.__rich_repr__())), ()
            return super().reducer_override(value)

    Pickler(buffer := io.BytesIO()).dump(kind)
    return buffer.getvalue()


@functools.cache  # A runner in this process replaces the methods with copies that have no file.
def _code_digest(kind: type) -> str:
    """Hash the files, or notebook cells, that hold the methods of a subclass and of its mixins."""
    members = (
        each for base in kind.__mro__ if base not in Source.__mro__ for each in vars(base).values()
    )
    texts = set()
    for function in filter(inspect.isfunction, members):
        code = function.__code__
        linecache.checkcache(code.co_filename)
        # What was typed at a prompt has no text.
        texts.add("".join(linecache.getlines(code.co_filename)) or compiled(code))
    return hashlib.sha256(ascii(sorted(texts)).encode()).hexdigest()[:16]


def compiled(code: types.CodeType) -> str:
    """Return what a function does, without its file or its lines."""
    constants = [
        compiled(it)
        if inspect.iscode(it)
        else sorted(map(repr, it))
        if type(it) is frozenset
        else it
        for it in code.co_consts
    ]
    return repr((code.co_code, code.co_names, constants))
