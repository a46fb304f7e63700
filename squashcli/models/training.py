"""From a fit's input to its rows, and to what is known of its model before it is fitted.

The moments of the input settle its roles and its response. For a GLM on a large table, those of a
sample will do, as its fit finds the other levels itself.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from squashcli import limits
from squashcli.columns.assign import Declaration, assign_roles, report_left_out
from squashcli.columns.formula import expand, shrunk_columns
from squashcli.columns.frame import read_frame
from squashcli.columns.knots import unfixed_factors, with_knots
from squashcli.columns.roles import Roles
from squashcli.columns.terms import Term
from squashcli.design.matrix import Block, Design, build_design, term_block
from squashcli.design.preparation import Preparation, prepare
from squashcli.errors import DataError, listing, quote
from squashcli.models.model import Encoding
from squashcli.models.origin import Origin
from squashcli.models.reading import RowCounts
from squashcli.models.reference import parse_references, with_references
from squashcli.models.rows import CountedRows, FitRows, Unforeseen
from squashcli.models.sample import SAMPLE_ROWS, held_rows, sample_scan
from squashcli.reporting import Reporter
from squashcli.scan.pieces import Scan
from squashcli.sums.moments import Moments
from squashcli.sums.pool import DEFAULT_SIZE
from squashcli.sums.single_pass import HeldWriter, take_moments
from squashcli.sums.warnings import warn_of_sums


@dataclass(frozen=True, kw_only=True)
class TrainingRequest:
    scan: Scan
    declared: Declaration
    formula: str  # its terms, without the response
    origin: Origin
    seed: int
    pool_size: int | None  # the most rows to hold; None leaves it to the learner
    held_writer: HeldWriter | None


@dataclass(frozen=True, kw_only=True)
class Training:
    rows: FitRows
    terms: list[Term]  # as the formula has them
    dropped: tuple[str, ...]  # those of which too much is missing
    moments: Moments
    is_sample: bool = False  # the moments are not the whole table's
    found_labels: frozenset[str] = frozenset()

    @property
    def counts(self) -> RowCounts:
        moments, sums = self.moments, self.moments.sums
        unknown = round(sums.rows[~sums.is_known].sum())
        return RowCounts(moments.rows, unknown, moments.held_out, moments.filtered_out)


def _moments(
    request: TrainingRequest, over: Scan, roles: Roles, size: int, writes: bool
) -> Moments:
    declared = dataclasses.replace(request.declared, roles=roles)
    writer = request.held_writer if writes else None
    return take_moments(
        over, declared, request.seed, size, writer, with_pilot=False, with_bands=False
    )


def _with_pool_knots(roles: Roles, moments: Moments, reporter: Reporter) -> Roles:
    pool = moments.pool
    weights = pool.design_weights(read_frame(pool.rows, moments.roles))
    return with_knots(roles, pool.rows, weights, reporter=reporter)


def _fit_rows(encoding: Encoding, moments: Moments, stream: Scan | None) -> FitRows:
    """The stream is dropped if the pool holds every row."""
    pool = moments.pool
    frame = read_frame(pool.rows, encoding.roles)
    if len(pool) < moments.rows or (pool.inclusion < 1).any():
        frame = dataclasses.replace(frame, weights=pool.design_weights(frame))
    elif not (stream and stream.parts):
        stream = None
    stream = stream and dataclasses.replace(stream, parts=None)
    return FitRows(encoding, frame, stream, pool.rows)


def whole_training(request: TrainingRequest, references: Collection[str] = ()) -> Training:
    """Put every level in the design, from one read, or two for knots."""
    over, roles, size = request.scan, request.declared.roles, request.pool_size or DEFAULT_SIZE
    moments = _moments(request, over, roles, size, True)
    if unfixed_factors(moments.roles):
        knots = _with_pool_knots(moments.roles, moments, over.reporter).knots
        moments = _moments(request, over, dataclasses.replace(roles, knots=knots), size, False)
    _check_moments(moments, over)
    roles, preparation = moments.roles, _preparation(moments, request.origin, over.reporter)
    terms = expand(request.formula, roles.predictors, over.table.schema.names)
    fixed = [part for term in terms for part in term.fixed(roles.knots)]
    design = with_references(
        build_design(moments.sums, roles, preparation, fixed),
        roles,
        parse_references(references, roles),
    )
    roles = _settled(roles, moments)
    encoding = Encoding(roles, moments.outcome, design, _level_shares(design, moments))
    encoding = with_used_terms(encoding, terms, preparation.dropped, over.reporter)
    rows = _fit_rows(encoding, moments, over)
    return Training(rows=rows, terms=terms, dropped=preparation.dropped, moments=moments)


def glm_training(request: TrainingRequest, may_sample: bool, further: Collection[str]) -> Training:
    """Its labels have no levels yet. `further` columns are read beside the model's.

    Raises Unforeseen where a sample says too little.
    """
    over, reporter, declared = request.scan, request.scan.reporter, request.declared
    roles, _ = assign_roles(over.table, declared, reporter)
    size = request.pool_size or held_rows(over)
    sample = sample_scan(over, size)
    size = min(size, request.pool_size or SAMPLE_ROWS) if sample else size
    is_prepared = roles.power or roles.impute or roles.max_missing is not None
    if is_prepared or unfixed_factors(roles) or request.held_writer or not may_sample:
        sample = None
    named = {*roles.categorical, *(roles.predictors if roles.predictors_named else ())}
    unsummed = {*roles.labels} & named if roles.max_missing is None else set()
    try:
        summed = _without_labels(declared.roles, roles, unsummed)
        moments = _moments(request, sample or over, summed, size, True)
        _check_moments(moments, over)
    except DataError as error:  # the whole read will tell, and name the row
        raise Unforeseen(str(error)) if sample else error from None
    if sample and not all(map(moments.sums.has_values, moments.sums.numbers)):
        raise Unforeseen("a number has no value")
    roles = _as_found(roles, moments.roles, unsummed)
    roles = _with_pool_knots(roles, moments, reporter) if unfixed_factors(roles) else roles
    names, preparation = over.table.schema.names, _preparation(moments, request.origin, reporter)
    terms = expand(request.formula, roles.predictors, names)
    encoding = Encoding(_settled(roles, moments), moments.outcome, Design(()), {})
    rows = _fit_rows(encoding, moments, (sample or over).narrowed([*roles.columns, *further]))
    fixed = [part for term in terms for part in term.fixed(roles.knots)]
    fixed = [term for term in fixed if term.key not in preparation.dropped]
    shrunk = shrunk_columns(request.formula, names)
    blocks = (_blank_block(term, roles, preparation, rows.counted, shrunk) for term in fixed)
    frame = rows.frame
    if rows.stream and frame.weights is not None:  # it is worth its own rows, and no more
        frame = dataclasses.replace(frame, weights=frame.weights * frame.size / moments.rows)
    encoding = dataclasses.replace(encoding, design=Design(tuple(blocks)))
    return Training(
        rows=dataclasses.replace(rows, encoding=encoding, frame=frame),
        terms=terms,
        dropped=preparation.dropped,
        moments=moments,
        is_sample=sample is not None,
        found_labels=frozenset({*roles.predictors} & {*roles.labels} - named if sample else ()),
    )


def _without_labels(declared: Roles, roles: Roles, unsummed: Collection[str]) -> Roles:
    """The declared roles, less the terms that may have more levels than moments can hold."""
    match: list[str] = []
    for term in roles.written_terms[len(roles.predictors) :]:
        numbers = [factor for factor in term.factors if factor.column not in roles.labels]
        match += [str(term)] if len(numbers) == len(term.factors) else map(str, numbers)
    ignore = (*declared.ignore, *sorted(unsummed))
    return dataclasses.replace(declared, match=tuple(dict.fromkeys(match)), ignore=ignore)


def _as_found(roles: Roles, found: Roles, unsummed: Collection[str]) -> Roles:
    """Add what the pass found of the predictors that it summed."""
    lost = [name for name in roles.predictors if name not in (*found.predictors, *unsummed)]
    late = [name for name in found.predictors if name in found.labels and name not in roles.labels]
    roles = roles.without({name: found.left_out[name] for name in lost})
    return dataclasses.replace(roles, labels=(*roles.labels, *late), schema=found.schema)


def _blank_block(
    term: Term, roles: Roles, preparation: Preparation, rows: CountedRows, shrunk: Collection[str]
) -> Block:
    """A number is standardised on the rows at hand."""
    numeric, crossed = term.parts(roles.labels)
    number, label = (part.key if part else None for part in (numeric, crossed))
    block = term_block(term, Block("", number, label))
    if numeric is None:
        return dataclasses.replace(block, is_shrunk=term.column in shrunk)
    preparation = Preparation() if crossed else preparation
    power, values = preparation.powers.get(numeric.key, 1.0), rows.frame.numbers[numeric.key]
    is_present = ~np.isnan(values)
    values, weights = values[is_present], rows.frame.row_weights[is_present]
    values = values if power == 1 else np.maximum(values, 0) ** power
    mean, sd = float(values[0]) if len(values) else 0.0, 0.0
    if len(values) and np.ptp(values):
        mean = float(np.average(values, weights=weights))
        sd = float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))
    fill = preparation.fills.get(numeric.key, mean)
    centre = 0.0 if crossed else mean
    return dataclasses.replace(block, power=power, fill=fill, centre=centre, scale=sd or 1.0)


def _check_moments(moments: Moments, over: Scan) -> None:
    response, sums, name = quote(moments.roles.response), moments.sums, over.table.name
    if not sums.weight[sums.is_known].any():
        raise DataError(f"{name} has no rows with a value of {response} and a weight above zero.")
    outcome = moments.outcome
    assert outcome.family
    if outcome.family.has_zeros and sums.high[sums.numbers.index(str(moments.roles.response))] == 0:
        raise DataError(f"{name}: {response} is always 0, so there is nothing to predict.")
    if outcome.family.has_classes:
        found = {outcome.name_of(c) for c, w in zip(sums.classes, sums.weight, strict=True) if w}
        if len(found - {None}) < 2:
            raise DataError(f"{name}: {response} has one value, so there is nothing to predict.")
    warn_of_sums(moments.roles, sums, outcome, over.reporter)


def _preparation(moments: Moments, origin: Origin, reporter: Reporter) -> Preparation:
    """A squash brings its table's preparation, as its few rows might choose another."""
    roles = moments.roles
    options = ("response", "max_missing", "power", "impute")
    if origin.records and all(getattr(roles, o) == getattr(origin.roles, o) for o in options):
        first, *others = (record.preparation for record in origin.records)
        if all(other == first for other in others):
            return first
    if origin.is_squash and (roles.power or roles.impute or roles.max_missing is not None):
        reporter.note("the preparation is chosen from these rows, not from the whole table.")
    return prepare(moments.sums, roles, moments.outcome)


