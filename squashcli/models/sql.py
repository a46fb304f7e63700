"""A linear model's prediction as one SQL expression over the raw columns."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from squashcli.columns.frame import band_labels, cell_levels
from squashcli.columns.terms import Factor, Term
from squashcli.design.matrix import Block
from squashcli.errors import UsageError, listing, quote
from squashcli.models.model import Linear, Model
from squashcli.models.sql_columns import SqlColumns, real, text
from squashcli.numerics.arrays import Floats
from squashcli.numerics.splines import natural_pieces
from squashcli.reporting import Reporter
from squashcli.tables.schema.numbers import CODE, NUMBER

_MOST_CLASSES = 10  # each class's sum is repeated for each of the others
_RUN = 50  # terms in one bracket: both databases limit an expression's depth to 1,000


def prediction_sql(model: Model, reporter: Reporter) -> str:
    if not isinstance(model.rule, Linear):
        raise UsageError(f"--as sql needs a glm or lda, and {model.name} is {model.learner}.")
    if len(model.outcome.classes) > _MOST_CLASSES:
        raise UsageError(f"--as sql takes a model of at most {_MOST_CLASSES} classes.")
    writer = _Writer(model, SqlColumns(model.roles, model.kinds))
    sql = writer.guarded(writer.mean([writer.eta(beta) for beta in model.rule.beta.T]))
    if "\0" in sql:
        raise UsageError("--as sql: a name or level holds a NUL character, which SQL cannot.")
    for name, parts in writer.columns.doubts.items():
        reporter.warn(
            f"{quote(name)} is derived with {listing(dict.fromkeys(parts))}, which a database other"
            " than DuckDB may read otherwise. Check it there against `predict`."
        )
    return sql


def _sum(terms: list[str]) -> str:
    runs = ["\n  + ".join(terms[at : at + _RUN]) for at in range(0, len(terms), _RUN)]
    return (
        "(" + ")\n  + (".join(runs) + ")"
        if len(runs) == 1
        else f"({_sum([f'({r})' for r in runs])})"
    )


@dataclass(frozen=True)
class _Writer:
    model: Model
    columns: SqlColumns

    def mean(self, etas: list[str]) -> str:
        family, exposure = self.model.family, self.model.roles.exposure
        if family.is_multiclass:
            return _likeliest(self.model.outcome.classes, ["0", *etas])
        eta = (
            etas[0] if exposure is None else f"({etas[0]}\n  + ln({self.columns.number(exposure)}))"
        )
        return {"log": f"exp{eta}", "logit": f"1 / (1 + exp(-{eta}))", "identity": eta}[family.link]

    def guarded(self, mean: str) -> str:
        """NULL for a row that `predict` refuses. SQLite would take its logarithm for a gap."""
        roles = self.model.roles
        domains = [(f.column, f.function) for term in roles.terms for f in term.factors]
        tests = [
            f"{self.columns.number(name)} {'<=' if function == 'log' else '<'} 0"
            for name, function in dict.fromkeys([*domains, (roles.exposure or "", "log")])
            if name and function in ("log", "sqrt")
        ]
        return f"CASE WHEN {' OR '.join(tests)} THEN NULL ELSE\n{mean}\nEND" if tests else mean

    def eta(self, beta: Floats) -> str:
        roles, terms = self.model.roles, [real(beta[0])]
        by_name = {term.name: term for term in roles.terms}
        spans = self.model.encoding.design.spans()
        for _, run in itertools.groupby(spans, lambda own: own[0].owner):
            blocks = [(block, by_name[block.term], beta[span]) for block, span in run]
            if blocks[0][0].spline and len(blocks[0][1].factors) == 1:
                terms.append(self._whole_spline(blocks))
            else:
                terms += [self._block(*own) for own in blocks]
        return _sum(terms)

    def _block(self, block: Block, term: Term, beta: Floats) -> str:
        numeric, crossed = term.parts(self.model.roles.labels)
        if numeric is None:
            return self._levels(block, term, beta)
        value = " * ".join(map(self._factor, numeric.factors))
        if block.power != 1:
            value = f"power(CASE WHEN {value} < 0 THEN 0 ELSE {value} END, {real(block.power)})"
        if crossed:
            score = f"(COALESCE({value}, {real(block.fill)}) - {real(block.centre)})"
            return f"{self._levels(block, crossed, beta / block.scale)} * {score}"
        slope = real(beta[0] / block.scale)
        return f"COALESCE({slope} * ({value} - {real(block.centre)}), {real(_at_gap(block, beta))})"

    def _factor(self, factor: Factor) -> str:
        x = self.columns.number(factor.column)
        if factor.knots:
            return _spline(x, factor.knots, natural_pieces(factor.knots)[1][:, :, factor.basis - 1])
        x = {"log": f"ln({x})", "sqrt": f"sqrt({x})"}.get(factor.function, x)
        return x if factor.power == 1 else f"power({x}, {factor.power})"

    def _whole_spline(self, blocks: list[tuple[Block, Term, Floats]]) -> str:
        """All the functions of its basis as one cubic for each piece."""
        first = blocks[0][1].factors[0]
        basis = natural_pieces(first.knots)[1]
        cubics = np.zeros(basis.shape[:2])
        for block, term, beta in blocks:
            cubics += basis[:, :, term.factors[0].basis - 1] * beta[0] / block.scale
            cubics[-1] -= block.centre * beta[0] / block.scale
        gap = sum(_at_gap(block, beta) for block, _, beta in blocks)
        curve = _spline(self.columns.number(first.column), first.knots, cubics)
        return f"COALESCE({curve}, {real(gap)})"

    def _levels(self, block: Block, crossed: Term, beta: Floats) -> str:
        """A level that the model never saw gets the average one's coefficient."""
        names = (*block.reference, *block.levels, *block.pooled)
        cells = [cell_levels(name, len(crossed.factors)) for name in names]
        tests = [
            self._tests(factor, [cell[at] for cell in cells])
            for at, factor in enumerate(crossed.factors)
        ]
        cases = "".join(
            f"\n    WHEN {' AND '.join(own)} THEN {real(value)}"
            for *own, value in zip(*tests, np.r_[beta, 0][block.places(names)], strict=True)
        )
        average = float(beta @ self.model.encoding.shares[block.term])
        return f"CASE{cases}\n    ELSE {real(average)} END"

    def _tests(self, factor: Factor, levels: list[str | None]) -> Iterator[str]:
        """For each level, whether a row has it."""
        name, roles, known = factor.column, self.model.roles, {*levels} - {None}
        is_flag = known <= {"true", "false"}
        is_number = name in roles.numeric_labels and all(
            re.match(NUMBER, str(level)) and not re.match(CODE, str(level)) for level in known
        )
        bands = band_labels(np.zeros(0), factor.cuts).names
        x = self.columns.number(name) if factor.cuts or is_number else None
        label = self.columns.label(name, is_flag or roles.fold_case)
        for level in levels:
            if x is None and is_flag and level is not None:  # SQLite has 1 and 0 for them
                yield f"{label} IN ({text(level)}, '{int(level == 'true')}')"
            elif x is None:
                yield f"{label} = {text(level or '')}"
            elif level is None or not factor.cuts:
                yield f"{x} IS NULL" if level is None else f"{x} = {real(float(level))}"
            else:
                at = bands.index(level)
                above = [f"{x} > {real(cut)}" for cut in factor.cuts[max(at - 1, 0) : at]]
                yield " AND ".join(
                    [*above, *(f"{x} <= {real(c)}" for c in factor.cuts[at : at + 1])]
                )


