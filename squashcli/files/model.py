"""The model file: a table for people to read, and the model itself as JSON in its footer."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.columns.classes import Outcome
from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.design.matrix import Design
from squashcli.errors import UsageError
from squashcli.files.holdout import holdout_to_json, read_holdout
from squashcli.files.metadata import damage_check, footer_metadata, require_footer
from squashcli.files.packing import pack, unpack
from squashcli.models.discriminant import Quadratic
from squashcli.models.model import Encoding, Linear, Model, Rule
from squashcli.models.trees import Forest
from squashcli.numerics.covariance import Covariance
from squashcli.numerics.families import family_from_json
from squashcli.reporting import Reporter
from squashcli.tables.formats.parquet.file import read_parquet
from squashcli.tables.output.writers import Destination, write_table
from squashcli.tables.schema.kinds import Kind
from squashcli.tables.sources.paths import find_sources

_OLD_KINDS: dict[str, Kind] = {"date": "timestamp", "fraction": "float"}  # of format 2


def write_model(path: Destination, model: Model, table: pa.Table, summary: dict[str, Any]) -> None:
    encoding = model.encoding
    content = {
        "summary": summary,
        "learner": model.learner,
        "roles": encoding.roles.to_json(),
        "outcome": vars(encoding.outcome) | {"family": encoding.family.to_json()},
        "design": encoding.design.to_json(),
        "shares": encoding.shares,
        "rule": _rule_to_json(model.rule),
        "holdout": holdout_to_json(model.holdout),
        "volume": model.volume,
        "volumes": {label: [*volumes.items()] for label, volumes in model.volumes.items()},
        "histograms": model.histograms,
        "covariance": model.covariance and _covariance_to_json(model.covariance),
        "freedom": model.freedom,
    }
    write_table(path, table, footer_metadata("model", content))


def read_model(path: str, reporter: Reporter) -> Model:
    source, *others = find_sources([path], reporter)
    if others:
        raise UsageError(f"--model {path} names {1 + len(others)} files. Repeat it for each.")
    footer = require_footer(source, "model")
    content = footer.content
    read_parquet(source)  # for the checksums of its pages
    with damage_check(source.name):
        stored = content["outcome"]
        outcome = Outcome(
            family_from_json(stored["family"]), tuple(stored["classes"]), bool(stored["has_rest"])
        )
        roles, design = Roles.from_json(content["roles"]), Design.from_json(content["design"])
        kinds = {name: _OLD_KINDS[kind] for name, kind in content.get("kinds", {}).items()}
        roles = dataclasses.replace(roles, schema=roles.schema.with_kinds(kinds))
        model = Model(
            content["learner"],
            Encoding(roles, outcome, design, dict(content["shares"])),
            _rule_from_json(content["learner"], content["rule"]),
            read_holdout(footer, roles, content.get("holdout_seed")),
            source.name,
            footer.version == 1,
            **_figures_from_json(content),
        )
        _try_out(model)
    return model


def _covariance_to_json(covariance: Covariance) -> dict[str, Any]:
    return {name: pack(values) for name, values in vars(covariance).items()}


def _figures_from_json(content: dict[str, Any]) -> dict[str, Any]:
    """Older files have only those that the summary holds."""
    summary, covariance = content["summary"], None
    if stored := content.get("covariance"):
        variances, columns, matrix = (unpack(stored[n]) for n in ("variances", "columns", "matrix"))
        covariance = Covariance(variances, columns.astype(np.intp), matrix)
    histograms = content.get("histograms", {})
    return {
        "l1": float(summary.get("l1") or 0),
        "l2": float(summary.get("l2") or 0),
        "separated": tuple(map(str, summary.get("separated") or ())),
        "errors": summary.get("errors"),
        "volume": content.get("volume"),
        "volumes": {label: dict(pairs) for label, pairs in content.get("volumes", {}).items()},
        "histograms": {name: tuple(np.array(pair, float)) for name, pair in histograms.items()},
        "covariance": covariance,
        "freedom": float(content.get("freedom") or math.inf),
    }


def _rule_to_json(rule: Rule) -> dict[str, Any]:
    if isinstance(rule, Forest):
        return {"lightgbm": rule.text, "start": rule.start}
    if isinstance(rule, Quadratic):
        return {"roots": pack(rule.roots), "constants": rule.constants}
    return vars(rule)


def _rule_from_json(learner: str, stored: dict[str, Any]) -> Rule:
    if learner == "trees":
        return Forest(str(stored["lightgbm"]), np.array(stored["start"], float))
    if learner == "qda":
        return Quadratic(unpack(stored["roots"]), np.array(stored["constants"], float))
    if learner not in ("glm", "lda"):
        raise ValueError("its learner is not known")
    return Linear(np.array(stored["beta"], float))


def _try_out(model: Model) -> None:
    """Predict a blank row, which takes every part of the model."""
    roles = dataclasses.replace(
        model.roles, response=None, exposure=None, trials=None, weights=None
    )
    blank = pa.table({name: pa.nulls(1) for name in [*roles.term_columns, ""]})
    eta = model.linear(read_frame(blank, roles))
    is_sound = eta.shape == (1, model.encoding.responses) and np.isfinite(eta).all()
    if not is_sound or model.roles.response is None:
        raise ValueError("its parts do not fit together")
