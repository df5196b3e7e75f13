"""Tables, beside pyarrow's CSV reader feeding tfx-bsl's encoder, and in awkward shapes."""

import inputs
from measure import Bench

LABEL = "--label", "Survived"


def run(bench: Bench) -> None:
    for count in 1_000_000, 10_000_000:
        file = inputs.rows(bench, count) / "rows.csv"
        peer = bench.peer("run_tfx_bsl.py", file, bench.output, group="tfx-bsl")
        ways = {"Recordmill": bench.build("table", file, *LABEL), "pyarrow and tfx-bsl": peer}
        bench.compare(f"{count:,} rows", ways)
    shapes = {f"{n:,} columns": inputs.numbers(bench, n, 10**7) for n in (10, 5000)}
    bench.compare("Ten million cells", {n: bench.build("table", it) for n, it in shapes.items()})
    files = {f"{n:,} CSV": inputs.rows_in_files(bench, 10_000, n) for n in (1, 2000)}
    bench.compare("10,000 rows", {n: bench.build("table", it, *LABEL) for n, it in files.items()})
    for count in 100_000, 1_000_000:
        folder = inputs.label_file(bench, count)
        labels = "--labels", folder / "labels.csv", "--max-rejects", "100%"
        ways = {
            "As a table": bench.build("table", labels[1], "--label", "label", "--allow-leaks"),
            "As the labels of 1,000 photos": bench.build("images", folder / "photos", *labels),
        }
        bench.compare(f"A label file of {count:,} rows", ways)
