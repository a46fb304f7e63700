"""A billion simulated rows through a pipe: python -m tests.benchmarks.billion [ROWS]

The table is never stored, and its fit is known all the same. That is the true coefficients plus
one Newton step, whose score is summed here as the rows go by; the rest is of the order of 1 / N.
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pyarrow as pa
from scipy.special import expit

import squashcli
from tests.support import COMMAND

BATCH = 250_000
REGIONS = pa.array(["east", "north", "south", "west"])
TRUTH = {
    **{"(intercept)": -2.5, "age": -0.02, "income": -0.3, "debt": 1.5, "tenure": -0.05},
    **{"region[north]": 0.2, "region[south]": -0.1, "region[west]": 0.4},
}
BETA = np.array([*TRUTH.values()])


def batch(rng):
    """The rows, their design with a column in each row, and their chances."""
    u = rng.random((6, BATCH), np.float32)
    region = (4 * u[4] ** 2).astype(np.int8)
    numbers = [np.floor(18 + 70 * u[0]), -np.log1p(-u[1]), u[2] * u[0], 20 * u[3] ** 3]
    x = np.array([np.ones(BATCH), *numbers, *(region == code for code in (1, 2, 3))])
    chance = expit(BETA @ x)
    columns = dict(zip(list(TRUTH)[1:], x[1:5], strict=False))
    columns |= {"region": pa.DictionaryArray.from_arrays(region, REGIONS), "bad": u[5] < chance}
    return pa.record_batch(columns), x, chance


def main(rows=10**9):
    rng, score, hessian, sampled = np.random.default_rng(0), 0, 0, 0
    with tempfile.TemporaryDirectory() as folder:
        small, start = f"{folder}/small.parquet", time.perf_counter()
        options = ["--format", "arrow", "--response", "bad", "-n", "2000", "-q", "-o", small]
        child = subprocess.Popen([*COMMAND, "squash", "-", *options], stdin=subprocess.PIPE)
        with child.stdin, pa.ipc.new_stream(child.stdin, batch(rng)[0].schema) as stream:
            for place in range(rows // BATCH):
                own, x, chance = batch(rng)
                stream.write_batch(own)
                score += x @ (own["bad"].to_numpy(zero_copy_only=False) - chance)
                if place < 40:
                    hessian, sampled = hessian + x * (chance * (1 - chance)) @ x.T, sampled + BATCH
        _, status, use = os.wait4(child.pid, 0)
        if status:
            sys.exit("squashcli failed")
        seconds = time.perf_counter() - start
        fitted = squashcli.fit(small).table.to_pandas().set_index("term").estimate[list(TRUTH)]
    hessian *= rows / sampled
    whole = BETA + np.linalg.solve(hessian, score)

    def distance(a, b):
        return np.sqrt((a - b) @ hessian @ (a - b) / len(BETA))

    print(f"{rows:,} rows in {seconds:.0f} s, of which squashcli's processor time was")
    print(f"{use.ru_utime + use.ru_stime:.0f} s, and its peak {use.ru_maxrss / 1024:.0f} MB.")
    print(f"In standard errors, the squash's fit is {distance(fitted, whole):.2f} from the table's")
    print(f"and {distance(fitted, BETA):.2f} from the truth.")
    print(f"The table's fit is {distance(whole, BETA):.2f} from the truth.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
