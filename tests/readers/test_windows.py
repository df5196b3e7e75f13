import keras
import numpy as np
import pytest

import recordmill
from recordmill.formats import arrow_blobs
from support import write

pytestmark = pytest.mark.usefixtures("in_sequence")


def build(folder, rows, header="shop,t,y", label="y", **settings):
    lines = (",".join(map(str, row)) for row in rows)
    write(folder, {"t.csv": "\n".join([header, *lines])})
    source = recordmill.Table(folder / "t.csv", label=label, task=label and "regress")
    return recordmill.build(
        source, folder / "out", **{"series": "shop", "split_by_time": "t"} | settings
    )


def sales(times, shops=(1, 2)):
    """The label tells the shop and the time. The rows are in no order."""
    rows = [(shop, t, 1000 * shop + t) for t in times for shop in shops]
    return [rows[it] for it in np.random.default_rng(0).permutation(len(rows))]


def windows(split, **options):
    inputs, targets = split.to_numpy(as_supervised=True, features=["y"], **options)
    return np.column_stack([inputs["y"], targets]).tolist()


@pytest.fixture(scope="module")
def shops(tmp_path_factory, in_sequence):
    return build(tmp_path_factory.mktemp("shops"), sales(range(20)))


def test_each_series_is_stored_in_order_also_after_later_builds(tmp_path, monkeypatch):
    monkeypatch.setattr(arrow_blobs, "PART_BYTES", 200)
    monkeypatch.setattr(arrow_blobs, "_BLOB_BYTES", 20)
    for first, end in (0, 20), (-5, 30):
        data = build(tmp_path, sales(range(first, end), (1, 2, 10)), shards=2)
        for name, times in ("train", range(first, 16)), ("val", range(16, end)):
            assert list(data[name]["y"]) == [1000 * it + t for it in (1, 2, 10) for t in times]


def test_windows_are_those_that_keras_cuts_from_each_series(shops):
    for stride in 1, 3:
        expected = [
            window.tolist()
            for start in (1000, 2000)
            for window in keras.utils.timeseries_dataset_from_array(
                np.arange(start, start + 16), None, 6, stride, batch_size=None
            ).as_numpy_iterator()
        ]
        assert windows(shops["train"], window=4, horizon=2, stride=stride) == expected
    assert windows(shops["train"], window=4)[-1] == [2011, 2012, 2013, 2014, 2015]


def test_val_looks_back_into_train_and_train_never_ahead(shops):
    val = windows(shops["val"], window=3, horizon=2)
    assert (val[0], len(val)) == ([1013, 1014, 1015, 1016, 1017], 6)
    assert max(it[-1] % 1000 for it in windows(shops["train"], window=3, horizon=2)) == 15
    assert max(it[-1] % 1000 for it in windows(shops["train"], window=3, gap=4)) == 11
    assert len(windows(shops["val"], window=3, gap=4)) == 8
    assert len(windows(shops["train+val"].where("shop = 2"), window=3)) == 17


def test_all_readers_shuffle_windows_alike(shops):
    options = {"window": 4, "as_supervised": True, "dense": True, "shuffle": True, "epochs": 2}
    batches = list(shops["train"].batches(5, **options))
    loaded = recordmill.load(shops, batch_size=5, **options)
    assert (len(loaded), loaded.element_spec[0].shape.as_list()) == (10, [None, 4, 1])
    np.testing.assert_equal(list(loaded.as_numpy_iterator()), batches)
    found = np.concatenate([np.column_stack([x[..., 0], y]) for x, y in batches]).tolist()
    assert sorted(found[:24]) == sorted(found[24:]) == windows(shops["train"], window=4)
    assert found[:24] != found[24:]
    shares = [recordmill.load(shops, window=4, worker_index=n, worker_count=2) for n in (0, 1)]
    targets = [it["y_target"] for each in shares for it in each.as_numpy_iterator()]
    assert sorted(targets) == sorted(it[-1] for it in found[:24])


def test_batches_resume(shops):
    first, second = (shops["train"].batches(5, window=4, shuffle=True) for _ in range(2))
    next(first)
    second.load_state_dict(first.state_dict())
    np.testing.assert_equal(next(second), next(first))


def test_the_labels_past_is_scaled_by_train_and_the_target_is_not(shops):
    inputs, targets = shops["val"].to_numpy(
        window=1, as_supervised=True, dense=True, normalize="train"
    )
    train = shops["train"]["y"]
    np.testing.assert_allclose(inputs.ravel(), (targets - 1 - train.mean()) / train.std(), 1e-5)


