"""The commands as Python functions. Written by `make docs`, from options/table.py.

Each takes the input as a path or a list of paths, and any option of its command as a keyword,
with `_` for `-`. `config` names a YAML file. None leaves an option to the config or its default.
"""

from __future__ import annotations

from squashcli.commands.running import call, takes_options
from squashcli.options.hints import (
    Flag,
    Input,
    Path,
    Paths,
    Real,
    Reals,
    Text,
    Texts,
    Whole,
    Wholes,
)
from squashcli.reporting import Result


@takes_options
def moments(
    input: Input = None,
    *,
    output: Path = None,
    response: Text = None,
    family: Text = None,
    positive: Text = None,
    predictors: Texts = None,
    ignore: Texts = None,
    categorical: Texts = None,
    exposure: Text = None,
    weights: Text = None,
    missing: Texts = None,
    fold_case: Flag = None,
    match: Texts = None,
    strata: Texts = None,
    max_missing: Real = None,
    power: Text = None,
    impute: Text = None,
    holdout: Real = None,
    holdout_output: Path = None,
    split_by: Text = None,
    pool: Whole = None,
    delimiter: Text = None,
    decimal: Text = None,
    thousands: Text = None,
    unit: Texts = None,
    encoding: Text = None,
    skip_rows: Whole = None,
    no_header: Flag = None,
    seed: Whole = None,
    threads: Whole = None,
    scheduler: Text = None,
    quiet: Flag = None,
    json: Flag = None,
    config: Path = None,
) -> Result:
    """Read a table once, and keep its exact sums and a weighted pool of rows."""
    return call("moments", locals())


@takes_options
def squash(
    input: Input = None,
    *,
    output: Path = None,
    rows: Whole = None,
    method: Text = None,
    distance: Text = None,
    max_weight: Real = None,
    refine: Flag = None,
    strict: Flag = None,
    folds: Whole = None,
    weight_column: Text = None,
    weight_scale: Text = None,
    report: Path = None,
    response: Text = None,
    family: Text = None,
    positive: Text = None,
    predictors: Texts = None,
    ignore: Texts = None,
    categorical: Texts = None,
    exposure: Text = None,
    weights: Text = None,
    missing: Texts = None,
    fold_case: Flag = None,
    match: Texts = None,
    strata: Texts = None,
    max_missing: Real = None,
    power: Text = None,
    impute: Text = None,
    holdout: Real = None,
    holdout_output: Path = None,
    split_by: Text = None,
    pool: Whole = None,
    delimiter: Text = None,
    decimal: Text = None,
    thousands: Text = None,
    unit: Texts = None,
    encoding: Text = None,
    skip_rows: Whole = None,
    no_header: Flag = None,
    seed: Whole = None,
    threads: Whole = None,
    scheduler: Text = None,
    quiet: Flag = None,
    json: Flag = None,
    config: Path = None,
) -> Result:
    """Make a few weighted rows, from moments files or from a table."""
    return call("squash", locals())


@takes_options
def fit(
    input: Input = None,
    *,
    output: Path = None,
    formula: Text = None,
    learner: Text = None,
    l1: Real = None,
    l2: Real = None,
    drop1: Flag = None,
    response: Text = None,
    family: Text = None,
    positive: Text = None,
    predictors: Texts = None,
    ignore: Texts = None,
    categorical: Texts = None,
    exposure: Text = None,
    weights: Text = None,
    missing: Texts = None,
    fold_case: Flag = None,
    match: Texts = None,
    strata: Texts = None,
    max_missing: Real = None,
    power: Text = None,
    impute: Text = None,
    holdout: Real = None,
    holdout_output: Path = None,
    split_by: Text = None,
    pool: Whole = None,
    delimiter: Text = None,
    decimal: Text = None,
    thousands: Text = None,
    unit: Texts = None,
    encoding: Text = None,
    skip_rows: Whole = None,
    no_header: Flag = None,
    seed: Whole = None,
    threads: Whole = None,
    scheduler: Text = None,
    quiet: Flag = None,
    json: Flag = None,
    config: Path = None,
) -> Result:
    """Fit a weighted model to a squash or to any table."""
    return call("fit", locals())


@takes_options
def roc(
    input: Input = None,
    *,
    output: Path = None,
    model: Paths = None,
    score: Texts = None,
    at: Reals = None,
    plot: Path = None,
    response: Text = None,
    family: Text = None,
    positive: Text = None,
    predictors: Texts = None,
    ignore: Texts = None,
    categorical: Texts = None,
    exposure: Text = None,
    weights: Text = None,
    missing: Texts = None,
    fold_case: Flag = None,
    match: Texts = None,
    strata: Texts = None,
    max_missing: Real = None,
    power: Text = None,
    impute: Text = None,
    holdout: Real = None,
    split_by: Text = None,
    pool: Whole = None,
    delimiter: Text = None,
    decimal: Text = None,
    thousands: Text = None,
    unit: Texts = None,
    encoding: Text = None,
    skip_rows: Whole = None,
    no_header: Flag = None,
    seed: Whole = None,
    threads: Whole = None,
    scheduler: Text = None,
    quiet: Flag = None,
    json: Flag = None,
    config: Path = None,
) -> Result:
    """Compute ROC curves of models and score columns."""
    return call("roc", locals())


