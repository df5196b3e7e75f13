"""Dates and timestamps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordmill.features.base import if_still_int64
from recordmill.features.number import NumberCodec
from recordmill.schemas.base_feature import Shape
from recordmill.schemas.features import Number, Time
from recordmill.schemas.schema import Statistics

_LATEST = {"D": 2_932_896, "us": 253_402_300_799_999_999}
"""The end of the year 9999."""


class TimeCodec(NumberCodec[Time]):
    """Records and readers hold them as int64. Only people and Parquet get a date."""

    is_plain_number = False
    _shown_statistics = ("mean",)

    def after_function(self, dtype: str, shape: Shape) -> Time | None:
        return if_still_int64(self.feature, dtype, shape)

    def _plain_item(self, item: Any) -> str:
        return str(item.astype(f"M8[{self.feature.unit}]")).removesuffix(".000000")

    def number_text(self, value: float, found: Statistics) -> str:
        if abs(value) > _LATEST[self.feature.unit]:
            return super().number_text(value, found)
        shown = 26 if 0 < found.span < 60e6 else 19 if 0 < found.span < 3600e6 else 16
        return str(np.datetime64(int(value), self.feature.unit))[:shown].replace("T", " ")

    def export_column(self, values: NDArray[Any]) -> Any:
        if self.feature.unit == "D":  # Arrow takes days only as int32.
            days = NumberCodec(Number(dtype="int32", shape=self.feature.shape))
            return days.export_column(values).cast(self.parquet_type())
        return super().export_column(values)

    def _arrow_type(self) -> str:
        return "date32" if self.feature.unit == "D" else "timestamp[us]"
