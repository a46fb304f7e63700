"""Which data some moments hold, so that none is counted twice in silence."""

from __future__ import annotations

import collections
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from squashcli.errors import DataError
from squashcli.numerics.arrays import Floats
from squashcli.reporting import Reporter
from squashcli.sums.exact import Sums
from squashcli.tables.sources.source import STDIN, Source

# A path with this many contents is evidently filled anew each day, and not corrected.
_REUSED_PATH = 3
_FEWEST_ROWS = 50  # fewer can have the same sums by chance


@dataclass(frozen=True)
class FileRead:
    name: str  # as it was given
    place: str | None  # a digest of its full path; None for a pipe
    pieces: tuple[str, ...]  # each one's `role_digest`; format 1 kept none
    rows: int | None
    rough_digest: str  # all that format 1 kept: of a few cells, and of the means

    def has_data_of(self, other: FileRead) -> bool:
        if self.pieces and other.pieces:
            return self.pieces == other.pieces
        return self.rough_digest == other.rough_digest


class ReadLog:
    """Takes the pieces of a pass, in order."""

    def __init__(self) -> None:
        self.seen: collections.Counter[str] = collections.Counter()  # pieces, by digest
        self._files: dict[str, tuple[FileRead, list[str], hashlib._Hash]] = {}
        self._rows: collections.Counter[str] = collections.Counter()

    def add(self, source: Source, digest: str, rough: bytes, rows: int) -> None:
        if source.name not in self._files:
            path = os.path.realpath(source.path) if source.is_local else source.name
            place = hashlib.sha256(path.encode()).hexdigest()[:16] if source.filesystem else None
            self._files[source.name] = FileRead(source.name, place, (), 0, ""), [], hashlib.sha256()
        _, digests, rough_digest = self._files[source.name]
        digests.append(digest)
        rough_digest.update(rough)
        self._rows[source.name] += rows
        self.seen[digest] += 1

    def files(self, reporter: Reporter) -> tuple[FileRead, ...]:
        files = tuple(
            FileRead(name, file.place, tuple(digests), self._rows[name], rough.hexdigest()[:32])
            for name, (file, digests, rough) in self._files.items()
        )
        firsts: dict[tuple[str, ...], str] = {}
        for file in files:
            if (twin := firsts.setdefault(file.pieces, file.name)) != file.name:
                reporter.warn(f"{file.name} holds the same data as {twin}; both are counted.")
        return files


class Ledger:
    """Takes the moments files of a merge, and speaks up where they overlap."""

    def __init__(self, reporter: Reporter) -> None:
        self.reporter = reporter
        # Each maps to the moments files in which it was found, with the file that they read.
        self._by_digest: dict[str, list[tuple[str, FileRead]]] = collections.defaultdict(list)
        self._by_path: dict[str, list[tuple[str, FileRead]]] = collections.defaultdict(list)
        self._totals: list[tuple[str, Floats]] = []

    def add(self, name: str, files: Sequence[FileRead], sums: Sums) -> None:
        for file in files:
            for digest in (file.rough_digest, *file.pieces):
                for earlier, other in self._by_digest.get(digest, ()):
                    self._check_shared(name, file, earlier, other, digest in file.pieces)
        for file in files:
            for digest in {file.rough_digest, *file.pieces}:
                self._by_digest[digest].append((name, file))
            if file.place or not (file.pieces or file.name == STDIN):
                for path in filter(None, (file.place, os.path.normpath(file.name))):
                    self._by_path[path].append((name, file))
        self._check_totals(name, sums)

    def _check_shared(
        self, name: str, file: FileRead, earlier: str, other: FileRead, is_piece: bool
    ) -> None:
        if file.has_data_of(other):
            raise DataError(
                f"{name} and {earlier} hold the same data ({file.name}), which would count double."
                " Leave one out."
            )
        if is_piece:
            self.reporter.warn(
                f"{file.name} (in {name}) repeats a stretch of rows of {other.name} (in {earlier})."
                " If one file has grown into the other, leave the older out. If the rows are meant"
                " to repeat, give each day its own --seed, or the pools hold the same rows."
            )

    def _check_totals(self, name: str, sums: Sums) -> None:
        """A copy that is sorted or cut otherwise has other digests, and the same sums."""
        if sums.rows.sum() < _FEWEST_ROWS or not (sums.numbers or sums.levels):
            return
        totals = _totals(sums)
        for earlier, other in self._totals:
            if other.shape == totals.shape and np.allclose(other, totals, rtol=1e-9, atol=0):
                self.reporter.warn(
                    f"{name} has the very sums of {earlier}. If it holds the same rows in another"
                    " order, they count twice: leave one out."
                )
        self._totals.append((name, totals))

    def report_paths(self) -> None:
        for found in self._by_path.values():
            names = list(dict.fromkeys(name for name, _ in found))
            if len(found) >= _REUSED_PATH and len(names) > 1:
                self.reporter.note(f"{found[-1][1].name} was read with {len(found)} contents.")
            elif len(names) > 1:
                self.reporter.warn(
                    f"{found[-1][1].name} is in both {names[0]} and {names[1]}, with other"
                    " contents, and both are counted. If it was corrected, make the older file"
                    " again without it."
                )


def _totals(sums: Sums) -> Floats:
    """Figures that the order of the rows, or of the columns, changes by rounding alone."""
    present, first, second = sums.about(np.nan_to_num(sums.low - sums.sd(), posinf=0)).by_class()
    by_level = [levels.weight for levels in sums.levels.values()]
    parts = [sums.rows, sums.low, sums.high, present.round(6), first, second, *by_level]
    figures = np.concatenate([part.ravel() for part in parts])
    figures = np.sort(figures[np.abs(figures) > 1e-6])
    return figures[:: 1 + len(figures) // 999]