def test_predictions_come_with_their_series_and_times(shops):
    def next_two(inputs):
        return inputs[:, -1] + [1, 2]

    options = {"window": 3, "horizon": 2, "dense": True, "batch_size": 4}
    found = {n: it.tolist() for n, it in shops["val"].predict(next_two, **options).items()}
    assert (found["shop"], found["t"]) == ([1, 1, 1, 2, 2, 2], [15, 16, 17] * 2)
    assert found["prediction"] == found["y"]
    future = shops["val"].predict(next_two, latest=True, **options | {"window": 9})
    expected = {"shop": [1, 2], "t": [19, 19], "prediction": [[1020, 1021], [2020, 2021]]}
    assert {name: it.tolist() for name, it in future.items()} == expected


def test_new_rows_are_prepared_as_a_window_was(tmp_path):
    rows = [{"shop": 1, "t": t, "y": t / 2, "kind": "ab"[t % 2]} for t in range(20)]
    data = build(tmp_path, [it.values() for it in rows], "shop,t,y,kind")
    options = {"window": 3, "dense": True, "normalize": "train"}
    np.testing.assert_array_equal(
        data.preprocess(rows[:3], **options), data["train"].to_numpy(**options)[0]
    )
    assert recordmill.Preprocessor(data, **options).dense_columns == ["y", "kind=a", "kind=b"]
    with pytest.raises(recordmill.UsageError, match="Pass the window="):
        data.preprocess(rows[:3], dense=True)
    with pytest.raises(recordmill.DataError, match="found 2 rows, expected a window of 3"):
        data.preprocess(rows[:2], **options)


def test_a_text_that_describes_a_series_is_no_leak(tmp_path):
    about = [" ".join(f"word{shop}x{n}" for n in range(30)) for shop in range(9)]
    rows = [
        (shop, t, t, about[shop], f"{about[shop]} day{t}") for shop in range(9) for t in range(5)
    ]
    data = build(tmp_path, rows, "shop,t,y,about,note")
    assert (len(data["train"]), len(data["val"])) == (36, 9)


def test_a_lone_series_may_lack_many_labels(tmp_path):
    data = build(
        tmp_path, [(1, t, t if t % 4 else "") for t in range(80)], series=None, val_ratio=0
    )
    assert windows(data["train"], window=2) == [[t, t + 1, t + 2] for t in range(1, 80, 4)]


def test_no_window_spans_a_gap_of_its_own_series_or_a_missing_target(tmp_path):
    rows = [*sales([0, 1, 2, 4, 5, 6], [1]), *sales([0, 10, 20, 30], [2]), *sales([0, 1], [3])]
    rows += [(4, t, "" if t > 2 else 4000 + t) for t in range(30)] + [(4, 30, 4030)]
    data = build(tmp_path, rows, val_ratio=0)
    with pytest.warns(UserWarning, match="left out 1 series without 3 consecutive rows: 3"):
        found = windows(data["train"], window=2)
    assert [it[0] for it in found] == [1000, 1004, 2000, 2010, 4000]
    with pytest.warns(UserWarning, match="left out 1 series"):
        assert len(windows(data["train"], window=2, max_step=2)) == 7


def test_missing_inputs_are_filled_only_on_request(tmp_path):
    rows = [(1, t, t, "" if t == 5 else 2, "" if t % 2 else 1) for t in range(20)]
    train = build(tmp_path, rows, "shop,t,y,rare,often", val_ratio=0)["train"]
    options = {"window": 2, "as_supervised": True, "dense": True}
    with pytest.warns(UserWarning, match=r"left out 2 of 18 windows.*'rare' in 2"):
        assert len(train.to_numpy(features=["rare"], **options)[0]) == 16
    with pytest.raises(recordmill.SchemaError, match=r"would leave out 18 of 18 .*'often' in 18"):
        train.to_numpy(**options)
    filled, _ = train.to_numpy(features=["rare"], drop_missing=False, **options)
    assert not len(train.where("t < 0").to_numpy(**options)[0])
    assert filled.ravel().tolist() == [2] * 36


