"""The ids of a category's words. A word keeps its id in every later version."""

from collections.abc import Generator

from msgspec.structs import replace

from recordmill.errors import UsageError
from recordmill.features.text import MAX_WORD_BYTES
from recordmill.reporting.findings import Finding, NamedWarning
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.schema import Schema, Statistics
from recordmill.schemas.settings import setting_of
from recordmill.store.versions import open_version
from recordmill.text import folded

MAX_WORDS = 100_000
_FULL = (
    f"Categories with over {MAX_WORDS:,} words, of which the rarest have no id (see --min-count)"
)


def with_word_ids(
    schema: Schema, recipe: Recipe, previous: str | None
) -> Generator[Finding, None, Schema]:
    """Return a schema in which each category has its earlier words, and then train's new ones."""
    categories = [name for name, feature in schema.features.items() if feature.is_category]
    least = setting_of(recipe.source, "min_count")
    if least and not categories and schema.features:
        raise UsageError("--min-count needs a column with --type COLUMN=category.")
    continues = previous and categories and not recipe.resplit
    earlier = _vocabularies(open_version(str(previous)).schema) if continues else {}
    statistics = dict(schema.statistics)
    for name in categories:
        found = statistics.get(name) or Statistics(count=0)
        counts = dict(zip(found.vocabulary or (), found.frequencies or (), strict=True))
        new = [
            word
            for word, count in counts.items()
            if count >= (least or 1) and 0 < len(word.encode()) <= MAX_WORD_BYTES
        ]
        new.sort(key=lambda word: (-counts[word], word))
        words = tuple(dict.fromkeys([*earlier.get(_column(schema, name), ()), *new]))
        if len(words) > MAX_WORDS:
            yield NamedWarning(_FULL, name)
        frequencies = tuple(counts.get(word, 0) for word in words[:MAX_WORDS])
        statistics[name] = replace(found, vocabulary=words[:MAX_WORDS], frequencies=frequencies)
    return replace(schema, statistics=statistics)


def _vocabularies(schema: Schema) -> dict[str, list[str]]:
    names = (name for name, feature in schema.features.items() if feature.is_category)
    return {_column(schema, name): schema.vocabulary(name)[1:] for name in names}


def _column(schema: Schema, name: str) -> str:
    """A feature may be renamed, so its words are found by its column."""
    return folded(schema.columns[name].name if name in schema.columns else name)
