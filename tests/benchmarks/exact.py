"""The table's exact fits, beside glum and pyfixest: `python -m tests.benchmarks.exact`.

The table is simulated: claim counts of motor policies, with a postcode of 4,000 levels. The times
are of whole processes, reading included. A peer reads the table once for all its models.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import squashcli
from squashcli.examples.policies import simulate
from tests.benchmarks.speed import measure, show
from tests.support import COMMAND

CUTS = {"age": [22, 26, 35, 50, 65], "power": [50, 65, 80, 110], "density": [30, 150, 700, 3000]}
# The numbers that are in bands, and the terms that stay as they are.
MODELS = [
    ([], ["age", "power", "density", "cover", "fuel"]),
    (["age"], ["power", "density", "cover", "fuel"]),
    (["age", "density"], ["cover", "fuel"]),
    (["age", "power", "density"], ["cover", "fuel"]),
]
LONG = ([], ["age", "power", "density", "cover", "fuel", "postcode"])
PEER = """
import json, sys, numpy as np, pandas as pd, pyarrow.parquet as pq
path, cuts, models, out = json.loads(sys.argv[1])
used = {name for model in models for names in model for name in names}
t = pq.read_table(path, columns=[*used, "claims", "years"]).to_pandas(strings_to_categorical=True)
for banded, plain in models:
    x = t[plain].assign(**{n: pd.Categorical(np.searchsorted(cuts[n], t[n])) for n in banded})
"""
GLUM = (
    PEER
    + """    from glum import GeneralizedLinearRegressor as Glm
    fit = Glm(family="poisson", drop_first=True, gradient_tol=1e-7)
    fit.fit(x, t.claims, offset=np.log(t.years))
json.dump(dict(zip(fit.feature_names_, fit.coef_)), open(out, "w"))
"""
)
PYFIXEST = (
    PEER
    + """import pyfixest
t["log_years"] = np.log(t.years)
formula = "claims ~ age + power + density + cover + fuel | postcode"
json.dump(pyfixest.fepois(formula, t, offset="log_years").coef().to_dict(), open(out, "w"))
"""
)


def formula(banded, plain):
    return " + ".join([*(f"cut({n}, {', '.join(map(str, CUTS[n]))})" for n in banded), *plain])


def write_table(path, rows):
    table, rng = simulate(rows), np.random.default_rng(0)
    codes = (rng.random(rows) ** 2 * 4000).astype(int)
    more = rng.poisson(table["years"].to_numpy() * rng.gamma(2, 0.02, 4000)[codes])
    names = pa.array([f"p{code}" for code in range(4000)])
    table = table.append_column("postcode", names.take(codes))
    table = table.drop_columns("claims").append_column(
        "claims", pa.array(table["claims"].to_numpy() + more)
    )
    pq.write_table(table, path, row_group_size=250_000)


def race(folder, rows, models, peers):
    table, small, out = folder / "table.parquet", folder / "small.parquet", folder / "peer.json"
    write_table(table, rows)
    roles = {"response": "claims", "exposure": "years"}
    squashcli.squash(table, rows=2000, predictors=[*MODELS[0][1]], output=small, **roles)
    paths = [folder / f"{place}.parquet" for place in range(len(models))]
    job = json.dumps([str(table), CUTS, models, str(out)])
    fit = [*COMMAND, "fit", table, "--response", "claims", "--exposure", "years", "-q", "--formula"]
    runs = [measure([*fit, formula(*m), "-o", path]) for m, path in zip(models, paths, strict=True)]
    found = {"fit, for each model": (sum(run[0] for run in runs), max(run[1] for run in runs))}
    ours = pd.read_parquet(paths[0]).set_index("term").loc["power"]
    if len(models) > 1:
        for model, path in zip(models, paths, strict=True):
            squashcli.fit(small, formula=formula(*model), output=path)
        given = [word for path in paths for word in ("--model", path)]
        found["refit"] = measure([*COMMAND, "refit", table, *given, "-q", "-o", folder / "exact"])
    for name, code in peers.items():
        found[name] = measure([sys.executable, "-c", code, job])
        if len(models) == 1:
            assert abs(json.loads(out.read_text())["power"] - ours.estimate) < ours.std_error / 10
    return [[name, run[0] / found["glum"][0], *run] for name, run in found.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=12_000_000, help="a quarter, with postcodes")
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        lines = race(Path(name), rows, MODELS, {"glum": GLUM})
        show(f"{len(MODELS)} models on {rows:,} rows", lines)
        lines = race(Path(name), rows // 4, [LONG], {"glum": GLUM, "pyfixest": PYFIXEST})
        show(f"One model with 4,000 postcodes on {rows // 4:,} rows", lines)


if __name__ == "__main__":
    main()
