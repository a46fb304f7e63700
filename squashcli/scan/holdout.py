"""The rows that are set aside, and how a later command finds the very same."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.errors import RowError, quote
from squashcli.numerics.arrays import Floats
from squashcli.numerics.sampling.keys import hash_strings, piece_generator, scramble
from squashcli.scan.batch import Batch
from squashcli.scan.identity import cell_digest, fingerprint, text_buffers
from squashcli.tables.storage.arrow_types import as_text
from squashcli.tables.table import Selection


@dataclass(frozen=True)
class Holdout:
    """Each row has a uniform draw, and is set aside if that is below the share.

    The draw is its group's, with `split_by`. Otherwise it follows from the seed, all the stored
    cells of its piece and its place there, so it depends neither on the roles nor on a filter.
    With `where` nothing is drawn: the table marks the rows, and the share is 0.
    """

    share: float
    seed: int
    split_by: str | None = None
    # Once a pass has drawn it: for the columns that the table had, each piece's digest and seed.
    pieces: Mapping[tuple[str, ...], Mapping[str, int]] | None = None
    is_format_1: bool = False  # drawn from `fingerprint`, and with no record of the pieces
    where: str | None = None

    @property
    def takes_all_cells(self) -> bool:
        """Whether its draw rests on every column of a piece."""
        return self.where is None and self.split_by is None

    def draw(self, batch: Batch) -> Batch:
        """The batch, with its rows marked."""
        selection = batch.selection or Selection(batch.rows)
        if self.where is not None:
            return dataclasses.replace(batch, is_held=selection.is_marked)
        if self.split_by is not None:
            draws = group_draws(batch.rows[self.split_by], self.seed, "holdout")
            return dataclasses.replace(batch, is_held=draws < self.share)
        stored = dataclasses.replace(batch, rows=selection.stored)
        if self.is_format_1:
            mark, seed, digest = fingerprint(stored), self.seed, None
        else:
            digest, seed = self._find(stored)
            mark = digest.encode()
        draws = piece_generator(seed, mark, "holdout").random(stored.rows.num_rows)
        is_held = draws[selection.kept] < self.share
        return dataclasses.replace(batch, is_held=is_held, holdout_digest=digest)

    def _find(self, batch: Batch) -> tuple[str, int]:
        names = batch.rows.column_names
        if self.pieces is None or not batch.rows.num_rows:
            return cell_digest(batch, names), self.seed
        for columns, seeds in self.pieces.items():
            if {*columns} <= {*names} and (digest := cell_digest(batch, columns)) in seeds:
                return digest, seeds[digest]
        raise RowError(
            0,
            None,
            "from here on, these are not the rows from which the model's --holdout was drawn, or"
            " the file has been written again, so the rows set aside cannot be told.\nJudge on the"
            " file of --holdout-output. With --split-by ID, a holdout survives any rewriting.",
        )

    def drawn(self, columns: Iterable[str], digests: Iterable[str]) -> Holdout:
        """Record the pieces that a pass has seen."""
        if self.split_by is not None or self.where is not None:
            return self
        pieces = {tuple(sorted(columns)): dict.fromkeys(digests, self.seed)}
        return dataclasses.replace(self, pieces=pieces)

    def merge(self, other: Holdout) -> Holdout:
        """Join two tables' holdouts. Only a record of the pieces can hold more than one rule."""
        if self.pieces is None and self == other:
            return self
        if self.where != other.where:  # no one rule picks the rows of both
            return Holdout(0.0, self.seed, pieces={})
        ours, theirs = self.pieces or {}, other.pieces or {}
        pieces = {key: {**ours.get(key, {}), **theirs.get(key, {})} for key in [*ours, *theirs]}
        return dataclasses.replace(self, pieces=pieces, is_format_1=False)

    def __str__(self) -> str:
        if self.where is not None:
            return f"--holdout-where {quote(self.where)}"
        groups = f" --split-by {quote(self.split_by)}" if self.split_by else ""
        return f"--holdout {self.share:g} --seed {self.seed}{groups}, on its own files"

    @property
    def seeds(self) -> set[int]:
        return {seed for digests in (self.pieces or {}).values() for seed in digests.values()} or {
            self.seed
        }

    def covers(self, other: Holdout) -> bool:
        """Whether every row that the other picks was set aside here too."""
        if self.where is not None or other.where is not None:
            return self.where == other.where
        if self.share < other.share or self.split_by != other.split_by:
            return False
        if self.split_by is None and self.is_format_1 != other.is_format_1:
            return False
        if self.pieces is None or other.pieces is None:
            return self.seeds == other.seeds
        return all(
            digests.items() <= self.pieces.get(key, {}).items()
            for key, digests in other.pieces.items()
        )


def group_draws(cells: pa.ChunkedArray, seed: int, purpose: str) -> Floats:
    """One uniform number per distinct value, the same in every file: 7, 7.0 and "7" are one."""
    if not len(cells):
        return np.zeros(0)
    text = pc.utf8_trim_whitespace(as_text(cells).cast(pa.large_string()).fill_null(""))
    encoded = text.combine_chunks().dictionary_encode()
    values = pc.replace_substring_regex(encoded.dictionary, r"^(-?\d+)\.0+$", r"\1")
    hashes = hash_strings(*text_buffers(pa.chunked_array([values])))
    return scramble(hashes, seed, purpose)[encoded.indices.to_numpy()]
