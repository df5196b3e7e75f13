"""With `fold`, nothing that a model is fed depends on that fold's val."""

import numpy as np
import pytest

import recordmill
from support import noise, npz


def test_columns_are_scaled_filled_and_weighed_by_the_folds_train(table):
    rows = "".join(f"{n},{n**3},{n / 2 if n % 4 else ''},{'ab'[n < 7]}\n" for n in range(30))
    path = table(f"id,x,gaps,y\n{rows}", label="y", key="id", folds=3, test_ratio=0.1).data.path
    options = {"dense": True, "normalize": "train"}
    for fold in range(2):
        data = recordmill.open(path, fold=fold)

        def columns(name, data=data):
            return np.column_stack([data[name]["x"], data[name]["gaps"]])

        mean, std = np.nanmean(columns("train"), 0), np.nanstd(columns("train"), 0)
        for name in "train", "val", "test", "val[:3]":
            expected = np.nan_to_num((columns(name) - mean) / std)
            np.testing.assert_allclose(data[name].to_numpy(**options), expected, atol=1e-6)
        (loaded,) = recordmill.load(path, "val[:3]", fold=fold, batch_size=3, **options)
        np.testing.assert_allclose(loaded, expected, atol=1e-6)
        row = {"x": 0, "gaps": None}
        np.testing.assert_allclose(data.preprocess(row, **options), [-mean[0] / std[0], 0], 1e-6)
        np.testing.assert_allclose(data.preprocess(row, dense=True), [0, mean[1]], 1e-6)
        counts = np.bincount(data["train"]["y"])
        assert data.class_weights() == pytest.approx(dict(enumerate(counts.mean() / counts)))


def test_channels_and_the_elements_of_vectors_are_too(arrays):
    levels = np.arange(1, 13, dtype=np.uint8)[:, None, None, None]
    source = npz(x=noise(12, 4, 4, 3) // levels, v=noise(12, 2).astype(float))
    train = recordmill.open(arrays(source, "a.npz", image="x", folds=2).data.path, fold=1)["train"]
    for name, axes in ("x", (0, 1, 2)), ("v", 0):
        found = train.to_numpy(features=[name], normalize="train")[name]
        np.testing.assert_allclose(found.mean(axes), 0, atol=1e-5)
        np.testing.assert_allclose(found.std(axes), 1, atol=1e-5)
