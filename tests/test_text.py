from recordmill.text import natural_order


def test_natural_order():
    keys = ["0", "02", "2", "10", "a/2.jpg", "a/10.jpg", "a.jpg", "a1/0.jpg", "b"]
    assert sorted(keys, key=natural_order) == keys != sorted(keys)
