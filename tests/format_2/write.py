"""How the files beside this one were made, from a simulated table: python -m tests.format_2.write

They stand for users' files. Once a release has written a format, they are never made again.
"""

import contextlib
from pathlib import Path

import pandas as pd

import squashcli
from tests.support import PREDICTORS, loans

ROLES = {
    "response": "claims",
    "exposure": "years",
    "predictors": ["age", "owed", "region"],
    "also": ["response=amount,family=gamma"],
    "where": "age < 85",
    "derive": {"owed": "debt * income"},
    "holdout": 0.2,
}
MODELS = {
    "glm": {"formula": "spline(age, 3) + log(owed) + region", "reference": "region=west"},
    "tweedie": {"formula": "bands(age, 3) + region", "family": "tweedie"},
    "severity": {"response": "amount"},
    "trees": {"learner": "trees"},
}

if __name__ == "__main__":
    with contextlib.chdir(Path(__file__).parent):
        loans(1500)[[*PREDICTORS, "years", "claims", "amount"]].to_csv("table.csv", index=False)
        held = {"holdout_output": "holdout.parquet"}
        squashcli.moments("table.csv", output="moments.parquet", pool=400, **held, **ROLES)
        squashcli.squash("moments.parquet", rows=150, output="squash.parquet")
        squashcli.profile("moments.parquet", output="profile.parquet")
        predictions = {}
        for name, options in MODELS.items():
            model = squashcli.fit("squash.parquet", output=f"{name}.parquet", **options)
            predictions[name] = squashcli.predict("table.csv", model=model).table["prediction"][:20]
        pd.DataFrame(predictions).to_csv("predictions.csv", index=False)
