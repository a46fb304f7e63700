"""The model file: a table for people to read, and the model itself as JSON in its stamp."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.columns.classes import Outcome
from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.design.matrix import Design
from squashcli.errors import UsageError
from squashcli.files.metadata import damage_check, require_stamp
from squashcli.models.discriminant import Quadratic
from squashcli.models.model import Encoding, Linear, Model, Rule
from squashcli.models.trees import Forest
from squashcli.numerics.families import FAMILIES
from squashcli.reporting import Reporter
from squashcli.tables.output import write_table
from squashcli.tables.parquet_file import read_parquet
from squashcli.tables.sources import find_sources

_RULES: dict[str, type[Rule]] = {"glm": Linear, "lda": Linear, "qda": Quadratic, "trees": Forest}


def write_model(path: str, model: Model, table: pa.Table, summary: dict[str, Any]) -> None:
    encoding = model.encoding
    stamp = {
        "summary": summary,
        "learner": model.learner,
        "roles": encoding.roles.to_json(),
        "outcome": vars(encoding.outcome) | {"family": encoding.family.name},
        "design": encoding.design.to_json(),
        "shares": encoding.shares,
        "rule": model.rule.to_json(),
        "holdout_seed": model.holdout_seed,
    }
    write_table(path, table, "model", stamp)


def read_model(path: str, reporter: Reporter) -> Model:
    source, *others = find_sources([path], reporter)
    if others:
        raise UsageError(f"--model {path} names {1 + len(others)} files. Repeat it for each.")
    stamp = require_stamp(source, "model")
    read_parquet(source)  # for the checksums of its pages
    with damage_check(source.name):
        stored = stamp["outcome"]
        outcome = Outcome(
            FAMILIES[stored["family"]], tuple(stored["classes"]), bool(stored["has_rest"])
        )
        roles, design = Roles.from_json(stamp["roles"]), Design.from_json(stamp["design"])
        model = Model(
            stamp["learner"],
            Encoding(roles, outcome, design, dict(stamp["shares"])),
            _RULES[stamp["learner"]].from_json(stamp["rule"]),
            stamp["holdout_seed"],
            source.name,
        )
        _try_out(model)
    return model


def _try_out(model: Model) -> None:
    """Predict a blank row, which takes every part of the model."""
    roles = dataclasses.replace(model.roles, response=None, exposure=None, weights=None)
    names = {factor.column for term in roles.terms for factor in term.factors}
    blank = pa.table({name: pa.nulls(1) for name in [*names, ""]})
    eta = model.linear(read_frame(blank, roles))
    is_sound = eta.shape == (1, model.encoding.responses) and np.isfinite(eta).all()
    if not is_sound or model.roles.response is None:
        raise ValueError("its parts do not fit together")
