import pytest

from recordmill import DataError
from recordmill.sources import listing
from recordmill.sources.globs import Selection
from support import write


def names(folder):
    pages = listing.open_folder(listing.Branch(Selection(str(folder)), ()), "")
    return sorted(entry.name for page in pages for entry in page)


@pytest.mark.parametrize("count", [2, 3, 7])
def test_a_folder_of_any_size_is_whole_each_time(count, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "PAGE", 3)
    files = dict.fromkeys(map(str, range(count)), "")
    folder = write(tmp_path / "in", files)
    with listing.listing_once():
        assert names(folder) == names(folder) == list(files)


def test_a_listing_that_failed_is_made_again(tmp_path):
    with listing.listing_once():
        with pytest.raises(DataError, match="Cannot list"):
            names(tmp_path / "in")
        assert names(write(tmp_path / "in", {"a": ""})) == ["a"]
