"""Every option, once: the flags, the config keys and the Python keywords all come from here."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from squashcli import limits
from squashcli.errors import UsageError, flag

COMMANDS = {
    "moments": "Read a table once, and keep its exact sums and a weighted pool of rows.",
    "squash": "Make a few weighted rows, from moments files or from a table.",
    "profile": "Tabulate the response by each column, or measure drift against another file.",
    "fit": "Fit a weighted model to a squash or to any table.",
    "refit": "Fit models to their whole table, all in the same read.",
    "roc": "Compute ROC curves of models and score columns.",
    "evaluate": "Measure models on a table, or on a moments file's pool.",
    "predict": "Write a table's rows with a model's prediction.",
    "compare": "Measure how far fits on squashes are from the fit on all rows.",
    "merge": "Merge moments files of shards or days into one.",
    "show": "Summarise a file that squashcli wrote.",
    "init": "Write a commented starter config from the head of a table.",
}
# Named here, so that --help need not load their code. A test keeps them in step.
FAMILIES = (
    "binomial", "multinomial", "poisson", "quasipoisson", "negative-binomial", "tweedie", "gamma",
    "gaussian",
)  # fmt: skip
METHODS = ("auto", "el", "random", "stratified", "balanced", "trees", "synthetic", "likelihood")
WEIGHT_KINDS = ("frequency", "variance", "survey")
DISTANCES = ("el", "entropy", "hellinger", "euclidean")

_MODEL = "moments squash fit roc evaluate predict compare init"
_TABLE = _MODEL + " profile"
_READING = _TABLE + " refit"
_SCAN = "moments squash profile fit refit roc evaluate predict compare"
# Commands whose model has fixed its roles. They check that such an option agrees with it.
_APPLYING = "roc evaluate predict"


class Option(NamedTuple):
    kind: (
        str  # text, path, int, float, flag; or a mapping: a record, or pairs that each are a value
    )
    commands: str
    metavar: str
    help: str
    many: bool = False
    choices: tuple[str, ...] = ()
    bounds: tuple[float, float] | None = None
    short: str | None = None
    unlisted: str = ""  # commands that accept it, and have no use for it: --help leaves it out


def _option(default: object, *spec: Any, **more: Any) -> Any:
    option = Option(*spec, **more)._replace(many=default == ())
    return field(default=default, metadata={"option": option})


class Steps(NamedTuple):
    """The files that a config's own steps write, and the model that they share."""

    squash: str | None = None
    weight_column: str | None = None
    holdouts: tuple[str, ...] = ()
    declared: tuple[str, ...] = ()  # its response, exposure and trials


