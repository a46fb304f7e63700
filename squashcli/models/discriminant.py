"""Linear and quadratic discriminant analysis, from each class's weighted means and covariances.

scikit-learn's take no weights. The covariances are those of maximum likelihood.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from squashcli.columns.frame import Frame
from squashcli.design.matrix import Design
from squashcli.errors import DataError, UsageError, listing, quote
from squashcli.models.aliasing import choose_columns
from squashcli.models.coefficients import FitResult, coefficient_table, standardisation
from squashcli.models.model import Encoding, Linear, Model, with_first_class
from squashcli.models.rows import CountedRows, FitRows
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.gram import Gram
from squashcli.reporting import Reporter

# The least variance in any direction, as a share of the pooled one (QDA) or the total (LDA).
_FLOORS = {"qda": 1e-3, "lda": 1e-9}


@dataclass(frozen=True)
class Quadratic:
    """A class's log density is constant - |x root|^2 / 2; x has a 1, which takes off the mean."""

    roots: Floats  # (classes, columns, rank)
    constants: Floats

    def linear(self, encoding: Encoding, frame: Frame) -> Floats:
        x = encoding.matrix(frame)
        logs = self.constants - np.column_stack([((x @ r) ** 2).sum(1) for r in self.roots]) / 2
        return logs[:, 1:] - logs[:, :1]


def _class_products(design: Design, counted: CountedRows) -> Floats:
    """(classes, columns, columns)"""
    rows = counted.observations(design)
    members = map(np.flatnonzero, with_first_class(rows.y).T)
    return np.array([rows.take(at).gram(rows.weights[at]).dense for at in members])


def fit_discriminant(rows: FitRows, learner: str, reporter: Reporter) -> FitResult:
    encoding, classes = rows.encoding, rows.encoding.outcome.classes
    if not classes or encoding.roles.exposure:
        raise UsageError(f"--learner {learner} needs a response with classes, and no exposure.")
    products = rows.total(functools.partial(_class_products, encoding.design))
    gram = Gram(products.sum(0))
    columns = choose_columns(encoding.design, encoding.roles.predictors, gram, reporter)
    products = products[:, columns.kept][:, :, columns.kept]
    weight = products[:, 0, 0]
    if not weight.all():
        raise DataError(f"the class {quote(classes[weight.argmin()])} has no weight.")
    prior, means = weight / weight.sum(), products[:, 0, 1:] / weight[:, None]
    within = products[:, 1:, 1:] / weight[:, None, None] - means[:, :, None] * means[:, None, :]
    pooled, gaps = np.tensordot(prior, within, 1), means - prior @ means
    total_root = _root(pooled + (gaps.T * prior) @ gaps, np.eye(len(pooled)), 1e-14)[0]
    root, variances = _root(pooled, total_root, _FLOORS["lda"])
    if (variances <= _FLOORS["lda"]).any():
        sizes = np.abs(root[:, 0]) * np.sqrt(np.diag(pooled) + prior @ gaps**2)
        name = quote(encoding.design.names[columns.kept[1 + sizes.argmax()]])
        reporter.warn(f"separation in {name}: it varies between the classes, and not within them.")
    facts = {"priors": dict(zip(classes, prior, strict=True))}
    if learner == "lda":
        scores = means @ root
        logs = np.c_[np.log(prior) - (scores**2).sum(1) / 2, scores @ root.T]
        beta = np.zeros((encoding.responses, encoding.design.width))
        beta[:, columns.kept] = logs[1:] - logs[0]
        errors = {"std_error": None, "squash_error": None}
        table = coefficient_table(encoding, columns, beta.ravel(), errors)
        return FitResult(Model(learner, encoding, Linear(beta.T)), table, facts)
    roots, constants = np.zeros((len(classes), len(columns.is_kept), len(root))), np.log(prior)
    flat = []
    for place, name in enumerate(classes):
        class_root, variances = _root(within[place], root, _FLOORS["qda"])
        roots[place, columns.kept] = np.vstack([-means[place] @ class_root, class_root])
        constants[place] -= np.log(variances).sum() / 2
        flat += [name] * bool((variances <= _FLOORS["qda"]).any())
    if flat:
        reporter.warn(
            f"some columns hardly vary within the class {listing(flat)}; their variance is raised"
            f" to {_FLOORS['qda']:g} of the pooled one."
        )
    sd = np.sqrt(np.maximum(np.einsum("cjj->cj", within), 0))
    model = Model(learner, encoding, Quadratic(roots, constants))
    return FitResult(model, _class_table(encoding, columns.kept, means, sd), facts)


def _root(covariance: Floats, basis: Floats, floor: float) -> tuple[Floats, Floats]:
    """R with R' C R = I, and C's variances in the basis, none of them below the floor."""
    variances, vectors = np.linalg.eigh(basis.T @ covariance @ basis)
    variances = np.maximum(variances, floor)
    return basis @ vectors / np.sqrt(variances), variances


def _class_table(encoding: Encoding, kept: Ints, means: Floats, sd: Floats) -> pa.Table:
    at, names = kept[1:], encoding.design.names
    centre, scale = (values[at] for values in standardisation(encoding.design))
    return pa.table(
        {
            "class": [name for name in encoding.outcome.classes for _ in at],
            "term": [names[place] for place in at] * len(means),
            "mean": (centre + means * scale).ravel(),
            "sd": (sd * scale).ravel(),
        }
    )
