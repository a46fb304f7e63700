"""A guess that would change the model is made well, or is said."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import squashcli
from tests.reading import said, save, whole
from tests.support import PREDICTORS, loans

TABLE = loans(1500)[[*PREDICTORS, "years", "bad", "claims", "amount"]]


@pytest.mark.parametrize(
    ("cost", "family"),
    [
        (TABLE.claims, "poisson"),
        (TABLE.claims * TABLE.amount, "quasipoisson"),
        ((TABLE.claims * TABLE.amount).round(), "quasipoisson"),
        (TABLE.claims / 4, "quasipoisson"),
    ],
)
def test_money_with_an_exposure_is_no_poisson_count(tmp_path, cost, family):
    frame = TABLE.assign(cost=cost).sort_values("cost")
    roles = {"response": "cost", "exposure": "years", "predictors": "age"}
    path, moments, small = (
        save(tmp_path / "t.csv", frame),
        tmp_path / "m.parquet",
        tmp_path / "s.pq",
    )
    fitted = squashcli.fit(path, **roles)
    x, scale = sm.add_constant(frame.age), "X2" if family == "quasipoisson" else None
    wanted = sm.GLM(frame.cost, x, sm.families.Poisson(), exposure=frame.years).fit(scale=scale)
    np.testing.assert_allclose(fitted.table["std_error"], wanted.bse, rtol=1e-4)
    squashcli.moments(path, output=moments, **roles)
    squashcli.squash(moments, rows=100, method="random", output=small)
    assert fitted.summary["family"] == squashcli.fit(small).summary["family"] == family
    stated = squashcli.squash(moments, rows=100, method="random", family="poisson")
    assert stated.summary["family"] == "poisson"


def test_a_count_and_an_exposure_get_a_hint(tmp_path):
    path = save(tmp_path / "t.csv", TABLE.rename(columns={"years": "Exposure"}))
    started = squashcli.init(path, response="claims").summary
    assert "`exposure: Exposure` and `family: poisson`" in started["warnings"][0]
    assert "# exposure: Exposure" in started["config"]
    assert "# family: poisson" in started["config"]
    found = said(squashcli.moments(path, response="claims"))
    assert "--exposure" in found
    assert "--family poisson" in found
    assert "--" not in said(squashcli.moments(path, response="claims", exposure="Exposure"))


def test_one_stray_value_does_not_change_the_family_in_silence(tmp_path):
    frame = pd.concat([TABLE[["age", "bad"]], TABLE[["age", "bad"]].sum().to_frame().T])
    (warning,) = squashcli.fit(save(tmp_path / "t.parquet", frame), response="bad").summary[
        "warnings"
    ]
    assert f'"{TABLE.bad.sum()}"' in warning
    assert "gaussian" in warning


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_code_that_matches_no_cell_is_named(tmp_path, suffix):
    frame = TABLE.copy()
    frame.loc[7, ["age", "debt", "region"]] = -1, -2.0, "?"
    path = save(tmp_path / f"t.{suffix}", frame)
    assert "matches no" not in said(whole(path, missing=["age=-1.0", "-2", "?"]))
    found = said(squashcli.moments(path, missing=["age=-2", "-1", "unknown"], pool=100))
    assert [code in found for code in ('"age=-2"', '"-1"', '"unknown"')] == [True, False, True]


@pytest.mark.parametrize(("text", "is_code"), [("NULL", True), ("[NULL]", True), ("~", False)])
def test_null_is_a_code_in_a_config(tmp_path, text, is_code):
    path = save(tmp_path / "t.csv", TABLE.replace("west", "NULL"))
    rows = whole(path, config=save(tmp_path / "job.yaml", f"missing: {text}\n")).table
    assert rows["region"].null_count == is_code * (TABLE.region == "west").sum()


@pytest.mark.parametrize("command", ["fit", "init", "compare", "predict", "evaluate", "roc"])
def test_every_command_warns_as_squash_does(tmp_path, command):
    frame = TABLE[["age", "region"]].assign(y=TABLE.bad.map({0: "no", 1: "yes"}))
    frame.loc[::9, "y"], frame.loc[::7, "region"] = "NA", "NORTH"
    path, options = save(tmp_path / "t.csv", frame), {"response": "y"}
    wanted = squashcli.moments(path, **options).summary["warnings"]
    assert len(wanted) == 2
    if command == "compare":
        options |= {"sizes": 200, "seeds": 1, "methods": "random"}
    elif command not in ("fit", "init"):
        squashcli.fit(path, output=tmp_path / "m.parquet", **options)
        options = {"model": tmp_path / "m.parquet"} | (
            {"positive": "yes"} if command == "roc" else {}
        )
    assert set(wanted) <= set(getattr(squashcli, command)(path, **options).summary["warnings"])
