"""Each cluster's total score, in bounded memory: what does not fit waits in a temporary file."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from squashcli.errors import DataError, quote
from squashcli.numerics.arrays import Floats
from squashcli.numerics.glm import Observations
from squashcli.numerics.products import sparse_rows
from squashcli.scan.holdout import group_draws

HELD_ENTRIES = 4_000_000  # of the scores, at 12 bytes each
_PARTS = 256  # of the file, each of which is summed alone


@dataclass(frozen=True)
class ClusterScores:
    keys: Floats  # rising, from 0 to 1; see `cluster_keys`
    scores: Any  # (clusters, coefficients), in scipy's compressed rows

    @classmethod
    def of(cls, keys: Floats, rows: Observations, residual: Floats) -> ClusterScores:
        keys, at = np.unique(keys, return_inverse=True)
        x = sparse_rows(rows.x)
        parts = [_members(at, len(keys), rows.weights * column) @ x for column in residual.T]
        return cls(keys, sparse.hstack(parts, "csr"))

    @classmethod
    def merged(cls, parts: list[ClusterScores]) -> ClusterScores:
        keys, at = np.unique(np.concatenate([part.keys for part in parts]), return_inverse=True)
        scores = sparse.vstack([part.scores for part in parts], "csr")
        return cls(keys, _members(at, len(keys), np.ones(len(at))) @ scores)


def _members(at: np.ndarray, count: int, values: Floats) -> Any:
    starts = np.arange(len(at) + 1, dtype=np.int32)
    return sparse.csc_array((values, at.astype(np.int32), starts), (count, len(at))).tocsr()


def cluster_keys(cells: pa.ChunkedArray, name: str) -> Floats:
    """A hash of each row's cluster, of 53 bits."""
    blank = group_draws(pa.chunked_array([[""]]), 0, "cluster")[0]
    keys = group_draws(cells, 0, "cluster")
    if (keys == blank).any() or pc.any(pc.is_null(cells, nan_is_null=True)).as_py():
        raise DataError(
            f"--cluster: {quote(name)} is missing in some rows. Leave those out with --where, or"
            " give them a value with --derive."
        )
    return keys


class ClusterTotals:
    """Takes the scores of pieces, in which a cluster may come again and again."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._stack, self._width = stack, 0
        self._file: IO[bytes] | None = None
        self._held: list[ClusterScores] = []
        self._places: list[list[int]] = [[] for _ in range(_PARTS)]

    def add(self, part: ClusterScores) -> None:
        self._held.append(part)
        if sum(held.scores.nnz for held in self._held) > HELD_ENTRIES:
            self._held = [ClusterScores.merged(self._held)]
            if self._held[0].scores.nnz > HELD_ENTRIES / 2:
                self._write(self._held.pop())

    def _write(self, part: ClusterScores) -> None:
        self._width = part.scores.shape[1]
        file = self._file or self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._file = file
        ends = np.searchsorted(part.keys, np.linspace(0, 1, _PARTS + 1))
        for places, start, stop in zip(self._places, ends, ends[1:], strict=False):
            scores = part.scores[start:stop]
            places.append(file.tell())
            try:
                for array in (part.keys[start:stop], scores.data, scores.indices, scores.indptr):
                    np.save(file, array)
            except OSError as error:
                folder = tempfile.gettempdir()
                raise DataError(f"cannot keep the clusters' scores in {folder}: {error}") from None

    def _read(self, place: int) -> ClusterScores:
        assert self._file
        self._file.seek(place)
        keys, *arrays = (np.load(self._file) for _ in range(4))
        return ClusterScores(keys, sparse.csr_array(tuple(arrays), (len(keys), self._width)))

    def parts(self) -> Iterator[Any]:
        """The totals, as the rows of some sparse matrices."""
        if self._file is None:
            yield ClusterScores.merged(self._held).scores
            return
        if self._held:
            self._write(ClusterScores.merged(self._held))
        for places in self._places:
            yield ClusterScores.merged([*map(self._read, places)]).scores
