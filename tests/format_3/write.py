"""How the files beside this one were made, from a simulated table: python -m tests.format_3.write

They stand for users' files. Once a release has written a format, they are never made again.
"""

import contextlib
from pathlib import Path

import numpy as np
import pandas as pd

import squashcli
from tests.support import PREDICTORS, loans

ROLES = {
    "response": "amount",
    "family": "gamma",
    "weights": "years",
    "weight_kind": "variance",
    "predictors": ["age", "owed", "region", "shop"],
    "categorical": "shop",
    "derive": {"owed": "debt * income"},
}
MODELS = {
    "robust": {"formula": "spline(age, 3) + log(owed) + region", "errors": "robust"},
    "shrunk": {"formula": "bands(age, 3) + shrink(shop)"},
}

if __name__ == "__main__":
    with contextlib.chdir(Path(__file__).parent):
        rows = loans(1000)[[*PREDICTORS, "years", "amount"]].assign(shop=np.arange(1000) % 12)
        rows.assign(amount=(rows.amount * (1 + rows.shop / 10)).round(2)).to_csv(
            "table.csv", index=False
        )
        squashcli.moments("table.csv", output="moments.parquet", pool=400, **ROLES)
        squashcli.squash("moments.parquet", rows=150, output="squash.parquet")
        for name, options in MODELS.items():
            squashcli.fit("squash.parquet", output=f"{name}.parquet", **options)
        squashcli.refit("table.csv", model="robust.parquet", cluster="shop", output="exact")
        ratings, predictions = {}, {}
        for name in (*MODELS, "exact/robust"):
            model = f"{name}.parquet"
            predictions[name] = squashcli.predict("table.csv", model=model).table["prediction"][:20]
            ratings[name] = squashcli.show(model, as_="table").table.to_pandas()
        pd.DataFrame(predictions).to_csv("predictions.csv", index=False)
        pd.concat(ratings, names=["model", None]).droplevel(1).to_csv("ratings.csv")
