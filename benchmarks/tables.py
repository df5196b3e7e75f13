"""Speed and memory of table builds, beside stock Beam. See docs/benchmarks.md."""

import argparse
import csv
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from measure import parsed, report, side_by_side

PEER = Path(__file__).parent / "peers" / "stock_beam_table.py"
_BATCH = 100_000


def make_rows(titanic: Path, path: Path, count: int) -> Path:
    """Write distinct rows whose cells are drawn, column by column, from those of `titanic`.

    Names and tickets get a number added, so that they repeat as little as real ones do.
    """
    if not path.exists():
        with titanic.open(newline="") as file:
            header, *rows = csv.reader(file)
        columns, random = np.array(rows, object).T, np.random.default_rng(0)
        with path.with_suffix(".part").open("w", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(header)
            for start in range(0, count, _BATCH):
                ids = range(start + 1, min(start + _BATCH, count) + 1)
                drawn = [random.choice(column, len(ids)) for column in columns[1:]]
                for free_text in header.index("Name") - 1, header.index("Ticket") - 1:
                    drawn[free_text] += (
                        random.integers(1000, size=len(ids)).astype(str).astype(object)
                    )
                writer.writerows(zip(ids, *drawn, strict=True))
        path.with_suffix(".part").rename(path)
    return path


def make_numbers(path: Path, columns: int, cells: int = 10_000_000) -> Path:
    """Write columns of measurements with three decimals, of which every other is of counts."""
    if not path.exists():
        random, rows = np.random.default_rng(0), cells // columns
        draws = (
            random.integers(1000, size=rows) if n % 2 else random.normal(size=rows).round(3)
            for n in range(columns)
        )
        table = pa.table({f"x{n}": column for n, column in enumerate(draws)})
        pyarrow.csv.write_csv(table, path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("titanic", type=Path, help="Kaggle's train.csv of Titanic passengers")
    parser.add_argument("--count", type=int, default=1_000_000)
    with parsed(parser) as arguments:
        work, count = arguments.work, arguments.count
        output = work / "output"
        few, many = (
            make_rows(arguments.titanic, work / f"{n}.csv", n) for n in (count, 10 * count)
        )
        table = [sys.executable, "-m", "recordmill", "table"]
        build = [*table, "--label", "Survived"]
        commands = {
            "recordmill": [*build, few, output],
            "stock Beam": [sys.executable, PEER, few, output],
            "recordmill, ten times": [*build, many, output],
            "10 columns": [*table, make_numbers(work / "wide-10.csv", 10), output],
            "5,000 columns": [*table, make_numbers(work / "wide-5000.csv", 5000), output],
        }
        print(f"{count:,} rows")
        ours, stock, large, narrow, wide = side_by_side(
            commands, output, arguments.repeats
        ).values()
    report("times as fast as stock Beam", stock.seconds / ours.seconds, at_least=12)
    report(
        "times as fast at ten times the rows, extrapolated", 10 * stock.seconds / large.seconds, 20
    )
    report("times the time for ten times the rows", large.seconds / ours.seconds, at_most=8)
    report("MB in all processes", large.megabytes, at_most=1000)
    report("times the size of stock Beam's", ours.output_bytes / stock.output_bytes, at_most=1.4)
    report("times the time for 5,000 columns as for 10", wide.seconds / narrow.seconds, at_most=2)


if __name__ == "__main__":
    main()
