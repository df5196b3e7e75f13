"""Forecasts each Walmart store's sales from its last eight weeks, and validates on the latest.

The table has the columns Store, Date and Weekly_Sales.

python examples/train_forecast.py TABLE OUTPUT
"""

import argparse
from collections.abc import Sequence

import keras
import numpy as np

import recordmill

WINDOWS = {"window": 8, "features": ["Weekly_Sales"], "dense": True, "as_supervised": True}


def main(argv: Sequence[str] | None = None) -> tuple[float, float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("output")
    arguments = parser.parse_args(argv)

    table = recordmill.Table(arguments.table, label="Weekly_Sales")
    data = recordmill.build(table, arguments.output, series="Store", split_by_time="Date")
    train = recordmill.load(data, batch_size=64, shuffle=True, **WINDOWS)
    weeks, sales = data["val"].to_numpy(**WINDOWS)

    # Stores differ in size, so the model learns how much each of the weeks counts.
    inputs = keras.Input((8, 1))
    weights = keras.initializers.Constant(1 / 8)
    outputs = keras.layers.Dense(1, use_bias=False, kernel_initializer=weights)(inputs[..., 0])
    model = keras.Model(inputs, outputs)
    model.compile("adam", "mean_absolute_error")
    model.fit(train, epochs=10, shuffle=False)

    error, baseline = model.evaluate(weeks, sales), np.abs(weeks[:, -1, 0] - sales).mean()
    print(f"The mean error is {error:,.0f}. Repeating the week before gives {baseline:,.0f}.")
    return error, baseline


if __name__ == "__main__":
    main()
