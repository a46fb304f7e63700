"""Squash a huge table into a few thousand weighted rows on which models fit as on the whole.

The names in `__all__` are the whole public interface; every submodule is private.
"""

from squashcli.api import (
    compare,
    evaluate,
    fit,
    init,
    merge,
    moments,
    predict,
    profile,
    refit,
    roc,
    show,
    squash,
)
from squashcli.errors import DataError, QualityError, SquashError, UsageError
from squashcli.reporting import Result

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "QualityError",
    "Result",
    "SquashError",
    "UsageError",
    "compare",
    "evaluate",
    "fit",
    "init",
    "merge",
    "moments",
    "predict",
    "profile",
    "refit",
    "roc",
    "show",
    "squash",
]
