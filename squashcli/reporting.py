"""What a command tells its caller: messages while it runs, and a result."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, BinaryIO

from squashcli.errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

# Outputs that are being written, for the command line to remove when a signal ends the run.
PARTIAL_FILES: set[str] = set()
OUTPUT_LOCK = threading.Lock()  # held while they are made or renamed, so that a signal waits


@dataclass(frozen=True)
class Result:
    """`summary` is what `--json` prints; `table` is what `-o` writes, where it fits in memory."""

    summary: dict[str, Any]
    table: pa.Table | None = None
    # Writes the Parquet file that `-o` would, for a later step that is given this result.
    _write: Callable[[BinaryIO], None] | None = field(default=None, repr=False, compare=False)
    # Why a gate failed. The run then ends in a QualityError, once the summary is shown.
    failure: str | None = field(default=None, repr=False)
    _statsmodels: Callable[[], Any] | None = field(default=None, repr=False, compare=False)

    def statsmodels(self) -> Any:
        """statsmodels' `GLMResults` of a GLM that `fit` held in memory, with the model's errors."""
        if self._statsmodels is None:
            raise UsageError("only the result of `fit` with the glm learner has those.")
        return self._statsmodels()


class Reporter:
    """Collects messages for the summary. The command line also shows them as they come."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.stdout: BinaryIO | None = None  # where rows go as CSV when there is no output file

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
            self.show(message, warning=False)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            self.show(message, warning=True)

    def show(self, message: str, warning: bool) -> None:
        """Called once for each new message."""

    def progress(self, done: int, total: int | None) -> None:
        """Called with the bytes read so far; `done == total` ends a pass."""

    def step(self, what: str, done: int, total: int) -> None:
        """Called as work other than reading goes on; `done == total` ends that work."""


def plain(value: Any) -> Any:
    """The value as strict JSON holds it: no numpy types, and null for what is not finite."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, str):
        return str(value)  # a `Given` without its table
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