# fmt: off
@dataclass(frozen=True, repr=False, eq=False)
class Settings:
    """The validated options of one run, as they were given. Nothing changes them."""

    command: str
    input: tuple[str, ...] = ()
    # Options that the caller or the command's own config section gave, and all that were given.
    explicit: frozenset[str] = frozenset()
    given: frozenset[str] = frozenset()
    config: str | None = None
    steps: Steps = Steps()  # noqa: RUF009

    output: str | None = _option(
        None, "path", _READING + " merge", "FILE",
        "Where to write; the suffix picks the format. For refit, a folder.", short="-o")

    rows: int | None = _option(
        None, "int", "squash", "ROWS", "The most rows in the squash. Required.",
        bounds=(1, limits.ROWS), short="-n")
    method: str = _option(
        "auto", "text", "squash", "NAME", "How rows and weights are chosen.", choices=METHODS)
    distance: str = _option(
        "el", "text", "squash", "NAME", "How the weights stay near the sampling weights.",
        choices=DISTANCES)
    max_weight: float | None = _option(
        None, "float", "squash", "RATIO", "Cap each weight at this many times its sampling weight.",
        bounds=(1.001, 1e12))
    refine: bool = _option(
        False, "flag", "squash", "",
        "Read the table again, to make the declared model's fit exact.")
    strict: bool = _option(
        False, "flag", "squash", "", "Exit 3 where a total or a mean cannot be matched.")
    folds: int | None = _option(
        None, "int", "squash", "K", "Add a squash_fold column; each fold is a squash of its own.",
        bounds=(2, limits.FOLDS))
    weight_column: str = _option(
        "squash_weight", "text", "squash", "NAME", "The name of the weight column.")
    weight_scale: str = _option(
        "total", "text", "squash", "NAME", "Weights sum to the table's rows, or have mean 1.",
        choices=("total", "mean"))
    report: str | None = _option(
        None, "path", "squash profile compare", "FILE", "Write a report as one HTML page.")

    pilot: str | None = _option(
        None, "path", "moments squash", "MODEL",
        "A model from fit to keep nearly exact, and to take knots from; give shards the same.")

    formula: str | None = _option(
        None, "text", "fit compare", "TERMS",
        "Terms joined by +, as for --match; a dot (.) stands for all the predictors.")
    reference: tuple[str, ...] = _option(
        (), "text", "fit", "COL=LEVEL",
        "The level, or a value in the band, that has no coefficient [default: the first].")
    learner: str = _option(
        "glm", "text", "fit", "NAME", "The kind of model.", choices=("glm", "lda", "qda", "trees"))
    l1: float = _option(
        0.0, "float", "fit", "PENALTY", "Lasso penalty on the standardised coefficients.",
        bounds=(0, 1e12))
    l2: float = _option(
        0.0, "float", "fit", "PENALTY", "Ridge penalty on the standardised coefficients.",
        bounds=(0, 1e12))
    drop1: bool = _option(
        False, "flag", "fit refit", "", "Test each term against the model without it.")
    errors: str | None = _option(
        None, "text", "fit refit", "NAME",
        "Standard errors that trust the family's variance, or not [default: model].",
        choices=("model", "robust"))
    cluster: str | None = _option(
        None, "text", "fit refit", "COL", "Errors that allow for any dependence within its groups.")

    model: tuple[str, ...] = _option(
        (), "path", "refit roc evaluate predict", "FILE", "A model file from fit.")
    score: tuple[str, ...] = _option(
        (), "text", "roc evaluate", "COL", "A column of scores or predictions from another tool.")
    by: tuple[str, ...] = _option(
        (), "text", "profile evaluate", "COLS",
        "A row for each band or level of these columns; also bands(a, 20) or cut(a, 30, 65).")
    against: str | None = _option(
        None, "path", "profile", "FILE", "Measure each column's drift from this file.")
    max_drift: float | None = _option(
        None, "float", "profile", "PSI",
        "Exit 3 if a column's population stability index is above this.", bounds=(0, 1e12))
    as_: str | None = _option(
        None, "text", "show", "NAME",
        "Print a model as one SQL expression, or as a rating table in CSV.",
        choices=("sql", "table"))
    at: tuple[float, ...] = _option(
        (), "float", "roc", "RATES", "False-positive rates to print [default: Owen's nine].",
        bounds=(0, 1))
    plot: str | None = _option(
        None, "path", "profile roc evaluate compare show", "FILE",
        "Draw to a PNG, SVG or PDF file.")

    sizes: tuple[int, ...] = _option(
        (), "int", "compare", "A,B", "Squash sizes [default: 500,1000,2000].",
        bounds=(1, limits.ROWS))
    methods: tuple[str, ...] = _option(
        (), "text", "compare", "A,B", "Methods [default: auto,random].", choices=METHODS)
    seeds: int = _option(
        5, "int", "compare", "COUNT", "How many seeds to try, from --seed on.", bounds=(1, 100))
    min_gain: float | None = _option(
        None, "float", "compare", "GAIN",
        "Exit 3 if the first method's gain at the largest size is below this.", bounds=(0, 1e12))

    where: tuple[str, ...] = _option(
        (), "text", _READING, "EXPR", "Keep the rows for which this DuckDB SQL is true.")
    derive: tuple[str, ...] = _option(
        (), "pairs", _READING, "NAME=EXPR", "A new column, in DuckDB SQL; it may use earlier ones.")
    response: str | None = _option(None, "text", _TABLE, "COL", "The column to predict.",
        unlisted="predict")
    family: str | None = _option(
        None, "text", _TABLE, "NAME", "The response's family [default: from its values].",
        choices=FAMILIES, unlisted="roc predict")
    variance_power: float | None = _option(
        None, "float", _TABLE, "POWER", "Of the tweedie family [default: 1.5].",
        bounds=(1.001, 1.999), unlisted="roc predict")
    positive: str | None = _option(
        None, "text", _TABLE, "VALUE", "The class that counts as 1 [default: the greater value].",
        unlisted="predict")
    predictors: tuple[str, ...] = _option(
        (), "text", _TABLE, "COLS", "The predictors [default: all but dates, ids and free text].",
        unlisted=_APPLYING)
    ignore: tuple[str, ...] = _option((), "text", _TABLE, "COLS", "Columns that do not predict.",
        unlisted=_APPLYING)
    categorical: tuple[str, ...] = _option(
        (), "text", _TABLE, "COLS", "Numeric columns that are labels.", unlisted="roc predict")
    exposure: str | None = _option(None, "text", _TABLE, "COL",
        "A factor of the mean, such as the years insured.", unlisted="roc predict")
    trials: str | None = _option(
        None, "text", _TABLE, "COL", "The response counts successes out of this many.",
        unlisted="predict")
    also: tuple[str, ...] = _option(
        (), "record", "moments squash profile fit compare init", "response=COL,...",
        "A further model on the same predictors; also takes family, exposure, weights and"
        " weight_kind.")
    weights: str | None = _option(
        None, "text", _TABLE, "COL", "The input rows' weights; they multiply a squash's.",
        unlisted="predict")
    weight_kind: str | None = _option(
        None, "text", _TABLE, "NAME",
        "Whether a weight counts rows, divides a row's variance, or is one over its chance of being"
        " sampled; it sets the errors [default: frequency].",
        choices=WEIGHT_KINDS, unlisted="roc predict profile")
    missing: tuple[str, ...] = _option(
        (), "text", _TABLE, "[COL=]VALUE", "A further code for a missing value.")
    fold_case: bool = _option(
        False, "flag", _TABLE, "", "Count labels that differ only in case as one.",
        unlisted="predict")
    match: tuple[str, ...] = _option(
        (), "text", _MODEL, "TERM",
        "A further term to keep: age^2, a:b, log(a), spline(a, 4), bands(a, 10), cut(a, 30, 65).",
        unlisted=_APPLYING + " fit")
    strata: tuple[str, ...] = _option(
        (), "text", _MODEL, "COLS", "Every combination keeps rows, and its exact count.",
        unlisted=_APPLYING + " fit")
    max_missing: float | None = _option(
        None, "float", _MODEL, "SHARE", "Leave out predictors with more missing than this.",
        bounds=(0, 1), unlisted=_APPLYING)
    power: str | None = _option(
        None, "text", _MODEL, "NAME", "Raise each number to the power that best parts two classes.",
        choices=("auto",), unlisted=_APPLYING)
    impute: str | None = _option(
        None, "text", _MODEL, "NAME", "Fill a missing number midway between the class means.",
        choices=("class-midpoint",), unlisted=_APPLYING)
    holdout: float | None = _option(
        None, "float", _TABLE, "SHARE", "Set this share of the rows aside.", bounds=(1e-9, 0.99))
    holdout_where: str | None = _option(
        None, "text", _TABLE, "EXPR", "Set the rows aside for which this is true: a split by time.")
    holdout_output: str | None = _option(
        None, "path", "moments squash fit compare", "FILE", "Write the rows set aside here.")
    split_by: str | None = _option(
        None, "text", _TABLE, "COL", "Keep this column's groups whole in a holdout or fold.")
    pool: int | None = _option(
        None, "int", _MODEL + " refit", "ROWS",
        "The pool's size, or the most rows to fit in memory [default: 100,000 or more].",
        bounds=(100, limits.POOL), unlisted=_APPLYING)

    query: str | None = _option(
        None, "text", _READING, "SQL", "In place of INPUT: the rows of a DuckDB query.")
    format: str | None = _option(
        None, "text", _READING, "NAME", "The input's format [default: from its name].",
        choices=("parquet", "csv", "arrow"))
    delimiter: str | None = _option(
        None, "text", _READING, "CHAR", "CSV: between cells, or tab [default: from the header].")
    decimal: str = _option(".", "text", _READING, "CHAR", "CSV: the decimal mark.")
    thousands: str | None = _option(None, "text", _READING, "CHAR", "CSV: the thousands mark.")
    unit: tuple[str, ...] = _option(
        (), "text", _READING, "SIGN", "CSV: a sign beside numbers, such as $ or %, to take off.")
    encoding: str = _option("utf-8", "text", _READING, "NAME", "CSV: the text encoding.")
    skip_rows: int = _option(
        0, "int", _READING, "LINES", "CSV: lines above the header.", bounds=(0, 100_000))
    skip_footer: int = _option(
        0, "int", _READING, "LINES", "CSV: lines at the end of each file, not counting empty ones.",
        bounds=(0, 100_000))
    quote: str = _option('"', "text", _READING, "CHAR", "CSV: the quote mark, or none.")
    escape: str | None = _option(
        None, "text", _READING, "CHAR", "CSV: the mark before a quote within a cell, such as \\.")
    no_header: bool = _option(False, "flag", _READING, "", "CSV: name the columns V1, V2, ...")

    seed: int = _option(
        0, "int", _TABLE, "NUMBER", "The same files and seed give the same result.",
        bounds=(0, 2**63 - 1))
    threads: int | None = _option(
        None, "int", _READING + " merge", "COUNT", "The most cores to use [default: all].",
        bounds=(1, limits.THREADS))
    scheduler: str | None = _option(
        None, "text", _SCAN, "ADDRESS", "Run the pass on this Dask scheduler.")
    quiet: bool = _option(
        False, "flag", " ".join(COMMANDS), "", "Show only warnings and errors.", short="-q")
    json: bool = _option(False, "flag", " ".join(COMMANDS), "", "Print the summary as JSON.")

    @property
    def has_holdout(self) -> bool:
        return self.holdout is not None or self.holdout_where is not None

    @property
    def shared(self) -> frozenset[str]:
        """The options that only come from the top of a config, for every command."""
        return self.given - self.explicit

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Refuse options that were aimed at this command and cannot work here."""
        for name in names:
            if name in self.explicit:
                raise UsageError(f"{flag(name)} cannot be used {reason}.")
# fmt: on


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in fields(Settings) if f.metadata}
INPUT = Option("path", "", "INPUT", "", many=True)
HOLDOUT = ("holdout", "holdout_where")
DIALECT = (
    "delimiter", "decimal", "thousands", "unit", "encoding", "skip_rows", "skip_footer", "quote",
    "escape", "no_header",
)  # fmt: skip


# The option with which each part of --help starts.
HEADINGS = {
    "output": "Options", "where": "Rows and columns", "response": "Roles",
    "max_missing": "Preparation", "holdout": "Holdout and pool", "query": "Input",
    "seed": "Running",
}  # fmt: skip


def options_of(command: str) -> dict[str, Option]:
    return {name: option for name, option in OPTIONS.items() if command in option.commands.split()}