def _at_gap(block: Block, beta: Floats) -> float:
    return float(beta[0] * (block.fill - block.centre) / block.scale + beta[1:].sum())


def _spline(x: str, knots: tuple[float, ...], cubics: Floats) -> str:
    """`cubics` is (4, pieces), as numerics/splines.py has them."""
    pieces = []
    for start, coefficients in zip(natural_pieces(knots)[0], cubics.T, strict=True):
        first, *others = np.r_[np.trim_zeros(coefficients[:2], "f"), coefficients[2:]]
        value = real(first)
        for coefficient in others:
            value = f"({value} * ({x} - {real(start)}) + {real(coefficient)})"
        pieces.append(value)
    cases = zip(knots, pieces, strict=False)
    whens = "".join(f"\n    WHEN {x} < {real(knot)} THEN {piece}" for knot, piece in cases)
    return f"CASE{whens}\n    ELSE {pieces[-1]} END"


def _likeliest(classes: tuple[str, ...], etas: list[str]) -> str:
    whens = "".join(
        f"\nWHEN {' AND '.join(f'{eta} >= {other}' for other in etas[at + 1 :])} THEN {text(name)}"
        for at, (name, eta) in enumerate(zip(classes[:-1], etas, strict=False))
    )
    return f"CASE{whens}\nELSE {text(classes[-1])} END"
