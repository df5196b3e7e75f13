import json
import runpy
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from recordmill.errors import UsageError
from recordmill.schemas.recipe_file import from_toml

FOLDER = Path(__file__).parents[2] / "docs/json-schema"
RELEASED = sorted(Path(__file__).parents[1].glob("released/*/datasets/*/v*"))
RECIPE = 'output = "out"\n{}\n[source]\nkind = "images"\npath = "photos"\n{}'


def validator(name):
    schema = json.loads((FOLDER / f"{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_they_are_current():
    written = {path.name: path.read_text() for path in FOLDER.glob("*.json")}
    assert written == runpy.run_path(str(FOLDER / "generate.py"))["documents"]()


@pytest.mark.parametrize("name", ["schema.json", "manifest.json", "recipe.toml"])
def test_what_builds_write_is_valid(pets_dataset, name):
    stem, _, suffix = name.partition(".")
    for version in pets_dataset / "v0001", *RELEASED:
        text = (version / name).read_text()
        validator(stem).validate(json.loads(text) if suffix == "json" else tomllib.loads(text))


def test_the_documented_feature_is_valid():
    example = (
        (FOLDER.parent / "reference/format.md").read_text().split("```json")[1].split("```")[0]
    )
    validator("schema").validate({"features": {"label": json.loads(example)}})


@pytest.mark.parametrize(
    "change", [{"kind": "picture"}, {"encoding": "gif"}, {"shape": [1, 1, 2]}, {"dtype": "int8"}]
)
def test_a_wrong_feature_is_not(pets_dataset, change):
    schema = json.loads((pets_dataset / "v0001/schema.json").read_text())
    schema["features"]["image"] |= change
    assert not validator("schema").is_valid(schema)


@pytest.mark.parametrize(
    ("above", "within", "valid"),
    [
        ("val_ratio = 0.1\nsplits = {test = 'more'}", "size = '20x10'", True),
        ("beam_args = ['--runner=FlinkRunner']", "size = 20\nclasses = ['a', 1]", True),
        ("val_ration = 0.1", "", False),
        ("shards = 0", "", False),
        ("", "resize = 'squash'", False),
        ("", "sample_rate = 8000", False),
    ],
)
def test_the_schema_and_the_parser_agree_on_a_recipe(above, within, valid):
    text = RECIPE.format(above, within)
    assert validator("recipe").is_valid(tomllib.loads(text)) == valid
    if valid:
        from_toml(text.encode(), "recipe")
    else:
        with pytest.raises(UsageError):
            from_toml(text.encode(), "recipe")
