"""Scores the simplest of models on a table: each row of val gets the label of its nearest in train.

python examples/nearest_neighbour.py DATASET
"""

import sys

import recordmill

data = recordmill.open(sys.argv[1])
(x, y), (val_x, val_y) = (
    next(iter(split.batches(len(split), as_supervised=True, dense=True, normalize="train")))
    for split in (data["train"], data["val"])
)
distances = (x**2).sum(axis=1) - 2 * val_x @ x.T
print(f"accuracy: {(y[distances.argmin(axis=1)] == val_y).mean():.1%}")
