"""Raw files to validated, sharded TFRecord datasets, and back into training."""

from typing import TYPE_CHECKING

from recordmill.errors import (
    CorruptDataError,
    DataError,
    RecordmillError,
    RunError,
    SchemaError,
    UsageError,
)
from recordmill.lazy import lazy_names
from recordmill.version import VERSION as __version__

if TYPE_CHECKING:
    from recordmill.pipelines.api import build, dry_run
    from recordmill.pipelines.erasing import erase
    from recordmill.pipelines.exporting import export
    from recordmill.pipelines.loading import load
    from recordmill.readers.card import card
    from recordmill.readers.dataset import Dataset, open
    from recordmill.readers.diff import diff
    from recordmill.readers.history import history
    from recordmill.readers.preprocessor import Preprocessor
    from recordmill.readers.report.saving import report
    from recordmill.readers.split import Split
    from recordmill.readers.verification import verify
    from recordmill.schemas.arrays import Arrays, Records
    from recordmill.schemas.audio import Audio
    from recordmill.schemas.custom import Source
    from recordmill.schemas.images import Images
    from recordmill.schemas.read_options import Augment
    from recordmill.schemas.recipe import Recipe
    from recordmill.schemas.schema import Schema
    from recordmill.schemas.summary import Summary
    from recordmill.schemas.tables import Table
    from recordmill.schemas.texts import Texts
    from recordmill.schemas.video import Video
    from recordmill.store.pruning import prune
    from recordmill.store.tags import tag

__all__ = [
    "Arrays",
    "Audio",
    "Augment",
    "CorruptDataError",
    "DataError",
    "Dataset",
    "Images",
    "Preprocessor",
    "Recipe",
    "RecordmillError",
    "Records",
    "RunError",
    "Schema",
    "SchemaError",
    "Source",
    "Split",
    "Summary",
    "Table",
    "Texts",
    "UsageError",
    "Video",
    "__version__",
    "build",
    "card",
    "diff",
    "dry_run",
    "erase",
    "export",
    "history",
    "load",
    "open",
    "prune",
    "report",
    "tag",
    "verify",
]

# Imported on first use, so that `import recordmill` costs nothing.
_HOMES = {
    "Arrays": "schemas.arrays",
    "Audio": "schemas.audio",
    "Augment": "schemas.read_options",
    "Dataset": "readers.dataset",
    "Images": "schemas.images",
    "Preprocessor": "readers.preprocessor",
    "Recipe": "schemas.recipe",
    "Records": "schemas.arrays",
    "Schema": "schemas.schema",
    "Source": "schemas.custom",
    "Split": "readers.split",
    "Summary": "schemas.summary",
    "Table": "schemas.tables",
    "Texts": "schemas.texts",
    "Video": "schemas.video",
    "build": "pipelines.api",
    "card": "readers.card",
    "diff": "readers.diff",
    "dry_run": "pipelines.api",
    "erase": "pipelines.erasing",
    "export": "pipelines.exporting",
    "history": "readers.history",
    "load": "pipelines.loading",
    "open": "readers.dataset",
    "prune": "store.pruning",
    "report": "readers.report.saving",
    "tag": "store.tags",
    "verify": "readers.verification",
}


__getattr__ = lazy_names(__name__, {**_HOMES, "transforms": None})


def __dir__() -> list[str]:
    return __all__
