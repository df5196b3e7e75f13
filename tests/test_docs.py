import inspect
import re
import runpy
from pathlib import Path

import pytest

import recordmill
from recordmill import transforms

DOCS = Path(__file__).parents[1] / "docs"


def test_the_generated_pages_are_current():
    documents = runpy.run_path(str(DOCS / "generate.py"))["documents"]()
    assert {name: (DOCS / name).read_text() for name in documents} == documents


def test_every_public_name_is_in_the_reference():
    headings = set(re.findall(r"^#+ (.*)", (DOCS / "reference/python.md").read_text(), re.M))
    assert set(recordmill.__all__) - headings == {"__version__"}
    for kind in recordmill.Dataset, recordmill.Split, recordmill.Preprocessor:
        members = {f"{kind.__name__}.{name}" for name in vars(kind) if not name.startswith("_")}
        assert members <= headings
    assert set(transforms.__all__) <= headings


@pytest.mark.parametrize("name", ["build", "load", "open", "verify", "diff", "export", "prune"])
def test_every_argument_is_described(name):
    function = getattr(recordmill, name)
    described = re.findall(r"^ {4}\**([a-z_]+): ", inspect.getdoc(function), re.M)
    assert described == list(inspect.signature(function).parameters)


def test_the_pages_that_the_code_names_exist():
    sources = (path.read_text() for path in Path(recordmill.__file__).parent.rglob("*.py"))
    named = {page for text in sources for page in re.findall(r"docs/(\S+\.md)", text)}
    assert named
    assert not [page for page in named if not (DOCS / page).exists()]
