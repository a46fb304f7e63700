"""The covariance of a fit's coefficients, which may be too many for one matrix."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Covariance:
    """Every coefficient's variance, and the whole matrix among some of them."""

    variances: Floats  # NaN where there is none
    columns: Ints  # rising
    matrix: Floats

    def __add__(self, other: Covariance) -> Covariance:
        return Covariance(
            self.variances + other.variances, self.columns, self.matrix + other.matrix
        )

    def __mul__(self, factor: float) -> Covariance:
        return Covariance(self.variances * factor, self.columns, self.matrix * factor)

    def without(self, is_void: Mask) -> Covariance:
        return Covariance(np.where(is_void, np.nan, self.variances), self.columns, self.matrix)

    def select(self, columns: Ints, is_joint: Mask) -> Covariance:
        """Keep these rising columns alone, with the matrix among those that are marked."""
        joint = np.intersect1d(columns[is_joint], self.columns)
        matrix = self.among(joint, 0.0)
        return Covariance(self.variances[columns], np.searchsorted(columns, joint), matrix)

    def among(self, columns: Ints, unknown: float = np.nan) -> Floats:
        matrix = np.full((len(columns), len(columns)), unknown)
        known = np.flatnonzero(np.isin(columns, self.columns))
        at = np.searchsorted(self.columns, columns[known])
        matrix[np.ix_(known, known)] = self.matrix[np.ix_(at, at)]
        np.fill_diagonal(matrix, self.variances[columns])
        return matrix

    def of_contrasts(self, columns: Ints, contrasts: Floats) -> Floats:
        """The variance of each row of `contrasts` times these coefficients; NaN if unknown."""
        matrix, is_used = self.among(columns), (contrasts != 0) * 1.0
        variances = ((contrasts @ np.nan_to_num(matrix)) * contrasts).sum(1)
        is_unknown = ((is_used @ np.isnan(matrix)) * is_used).any(1)
        return np.where(is_unknown, np.nan, np.maximum(variances, 0))
