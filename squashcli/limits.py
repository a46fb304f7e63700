"""Stated limits. docs/formats.md lists them for users."""

COLUMNS = 5_000
NUMBERS = 1_000  # numeric predictors and terms
ENCODED_TERMS = 20_000  # numbers and levels together
MODEL_TERMS = 5_000  # coefficients of one fitted model, beside the levels of a long label
LONG_LEVELS = 100_000  # of one label in a GLM
LEVELS = 5_000  # of a named predictor, a term or the strata
FOUND_LEVELS = 1_000  # above this, text that nobody named is left out
CLASSES = 100
SUMS_CELLS = 40_000_000  # numbers held in the sums, over all classes
LINE_BYTES = 16 << 20
ROWS = 1_000_000  # -n
POOL = 10_000_000
FOLDS = 100
BYTES_IN_FLIGHT = 256 << 20  # of the pieces that threads work on, decoded; the work triples it
THREADS = 1_024
TERM_LENGTH = 1_000
CONFIG_BYTES = 1 << 20
CONFIG_DEPTH = 8
CONFIG_ALIASES = 100
