"""Speed and memory, as ratios to peers in the same run: `python -m tests.benchmarks.speed`.

Every contender is a whole process, timed in turn with the others. The table is simulated: skewed
predictors and a 0/1 response, the shape of Owen's data; in one, twelve predictors are labels.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from scipy.special import expit
from statsmodels.emplike.descriptive import DescStatMV
from tabulate import tabulate
from threadpoolctl import threadpool_limits

import squashcli
from squashcli.numerics.calibration.solver import Problem, solve
from tests.support import COMMAND

BARE_READ = {
    ".parquet": "import pyarrow.parquet as pq; f = pq.ParquetFile(PATH, pre_buffer=False)\n"
    "for i in range(f.num_row_groups): f.read_row_group(i)",
    ".csv": "import pyarrow.csv\nfor _ in pyarrow.csv.open_csv(PATH): pass",
}
RESERVOIR = (
    "import duckdb; duckdb.sql(f\"copy (from '{PATH}' using sample reservoir(2000 rows))"
    " to '{OUT}'\")"
)
FULL_FIT = (
    "import glum, pandas as pd\n"
    "t = pd.read_parquet(PATH) if PATH.endswith('t') else pd.read_csv(PATH, engine='pyarrow')\n"
    "y, labels = t.pop('y'), [name for name in t if name[0] == 'g']\n"
    "t = t.astype(dict.fromkeys(labels, 'category'))\n"
    "glum.GeneralizedLinearRegressor(family='binomial', alpha=0, drop_first=True).fit(t, y)"
)
LEVELS = (2, 3, 4, 5, 6, 7, 9, 12, 16, 21, 27, 35)


def write_table(path, rows, columns, levels=()):
    rng = np.random.default_rng(1)
    slopes, step = rng.normal(size=columns) / np.sqrt(columns), 5_000_000 // columns
    writer = None
    for start in range(0, rows, step):
        z = rng.normal(size=(columns, min(step, rows - start)))
        z += rng.normal(size=z.shape[1]) / 2
        cells = {f"x{j}": np.round(expit(z[j]) ** (1 + j % 3), 6) for j in range(columns)}
        for j, count in enumerate(levels):
            names = pa.array([f"group {code}" for code in range(count)])
            cells[f"g{j}"] = names.take((cells.pop(f"x{j}") * count).astype(int).clip(0, count - 1))
        part = pa.table({**cells, "y": (rng.random(z.shape[1]) < expit(2 + slopes @ z)) * 1})
        if path.suffix == ".csv":
            writer = writer or pa.csv.CSVWriter(path, part.schema)
        else:
            writer = writer or pq.ParquetWriter(path, part.schema, use_dictionary=bool(levels))
        writer.write_table(part)
    writer.close()


def measure(command):
    """Wall seconds and peak megabytes. A small launcher keeps our own memory out of the peak."""
    launcher = (
        "import os, subprocess, sys, time; start = time.perf_counter()\n"
        "child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)\n"
        "_, status, use = os.wait4(child.pid, 0)\n"
        "print(time.perf_counter() - start, use.ru_maxrss / 1024); sys.exit(bool(status))"
    )
    output = subprocess.check_output([sys.executable, "-c", launcher, *map(str, command)])
    return tuple(map(float, output.split()))


def race(contenders, runs):
    """Each one's median time over the first's in the same round, seconds, and peak memory."""
    measure(next(iter(contenders.values())))  # brings the file into the page cache
    rounds = [{name: measure(command) for name, command in contenders.items()} for _ in range(runs)]
    first = next(iter(contenders))
    return [
        [
            name,
            statistics.median(one[name][0] / one[first][0] for one in rounds),
            statistics.median(one[name][0] for one in rounds),
            max(one[name][1] for one in rounds),
        ]
        for name in contenders
    ]


def table_race(path, runs, with_full_fit):
    out = path.with_name("out.parquet")

    def script(code):
        return [sys.executable, "-c", f"PATH, OUT = {str(path)!r}, {str(out)!r}\n{code}"]

    def product(*words):
        return [*COMMAND, *words, path, "--response", "y", "-q", "-o", out]

    contenders = {
        "bare read (pyarrow)": script(BARE_READ[path.suffix]),
        "reservoir sample (DuckDB)": script(RESERVOIR),
        "moments": product("moments"),
        "squash --method el": product("squash", "-n", 2000, "--method", "el"),
        "squash": product("squash", "-n", 2000),
    }
    if "labels" in path.name:  # the paper's weights seldom exist on so many levels
        del contenders["squash --method el"]
    model = path.with_name("model.parquet")
    steps = contenders["squash"], [*COMMAND, "fit", out, "-q", "-o", model]
    contenders["squash, then fit"] = [
        "sh",
        "-c",
        " && ".join(shlex.join(map(str, s)) for s in steps),
    ]
    lines = race(
        contenders | ({"full fit (glum)": script(FULL_FIT)} if with_full_fit else {}), runs
    )
    return lines, distance(pq.read_table(model).to_pandas(), path)


def distance(fitted, path):
    """The root mean square error of the coefficients, in standard errors of the table's fit."""
    whole = squashcli.fit(path, response="y").table.to_pandas()
    both = fitted.merge(whole, on="term", suffixes=("", "_whole"))
    return np.sqrt(np.mean(((both.estimate - both.estimate_whole) / both.std_error_whole) ** 2))


def solver_race(rows=10_000, functions=76):
    values = np.random.default_rng(2).normal(size=(rows, functions))
    problem = Problem(
        np.c_[np.ones(rows), values], np.eye(1, functions + 1)[0], np.full(rows, 1 / rows)
    )
    zeros = np.zeros(functions)
    contenders = {
        "statsmodels emplike": lambda: DescStatMV(values).mv_test_mean(zeros, True)[2],
        "squashcli": lambda: solve(problem).weights,
    }
    seconds, weights = {}, {}
    with threadpool_limits(1):
        for name, contender in [*contenders.items()] * 3:
            start = time.perf_counter()
            weights[name] = contender().ravel()
            seconds[name] = min(seconds.get(name, np.inf), time.perf_counter() - start)
    np.testing.assert_allclose(*weights.values(), rtol=1e-6)
    return [[name, own / seconds["statsmodels emplike"], own] for name, own in seconds.items()]


def show(title, lines):
    headers, formats = ["", "ratio", "seconds", "peak MB"], ["", ".2f", ".3g", ".0f"]
    print(f"\n{title}\n{tabulate(lines, headers[: len(lines[0])], floatfmt=formats)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="a fifth as many for CSV")
    parser.add_argument("--columns", type=int, default=38)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument(
        "--no-full-fit", action="store_true", help="it needs 4x the table in memory"
    )
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores")
    tables = {
        "numbers.parquet": (options.rows, options.columns),
        "labels.parquet": (options.rows, 8 + len(LEVELS), LEVELS),
        "numbers.csv": (options.rows // 5, options.columns),
    }
    for name, (rows, *shape) in tables.items():
        with tempfile.TemporaryDirectory() as folder:
            write_table(path := Path(folder) / name, rows, *shape)
            title = f"{name}: {rows:,} rows, {path.stat().st_size / 1e9:.2f} GB"
            lines, errors = table_race(path, options.runs, not options.no_full_fit)
            show(title, lines)
            print(f"The squash's fit is {errors:.2f} standard errors from the table's.")
    show("EL weights for 10,000 rows and 76 functions", solver_race())
    start_up = {
        "import click": [sys.executable, "-c", "import click"],
        "--help": [*COMMAND, "--help"],
    }
    show("Start-up", race(start_up, 15))


if __name__ == "__main__":
    main()
