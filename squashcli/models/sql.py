"""A linear model's prediction as one SQL expression over the raw columns."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from squashcli.columns.frame import band_labels, cell_levels
from squashcli.columns.terms import Factor, Term
from squashcli.design.matrix import Block
from squashcli.errors import UsageError
from squashcli.models.model import Linear, Model
from squashcli.models.sql_columns import SqlColumns
from squashcli.models.sql_proof import prove
from squashcli.numerics.arrays import Floats
from squashcli.numerics.splines import natural_pieces
from squashcli.reporting import Reporter
from squashcli.tables.expressions.database import real, text
from squashcli.tables.schema.kinds import MOMENTS
from squashcli.tables.schema.meaning import Meaning
from squashcli.tables.schema.numbers import CODE, NUMBER

_MOST_CLASSES = 10  # each class's sum is repeated for each of the others
_RUN = 50  # terms in one bracket: both databases limit an expression's depth to 1,000
_ISO_DAY = r"\d{4}-\d\d-\d\d"
_NO_NUMBER = 1e300  # stands for a missing level among numbers, which are far smaller


def prediction_sql(model: Model, reporter: Reporter) -> str:
    if not isinstance(model.rule, Linear):
        raise UsageError(f"--as sql needs a glm or lda, and {model.name} is {model.learner}.")
    if len(model.outcome.classes) > _MOST_CLASSES:
        raise UsageError(f"--as sql takes a model of at most {_MOST_CLASSES} classes.")
    writer = _Writer(model, SqlColumns(model.roles))
    sql = writer.guarded(writer.mean([writer.eta(beta) for beta in model.rule.beta.T]))
    if "\0" in sql:
        raise UsageError("--as sql: a name or level holds a NUL character, which SQL cannot.")
    prove(sql, model, writer.columns, reporter)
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
        return family.link.sql(eta)

    def guarded(self, mean: str) -> str:
        """NULL for a value outside a domain, or a date that is not ISO. Neither is a gap."""
        roles = self.model.roles
        domains = [(f.column, f.function) for term in roles.terms for f in term.factors]
        tests = [
            f"{self.columns.number(name)} {'<=' if function == 'log' else '<'} 0"
            for name, function in dict.fromkeys([*domains, (roles.exposure or "", "log")])
            if name and function in ("log", "sqrt")
        ]
        tests += self.columns.unreadable
        return f"CASE WHEN {' OR '.join(tests)} THEN NULL ELSE\n{mean}\nEND" if tests else mean

    def eta(self, beta: Floats) -> str:
        roles, terms = self.model.roles, [real(beta[0])]
        by_name = {term.name: term for term in roles.terms}
        spans = self.model.encoding.design.spans()
        for _, run in itertools.groupby(spans, lambda pair: pair[0].owner):
            blocks = [(block, by_name[block.term], beta[span]) for block, span in run]
            if blocks[0][0].spline and len(blocks[0][1].factors) == 1:
                terms.append(self._whole_spline(blocks))
            else:
                terms += [self._block(*pair) for pair in blocks]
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
            return self._spline(factor, natural_pieces(factor.knots)[1][:, :, factor.basis - 1])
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
        return self._spline(first, cubics, real(gap))

    def _spline(self, factor: Factor, cubics: Floats, gap: str = "NULL") -> str:
        """`cubics` is (4, pieces), as numerics/splines.py has them."""
        x, pieces = self.columns.present_number(factor.column), []
        for start, coefficients in zip(natural_pieces(factor.knots)[0], cubics.T, strict=True):
            first, *others = np.r_[np.trim_zeros(coefficients[:2], "f"), coefficients[2:]]
            value = real(first)
            for coefficient in others:
                value = f"({value} * ({x} - {real(start)}) + {real(coefficient)})"
            pieces.append(value)
        tests = [f"{self.columns.number(factor.column)} IS NULL"]
        tests += [f"{x} < {real(knot)}" for knot in factor.knots]
        cases = "".join(map("\n    WHEN {} THEN {}".format, tests, [gap, *pieces]))
        return f"CASE{cases}\n    ELSE {pieces[-1]} END"

    def _levels(self, block: Block, crossed: Term, beta: Floats) -> str:
        """A level that the model never saw gets the average one's coefficient."""
        names = (*block.reference, *block.levels, *block.pooled)
        values = dict(
            zip(names, map(real, np.r_[beta, 0][block.places(names)].tolist()), strict=True)
        )
        average = real(float(beta @ self.model.encoding.shares[block.term]))
        first, *others = factors = crossed.factors
        if first.cuts and not others:
            return self._by_band(first, lambda band: values.get(band, average))
        cells = zip(*(cell_levels(name, len(factors)) for name in names), strict=True)
        keys, constants = zip(*map(self._key, factors, map(list, cells)), strict=True)
        subject, tests = f" {keys[0]}", constants[0]
        if others:
            rows = (map("{} = {}".format, keys, row) for row in zip(*constants, strict=True))
            subject, tests = "", list(map(" AND ".join, rows))
        cases = "".join(map("\n    WHEN {} THEN {}".format, tests, values.values()))
        return f"CASE{subject}{cases}\n    ELSE {average} END"

    def _by_band(self, factor: Factor, value: Callable[[str | None], str]) -> str:
        x = self.columns.number(factor.column)
        *bands, last, _ = band_labels(np.zeros(0), factor.cuts).names
        tests = [*(f"<= {real(cut)}" for cut in factor.cuts), "IS NULL"]
        cases = "".join(
            f"\n    WHEN {x} {test} THEN {value(band)}"
            for test, band in zip(tests, [*bands, None], strict=True)
        )
        return f"CASE{cases}\n    ELSE {value(last)} END"

    def _key(self, factor: Factor, levels: list[str | None]) -> tuple[str, list[str]]:
        """An expression that is never NULL, and the constant that it equals for each level."""
        name, meaning = factor.column, self.model.roles.meaning(factor.column)
        known = [level for level in levels if level is not None]
        if factor.cuts:
            key = self._by_band(factor, lambda band: text(band or ""))
            return key, [text(level or "") for level in levels]
        is_number = meaning.kind in ("number", "float", "empty") and all(
            re.match(NUMBER, level) and not re.match(CODE, level) for level in known
        )
        is_date = meaning.kind in MOMENTS and all(re.match(_ISO_DAY, level) for level in known)
        if is_number or is_date:
            key = self.columns.number(name)
            numbers = Meaning(name, meaning.kind).numbers(pa.chunked_array([levels], pa.string()))
            if is_date:  # to the millisecond, as a fraction of a day is rounded on the way
                key, numbers = f"round({key} * 864e5)", np.round(numbers * 864e5)
            constants = np.nan_to_num(numbers, nan=_NO_NUMBER)
            return f"COALESCE({key}, {real(_NO_NUMBER)})", list(map(real, constants))
        key = self.columns.label(name)
        if {*known} & {"true", "false"} and meaning.kind != "flag":  # which have no case
            key = f"CASE WHEN lower({key}) IN ('true', 'false') THEN lower({key}) ELSE {key} END"
        return f"COALESCE({key}, '')", [text(level or "") for level in levels]


def _at_gap(block: Block, beta: Floats) -> float:
    return float(beta[0] * (block.fill - block.centre) / block.scale + beta[1:].sum())


def _likeliest(classes: tuple[str, ...], etas: list[str]) -> str:
    whens = "".join(
        f"\nWHEN {' AND '.join(f'{eta} >= {other}' for other in etas[at + 1 :])} THEN {text(name)}"
        for at, (name, eta) in enumerate(zip(classes[:-1], etas, strict=False))
    )
    return f"CASE{whens}\nELSE {text(classes[-1])} END"