def test_without_a_label_a_window_has_only_its_own_splits_rows(tmp_path):
    data = build(tmp_path, sales(range(20), [1]), label=None, series=None)
    assert data["val"].to_numpy(window=3)["t"].tolist() == [[16, 17, 18], [17, 18, 19]]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("year,month,day,hour", "2024,2,{day},{hour}"),
        ("Hour Of Day,Date", "{hour},{day}/02/2024"),
        ("date,time", "2024-02-{day},{hour}.00.00"),
        ("date,time", "2024-02-{day},{clock}"),
    ],
)
def test_a_time_is_joined_from_several_columns(tmp_path, header, cells):
    clocks = [f"{(hour - 1) % 12 + 1}:00 {'AP'[hour // 12]}M" for hour in range(24)]
    rows = [
        (1, cells.format(day=28 + n // 24, hour=n % 24, clock=clocks[n % 24]), n) for n in range(48)
    ]
    data = build(
        tmp_path, rows[::-1], f"shop,{header},y", split_by_time=header, val_from="2024-02-29 12:00"
    )
    assert windows(data["train"], window=35) == [list(range(36))]


def test_monthly_rows_have_no_gaps(tmp_path):
    rows = [(1, 2020 + n // 12, n % 12 + 1, n) for n in range(30)]
    data = build(tmp_path, rows, "shop,year,month,y", split_by_time="year,month")
    assert len(windows(data["train"], window=12)) == 12
    with pytest.raises(recordmill.UsageError, match="cannot tell which part of a time 'shop' is"):
        build(tmp_path / "2", rows, "shop,year,month,y", split_by_time="year,shop")


@pytest.mark.parametrize(
    ("unit", "spelling"), [("M", "%Y%m"), ("D", "%Y%m%d"), ("h", "%Y%m%d%H"), ("M", "%Y-%m")]
)
def test_the_end_of_a_day_month_or_year_is_no_gap(tmp_path, unit, spelling):
    times = (np.datetime64("2023-12-31T20").astype(f"M8[{unit}]") + np.arange(40)).astype("M8[s]")
    rows = "".join(f"{it:{spelling}},{n}\n" for n, it in enumerate(times.tolist()))
    (tmp_path / "t.csv").write_text(f"t,y\n{rows}")
    types = {"t": "date"} if "-" in spelling else {}
    source = recordmill.Table(tmp_path / "t.csv", label="y", task="regress", type=types)
    data = recordmill.build(source, tmp_path / "out", split_by_time="t")
    assert windows(data["train"], window=2) == [[n, n + 1, n + 2] for n in range(30)]


def test_one_wrong_month_is_one_reject(tmp_path):
    rows = "".join(f"{2010 + n // 12}-{n % 12 + 1:02},{n}\n" for n in range(40))
    (tmp_path / "t.csv").write_text(f"t,y\n2009-0x,0\n{rows}")
    source = recordmill.Table(tmp_path / "t.csv", label="y", task="regress", type={"t": "date"})
    data = recordmill.build(source, tmp_path / "out", split_by_time="t")
    assert (data.summary.rejected, sorted(data["train"]["y"])) == (1, list(range(32)))


def test_mistakes_name_their_causes(tmp_path, shops):
    with pytest.raises(
        recordmill.SchemaError, match="build with the --series that tells them apart"
    ):
        windows(build(tmp_path, sales(range(20)), series=None)["train"], window=3)
    with pytest.raises(recordmill.SchemaError, match="The longest run has 16"):
        windows(shops["train"], window=16)
    with pytest.raises(recordmill.UsageError, match="horizon needs window"):
        recordmill.load(shops, horizon=2)
    plain = build(
        tmp_path / "2", sales(range(20)), series=None, split_by_time=None, allow_leaks=True
    )
    with pytest.raises(recordmill.SchemaError, match="Build it with --split-by-time"):
        windows(plain["train"], window=3)


@pytest.mark.parametrize(
    ("folder", "label", "series", "time", "window", "count"),
    [
        ("walmart", "Weekly_Sales", "Store", "Date", 8, 6075),
        ("nyc_weather", "precip", "origin", "time_hour", 24, 25_085),
    ],
)
def test_real_series(real_data, tmp_path, folder, label, series, time, window, count):
    source = recordmill.Table(real_data / "series" / folder, label=label, task="regress")
    data = recordmill.build(source, tmp_path, series=series, split_by_time=time)
    train, val = (it.to_numpy(window=window) for it in data.values())
    assert len(train[time]) + len(val[time]) == count
    assert train[time].max() < data["val"][time].min()
    assert all((it[series] == it[series][:, :1]).all() for it in (train, val))
    assert len(np.unique(np.diff(train[time]))) == 1
