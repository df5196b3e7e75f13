from recordmill.formats.draws import draw, draw_each


def test_many_draws_are_those_of_each_key():
    keys = ["", "a", "é" * 200]
    assert draw_each(7, "split", keys).tolist() == [draw(7, "split", key) for key in keys]
