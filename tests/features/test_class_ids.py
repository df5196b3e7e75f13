import pytest

from recordmill import DataError, UsageError
from recordmill.features.class_ids import number_classes


def test_classes_are_sorted_kept_or_as_asked():
    assert number_classes({"10", "9", "-1"}) == ("-1", "9", "10")
    assert number_classes({"10", "9", "a"}) == ("10", "9", "a")
    assert number_classes({"ant", "dog"}, previous=["cat", "dog"]) == ("cat", "dog", "ant")
    assert number_classes({"a"}, asked=["b", "a"]) == ("b", "a")
    with pytest.raises(DataError, match="does not list: c"):
        number_classes({"a", "c"}, asked=["a", "b"])
    with pytest.raises(UsageError, match="--resplit"):
        number_classes({"a", "b"}, asked=["b", "a"], previous=["a", "b"])
