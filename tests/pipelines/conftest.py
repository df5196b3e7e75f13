import pytest

from night_support import Nights


@pytest.fixture
def nights(tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        yield Nights(tmp_path, patch)
