"""How the files beside this one were made, from a simulated table: python -m tests.format_1.write

They stand for users' files. Once a release has written a format, they are never made again.
"""

import contextlib
from pathlib import Path

import pandas as pd

import squashcli
from tests.support import PREDICTORS, loans

if __name__ == "__main__":
    with contextlib.chdir(Path(__file__).parent):
        loans(300)[[*PREDICTORS, "grade", "bad"]].to_csv("table.csv", index=False)
        roles = {"response": "bad", "missing": "income=-1", "match": "age^2", "power": "auto"}
        squashcli.moments("table.csv", output="moments.parquet", pool=200, **roles)
        squashcli.squash("moments.parquet", rows=80, output="squash.parquet")
        for learner in ("glm", "qda", "trees"):
            model = f"{learner}.parquet"
            squashcli.fit("squash.parquet", learner=learner, output=model)
            squashcli.predict("table.csv", model=model, output=f"{learner}.csv")
            predictions = pd.read_csv(f"{learner}.csv").prediction[:20]
            predictions.to_csv(f"{learner}.csv", index=False)