def with_used_terms(
    encoding: Encoding, terms: Collection[Term], dropped: Collection[str], reporter: Reporter
) -> Encoding:
    """Its roles name only the terms that its design has. The others are reported."""
    used = {block.owner for block in encoding.design.blocks}
    idle = {
        term.name: "too much is missing" if term.name in dropped else "it does not vary"
        for term in terms
        if term.name not in used
    }
    roles = encoding.roles.without(idle)
    report_left_out(roles, reporter)
    kept = [term for term in terms if term.name in used]
    roles = dataclasses.replace(
        roles,
        predictors=tuple(term.column for term in kept if term.column is not None),
        match=tuple(str(term) for term in kept if term.column is None),
        strata=(),
    )
    return dataclasses.replace(encoding, roles=roles)


def _settled(roles: Roles, moments: Moments) -> Roles:
    """Roles under which any other table's response reads as this one's did."""
    roles = dataclasses.replace(roles, family=moments.outcome.family, strata=())
    if not moments.outcome.classes or roles.response in roles.labels:
        return roles
    return dataclasses.replace(
        roles,
        labels=(*roles.labels, str(roles.response)),
        schema=roles.schema.with_kinds({str(roles.response): "number"}),
    )


def _level_shares(design: Design, moments: Moments) -> dict[str, list[float]]:
    shares = {}
    for block in design.blocks:
        if block.label is not None:
            levels = moments.sums.levels[block.label]
            weight, places = levels.weight.sum(0), block.places(levels.names)
            sums = np.bincount(places[places >= 0], weight[places >= 0], block.width)
            shares[block.term] = (sums / weight.sum()).tolist()
    return shares


def check_width(encoding: Encoding) -> None:
    """Refuse too many coefficients, for the learners that hold each level as a dense column."""
    count = encoding.design.width * encoding.responses
    if count > limits.MODEL_TERMS:
        widest = sorted(encoding.design.blocks, key=lambda block: -block.width)[:3]
        raise DataError(
            f"the model has {count:,} coefficients; the limit is {limits.MODEL_TERMS:,}. The widest"
            f" terms are {listing(block.term for block in widest)}. Choose with --formula."
        )
