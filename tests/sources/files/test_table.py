from recordmill.formats.lists import with_columns
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.files.table import files_by_feature, files_column, files_in, to_table
from support import an_input

FULL = SourceFile("k", "p", "n", 1, 2**53 + 1, "val", "d", 2**53 + 3, 5)


def test_every_field_of_a_file_survives_as_a_column():
    assert files_in(to_table([FULL, an_input("é")])) == [FULL, an_input("é")]
    assert files_in(to_table([])) == []


def test_a_row_may_lack_some_of_its_files():
    by_feature = [[FULL, None], [None, an_input("b")]]
    rows = with_columns(to_table([an_input("1"), an_input("2")]), files=files_column(by_feature))
    assert files_by_feature(rows) == by_feature
    assert files_by_feature(rows.slice(1)) == [[None], [an_input("b")]]
