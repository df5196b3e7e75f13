"""The statistics of the cells that come with files."""

from collections.abc import Iterator

from recordmill.features.contents import Columns
from recordmill.planning.description import describe_rows
from recordmill.reporting.findings import Finding, TrainValues
from recordmill.schemas.schema import Schema


def of_cells(schema: Schema) -> Schema:
    """Return the part of a schema that comes from the cells of a table."""
    files = schema.files
    names = [name for name in schema.features if name in schema.columns and name not in files]
    return Schema(
        features={name: schema[name] for name in names},
        label=schema.label if schema.label in names else None,
        key=schema.key if schema.key in names else None,
        columns={name: schema.columns[name] for name in names},
    )


def train_values(columns: Columns, split: str, schema: Schema) -> Iterator[Finding]:
    """Yield the statistics of examples that are written, and so have not been rejected."""
    if split == "train" and (cells := of_cells(schema)).features:
        own = {name: columns[name] for name in cells.features}
        yield TrainValues(describe_rows(own, split, None, cells).train)
