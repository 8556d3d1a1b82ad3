"""Time every command as a new process, and its Python form in this one, on a small and a large table.

The small table is the example, of 600 rows. The large one is the example's rows drawn 100,000 times, with
some noise. Everything runs once on the small table first, so that the kernels are compiled.
"""

import contextlib
import tempfile
from pathlib import Path

import numpy as np

import bpnn
from benchmarks.measure import BPNN_COMMAND, describe_machine, run_process, timed
from bpnn.cli.example import example_csv

TARGET = "deflection_mm"


# The arguments of a command, and the same job in Python.
JOBS = {
    "inspect table.csv": lambda: bpnn.read_table("table.csv"),
    "inspect table.xlsx": lambda: bpnn.read_table("table.xlsx"),
    "train table.csv --out blend.bpnn": lambda: bpnn.train("table.csv"),
    "train table.csv --hidden 10 --solver lm --out plain.bpnn": lambda: bpnn.train(
        "table.csv", hidden=10, solver="lm"
    ),
    "predict blend.bpnn table.csv --out out.csv": lambda: bpnn.load("blend.bpnn").predict("table.csv"),
    "predict blend.bpnn table.csv --out out.xlsx": None,
    "evaluate blend.bpnn table.csv": lambda: bpnn.evaluate("blend.bpnn", "table.csv"),
    "evaluate blend.bpnn table.csv --report page.html": lambda: bpnn.evaluate(
        "blend.bpnn", "table.csv", report="page.html"
    ),
    "export blend.bpnn --out model.onnx": lambda: bpnn.export(bpnn.load("blend.bpnn"), "model.onnx"),
    "export blend.bpnn --out model.c": lambda: bpnn.export(bpnn.load("blend.bpnn"), "model.c"),
    "search table.csv": lambda: bpnn.search("table.csv"),
}


def write_tables(n_rows):
    Path("table.csv").write_text(example_csv())
    table = bpnn.read_table("table.csv")
    if n_rows:
        rng, table = np.random.default_rng(0), table.sample(n_rows, replace=True, random_state=0)
        for name in table.select_dtypes("number"):
            table[name] = (table[name] * rng.normal(1, 0.01, n_rows)).round(3)
    table.to_csv("table.csv", index=False)
    table.to_excel("table.xlsx", index=False)


def measure(n_rows):
    write_tables(n_rows)
    return {
        line: (
            timed(lambda line=line: run_process([BPNN_COMMAND, *line.split()]))[0],
            call and timed(call)[0],
        )
        for line, call in JOBS.items()
    }


def main():
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        _, small, large = map(measure, (None, None, 100_000))
    print("| Command | Small | In Python | Large | In Python |\n| --- | ---: | ---: | ---: | ---: |")
    for line in JOBS:
        seconds = ("" if each is None else f"{each:.2f}" for each in (*small[line], *large[line]))
        print(f"| `bpnn {line}` | {' | '.join(seconds)} |")


if __name__ == "__main__":
    main()
