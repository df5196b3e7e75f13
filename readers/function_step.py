"""Calling a dataset's function on new inputs."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recordmill.errors import DataError
from recordmill.features.kinds import codec_for
from recordmill.readers.new_inputs import InputReader, Segment
from recordmill.readers.values import Example
from recordmill.readers.views import Viewer
from recordmill.schemas.read_options import View
from recordmill.schemas.schema import Schema
from recordmill.sources.functions import Caller, Function, find_function


class FunctionStep:
    """New inputs to what a function makes of them, when it gets them as it would in a build."""

    def __init__(self, source: Schema, function: Function | str) -> None:
        given = [*source.files, *source.cells] or list(source.features)
        names = [it for it in given if not source.is_target(it) and it != source.key]
        viewer = Viewer(source, View(features=names), "The schema", bare=True).allowing_gaps()
        self._source, self._reader = source, InputReader(source, viewer.schema)
        self._caller = Caller(find_function(function))

    def __call__(self, value: Any) -> tuple[Sequence[Any], bool]:
        rows, is_batch = self._reader.listed(value)
        names = [f"row {n}" for n in range(len(rows))] if is_batch else ["the input"]
        columns = self._reader.read(rows, lambda row: names[row].capitalize())
        examples = map(self._completed, columns.examples(fill=False), rows)
        found = []
        for row, result in enumerate(self._caller(zip(names, examples, strict=True))):
            if result is None:
                raise DataError(
                    f"The function returned None for {names[row]}, so a build would leave it out."
                )
            results = result if isinstance(result, list) else [result]
            found += [
                columns.with_jpegs(it, row) if isinstance(it, Mapping) else it
                for it in results
                if it is not None
            ]
            is_batch |= isinstance(result, list)
        return found, is_batch

    def _completed(self, example: Example, given: Any) -> Example:
        """Add what a build would: a key, and the size of a photo."""
        source, about = self._source, dict[str, Any]()
        for name in source.images.keys() & example.keys():
            about = dict(zip(("height", "width"), np.array(example[name].shape), strict=False))
        if key := source.key:
            own = given
            if isinstance(given, Mapping):
                own = given.get(key, next((given.get(it) for it in source.files), None))
            own = own.key if isinstance(own, Segment) else own
            own = os.fspath(own) if isinstance(own, os.PathLike) else own
            is_known = isinstance(own, str | int | np.integer)
            about[key] = own if is_known else codec_for(source[key]).filler()
        return {name: it for name, it in about.items() if name in source.features} | example