@takes_options
def evaluate(
    input: Input = None,
    *,
    output: Path = None,
    model: Paths = None,
    plot: Path = None,
    response: Text = None,
    family: Text = None,
    positive: Text = None,
    predictors: Texts = None,
    ignore: Texts = None,
    categorical: Texts = None,
    exposure: Text = None,
    weights: Text = None,
    missing: Texts = None,
    fold_case: Flag = None,
    match: Texts = None,
    strata: Texts = None,
    max_missing: Real = None,
    power: Text = None,
    impute: Text = None,
    holdout: Real = None,
    split_by: Text = None,
    pool: Whole = None,
    delimiter: Text = None,
    decimal: Text = None,
    thousands: Text = None,
    unit: Texts = None,
    encoding: Text = None,
    skip_rows: Whole = None,
    no_header: Flag = None,
    seed: Whole = None,
    threads: Whole = None,
    scheduler: Text = None,
    quiet: Flag = None,
    json: Flag = None,
    config: Path = None,
) -> Result:
    """Measure models on a table, or on a moments file's pool."""
    return call("evaluate", locals())


@takes_options
def predict(
    input: Input = None,
    *,
    output: Path = None,
    model: Paths = None,
    response: Text = None,
    family: Text = None,
    positive: Text = None,
    predictors: Texts = None,
    ignore: Texts = None,
    categorical: Texts = None,
    exposure: Text = None,
    weights: Text = None,
    missing: Texts = None,
    fold_case: Flag = None,
    match: Texts = None,
    strata: Texts = None,
    max_missing: Real = None,
    power: Text = None,
    impute: Text = None,
    holdout: Real = None,
    split_by: Text = None,
    pool: Whole = None,
    delimiter: Text = None,
    decimal: Text = None,
    thousands: Text = None,
    unit: Texts = None,
    encoding: Text = None,
    skip_rows: Whole = None,
    no_header: Flag = None,
    seed: Whole = None,
    threads: Whole = None,
    scheduler: Text = None,
    quiet: Flag = None,
    json: Flag = None,
    config: Path = None,
) -> Result:
    """Write a table's rows with a model's prediction."""
    return call("predict", locals())


@takes_options
def compare(
    input: Input = None,
    *,
    output: Path = None,
    report: Path = None,
    formula: Text = None,
    plot: Path = None,
    sizes: Wholes = None,
    methods: Texts = None,
    seeds: Whole = None,
    min_gain: Real = None,
    response: Text = None,
    family: Text = None,
    positive: Text = None,
    predictors: Texts = None,
    ignore: Texts = None,
    categorical: Texts = None,
    exposure: Text = None,
    weights: Text = None,
    missing: Texts = None,
    fold_case: Flag = None,
    match: Texts = None,
    strata: Texts = None,
    max_missing: Real = None,
    power: Text = None,
    impute: Text = None,
    holdout: Real = None,
    holdout_output: Path = None,
    split_by: Text = None,
    pool: Whole = None,
    delimiter: Text = None,
    decimal: Text = None,
    thousands: Text = None,
    unit: Texts = None,
    encoding: Text = None,
    skip_rows: Whole = None,
    no_header: Flag = None,
    seed: Whole = None,
    threads: Whole = None,
    scheduler: Text = None,
    quiet: Flag = None,
    json: Flag = None,
    config: Path = None,
) -> Result:
    """Measure how far fits on squashes are from the fit on all rows."""
    return call("compare", locals())


@takes_options
def merge(
    input: Input = None,
    *,
    output: Path = None,
    threads: Whole = None,
    quiet: Flag = None,
    json: Flag = None,
    config: Path = None,
) -> Result:
    """Merge moments files of shards or days into one."""
    return call("merge", locals())


@takes_options
def show(
    input: Input = None, *, quiet: Flag = None, json: Flag = None, config: Path = None
) -> Result:
    """Summarise a file that squashcli wrote."""
    return call("show", locals())


@takes_options
def init(
    input: Input = None,
    *,
    output: Path = None,
    response: Text = None,
    family: Text = None,
    positive: Text = None,
    predictors: Texts = None,
    ignore: Texts = None,
    categorical: Texts = None,
    exposure: Text = None,
    weights: Text = None,
    missing: Texts = None,
    fold_case: Flag = None,
    match: Texts = None,
    strata: Texts = None,
    max_missing: Real = None,
    power: Text = None,
    impute: Text = None,
    holdout: Real = None,
    split_by: Text = None,
    pool: Whole = None,
    delimiter: Text = None,
    decimal: Text = None,
    thousands: Text = None,
    unit: Texts = None,
    encoding: Text = None,
    skip_rows: Whole = None,
    no_header: Flag = None,
    seed: Whole = None,
    threads: Whole = None,
    quiet: Flag = None,
    json: Flag = None,
    config: Path = None,
) -> Result:
    """Write a commented starter config from the head of a table."""
    return call("init", locals())
