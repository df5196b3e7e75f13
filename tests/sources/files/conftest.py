import pytest

import recordmill
from night_support import Nights
from row_support import RECIPE_KEYS, Built
from support import write


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Builds a source in one folder, again and again. Paths in its settings start there too."""
    nights = Nights(tmp_path, monkeypatch)

    def build(kind, files=(), path="", **settings):
        write(nights.source, dict(files))
        own = {name: settings.pop(name) for name in RECIPE_KEYS & settings.keys()}
        with monkeypatch.context() as patch:
            patch.chdir(nights.source)
            nights.changed = nights.run(kind(path or ".", **settings), **own).changed
        recordmill.verify(nights.output)
        return Built(recordmill.open(nights.output))

    nights.build = build
    return nights
