"""Classes, one or any number to an example."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recordmill.features.base import (
    FeatureCodec,
    Ids,
    Json,
    Stored,
    count_classes,
    if_still_int64,
    take,
    tfds_connector,
    tfds_sequence,
)
from recordmill.schemas.base_feature import Shape
from recordmill.schemas.class_changes import class_key
from recordmill.schemas.features import ClassLabel
from recordmill.text import some

if TYPE_CHECKING:
    import pyarrow as pa

    from recordmill.features.contents import Columns
    from recordmill.features.flat import Flat


class ClassLabelCodec(FeatureCodec[ClassLabel]):
    """A column holds their names. Records and readers hold their ids."""

    def _cast(self, array: NDArray[Any]) -> NDArray[Any]:
        """A number is a class's id, as readers give it. A text or a bool is its name."""
        ids, classes = [], self.feature.classes
        for each in array.ravel().tolist():
            if type(each) in (int, float) and each in range(len(classes)):
                ids.append(int(each))
            elif type(each) in (str, bool) and each in classes:
                ids.append(classes.index(each))
            else:
                raise ValueError(f"the value {each!r}")
        return np.array(ids, np.int64).reshape(array.shape)

    def expected(self) -> str:
        ids = f"a class id below {len(self.feature.classes)}"
        names = some(name for name in self.feature.classes if isinstance(name, str))
        return f"{ids}, or one of {names}" if names else ids

    def after_function(self, dtype: str, shape: Shape) -> ClassLabel | None:
        return if_still_int64(self.feature, dtype, shape)

    def to_columns(self, name: str, flat: Flat, ids: Ids) -> dict[str, pa.Array]:
        import pyarrow as pa

        from recordmill.formats.texts import map_texts

        items, classes = flat.items, pa.array(self.feature.classes if ids is None else ids)
        if ids is not None:
            return {name: flat.column(classes.take(items.astype(np.int64)))}
        wide = items.astype(np.float64) if items.dtype.kind == "f" else items
        names = pa.array(wide, from_pandas=True) if len(items) else classes[:0]
        if pa.types.is_string(names.type):
            known = set(self.feature.classes)
            names = map_texts(names, lambda it: it if it in known else class_key(it), pa.string())
        return {name: flat.column(names.cast(classes.type))}

    def stored_columns(self, name: str, columns: Columns) -> dict[str, pa.Array]:
        import pyarrow as pa
        import pyarrow.compute as pc

        from recordmill.formats.lists import items, with_items

        classes = pa.array(self.feature.classes, None if self.feature.classes else pa.string())
        column = columns[name].cast(pa.list_(classes.type) if self.feature.shape else classes.type)
        names = items(column)
        ids = pc.index_in(names, value_set=classes).cast(pa.int64())
        if ids.null_count != names.null_count:
            raise ValueError(f"The schema lacks the class {names.filter(ids.is_null())[0]}.")
        return {name: with_items(column, ids)}

    def read(self, name: str, stored: Stored) -> NDArray[Any]:
        shape, count = self.feature.shape, len(self.feature.classes)
        _, _, counts, ids = take(stored, name, "int64_list", shape[0] if shape else 1)
        for id_ in ids[(ids < 0) | (ids >= count)]:
            raise ValueError(f"found the class id {id_}, expected 0 to {count - 1}")
        return self._shaped(ids, counts)

    def count(self, name: str, columns: Columns, is_label: bool) -> dict[Any, int]:
        from recordmill.formats.lists import items

        if not is_label:
            return {}
        return count_classes(items(self.stored_columns(name, columns)[name]), self.feature.classes)

    def cell_text(self, plain: Any) -> str:
        ids = plain if self.feature.shape else [plain]
        named = ((str(id_), str(self.feature.classes[id_])) for id_ in ids)
        return ", ".join(id_ if id_ == name else f"{id_} ({name})" for id_, name in named)

    def tfds_feature(self) -> Json:
        names = [str(name) for name in self.feature.classes]
        label = tfds_connector("class_label_feature.ClassLabel", {"names": names})
        return tfds_sequence(label) if self.feature.shape else label

    def tfdv_domain(self) -> dict[str, Any]:
        last = len(self.feature.classes) - 1
        return {"int_domain": {"min": 0, "max": last, "is_categorical": True}}
