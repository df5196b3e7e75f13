"""Grouping many small items by key, through scratch files."""

import os
import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import msgspec
from apache_beam.pvalue import PCollection
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.windowed_value import WindowedValue
from isal import isal_zlib

from recordmill.formats.scratch import INLINE, Blob, stage_bytes
from recordmill.reporting import events
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.grouping import KV
from recordmill.transforms.beam_internals import Stateless
from recordmill.transforms.stages import Composite

_BUFFERED = 32_768
_SPILLED_BYTES = 2**17
_INPUTS = msgspec.msgpack.Decoder(list[SourceFile])


class _Packed(NamedTuple):
    are_inputs: bool
    blob: Blob


class GroupItems(Composite):
    """Like GroupByKey followed by Values, for items that are too many for the local runner.

    That holds all that it shuffles in memory, and spends longer on an element than on its bytes.
    """

    def expand(self, items: PCollection[KV]) -> PCollection[list[Any]]:
        return items | beam.ParDo(_PackFn()) | beam.GroupByKey() | beam.ParDo(_UnpackFn())


class _PackFn(Stateless, beam.DoFn):
    def start_bundle(self) -> None:
        self._groups, self._count = defaultdict[str, list[Any]](list), 0

    def process(self, element: KV) -> Iterator[WindowedValue]:
        key, item = element
        self._groups[key].append(item)
        self._count += 1
        if self._count == _BUFFERED:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[WindowedValue]:
        groups = self._groups
        self.start_bundle()
        with events.reporting_failure():
            packed = _pack(list(groups.values()))
        yield from map(GlobalWindows.windowed_value, zip(groups, packed, strict=True))


class _UnpackFn(Stateless, beam.DoFn):
    def process(self, group: tuple[str, Iterable[_Packed]]) -> Iterator[list[Any]]:
        items: list[Any] = []
        for are_inputs, blob in group[1]:
            data = isal_zlib.decompress(blob.read())
            # Like the elements that Beam itself pickles, these never come from a user's file.
            items += _INPUTS.decode(data) if are_inputs else pickle.loads(data)
        yield items


def _pack(groups: list[list[Any]]) -> list[_Packed]:
    # The largest groups are of SourceFiles, which MessagePack handles ten times as fast as pickle.
    are_inputs = [all(type(item) is SourceFile for item in items) for items in groups]
    packed = [
        isal_zlib.compress(msgspec.msgpack.encode(items) if plain else pickle.dumps(items, 5), 1)
        for items, plain in zip(groups, are_inputs, strict=True)
    ]
    is_large = sum(map(len, packed)) >= _SPILLED_BYTES
    scratch = os.environ.get(events.SCRATCH, INLINE) if is_large else INLINE
    return list(map(_Packed, are_inputs, stage_bytes(packed, scratch)))
