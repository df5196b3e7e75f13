"""Files of arrays as a source."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping

from recordmill.reporting.findings import Finding
from recordmill.schemas.arrays import Arrays
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.arrays.files import (
    array_filter,
    describe_file,
    unpack_files,
    unpacked,
)
from recordmill.sources.arrays.row_ranges import Range, arrange
from recordmill.sources.arrays.single import Files
from recordmill.sources.arrays.stored import Repeated
from recordmill.sources.examples.reader import ExampleReader
from recordmill.sources.globs import Accept
from recordmill.sources.rows import FileSet
from recordmill.sources.split_names import check_pooled
from recordmill.store.parts import for_each_file


class ArrayReader(ExampleReader[Arrays]):
    """The headers of all files meet on one worker, since an example may have parts in several."""

    converts_parts = True

    def accepts(self, paths: list[str]) -> Accept:
        return array_filter(paths, self.source)

    def file_group(self, item: SourceFile) -> str:
        return ""

    def divide(
        self, files: list[SourceFile], earlier: Mapping[str, str]
    ) -> Iterator[FileSet | Finding]:
        describe = functools.partial(
            describe_file, settings=self.source, scratch=self.context.scratch
        )
        # Files that are one example each stay in their blocks, unless their order could count.
        keeps_order = self.context.recipe.test_ratio or not self.context.recipe.shuffle
        headers, ranges = list(for_each_file(describe, files)), defaultdict(list)
        # Only unpacking shows whether a new file is damaged.
        described = unpack_files(
            [it for it in headers if it.input.key not in earlier], self.context.scratch
        )
        described += [it for it in headers if it.input.key in earlier]
        splits: dict[str, str | None] = {}
        for found in arrange(described, self.source, {} if keeps_order else earlier):
            if isinstance(found, Files):
                splits |= {item.key: item.split for item, *_ in found.files}
                how = [folder for _, folder, _ in found.files]
                yield FileSet.of([item for item, *_ in found.files], how, [found])
            elif isinstance(found, Range):
                splits[found.origin.file] = found.origin.split
                ranges[found.origin.file, found.origin.split].append(found)
            else:
                yield found
        yield from check_pooled(splits, self.context.recipe)
        for where, parts in ranges.items():
            first = parts[0]
            classes = [it for it in first.arrays.values() if isinstance(it, Repeated)]
            yield FileSet.of(
                first.files, (where, list(first.arrays), first.roles[:4], classes), parts
            )

    def cut(self, file_set: FileSet) -> Iterator[Range | Files]:
        first, scratch = file_set.content[0], self.context.scratch
        if isinstance(first, Range):
            arrays = unpacked(first.arrays, scratch)
            yield from (part._replace(arrays=arrays) for part in file_set.content)
        else:
            arrays = unpacked({item.key: array for item, _, array in first.files}, scratch)
            yield first._replace(
                files=[(item, folder, arrays[item.key]) for item, folder, _ in first.files]
            )
