"""Choose rows and weights that come near any number of soft functions (matching pursuit).

With design weights b, functions F and their targets t, the weights w = b x minimise

    sum b D(x) + strength |F'w - t|^2 / 2.

The rows come in batches. After each, the weights are solved again, and the candidates along which
the error then falls most steeply make the next. Only the kernel K = F F' of the chosen rows is
needed, however many functions there are.

The solver is ADMM. It keeps two copies of the ratios: x for the quadratic, and z for the distance
D, which is positive and within the cap. The step in x solves with  S K S + tie I,  for S^2 = b.
That matrix does not depend on the weights, so one factor serves all steps, and grows with the rows.
"""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.cholesky import Cholesky
from squashcli.numerics.calibration.distances import Distance
from squashcli.numerics.calibration.replicates import signs
from squashcli.numerics.parallel import blocks
from squashcli.numerics.sampling.products import ProductSet

_TIE = 10.0  # of x to z: between the distance's curvature at a usual weight and at a small one
_RELAXATION = 1.6
_LAST_STEPS = 5  # one step follows each batch; more than these gain under 1%
_BATCHES = 20  # twice as many gain about a tenth
_BATCH_ROWS = (8, 256)
_RUNNERS_UP = 6  # batches' worth of candidates, which are looked at again
# On one less a row's leverage. 1 is the jackknife, which suits rows drawn at random. Chosen rows
# err less, and this came nearest to the true error of banded and spline models on real tables.
_LEVERAGE_POWER = 0.75


class Pursuit:
    """The rows chosen so far, out of those that `functions` and `base` describe."""

    def __init__(
        self, functions: ProductSet, base: Floats, strength: float, distance: Distance, cap: float
    ) -> None:
        self.functions, self.base, self.strength = functions, base, strength
        self.distance, self.cap = distance, cap
        self.at, self.factor = np.zeros(0, np.intp), Cholesky()
        self.chosen = functions.take(self.at)
        # The two copies, their scaled multiplier, and the quadratic's slope at x.
        self.x, self.z, self.dual, self.slope = np.zeros((4, 0))

    @property
    def weights(self) -> Floats:
        """x is the nearer to the targets, and gives way to z only where it is not sound."""
        ratio = np.where(self.z > 0, np.maximum(self.x, self.z / 2), self.x)
        return self.base[self.at] * np.minimum(ratio, self.cap)

    def start(self, at: Ints, ratios: Floats) -> None:
        """Take these rows, with these ratios as a first guess."""
        for rows in blocks(len(at), _BATCH_ROWS[1]):
            self._add(at[rows], ratios[rows], np.zeros(len(at[rows])))
        self.x = self.z.copy()
        self._refresh()

    def grow(self, candidates: Ints, count: int) -> None:
        """Add this many of the candidates, which are in random order."""
        size = int(np.clip(count / _BATCHES, *_BATCH_ROWS))
        batches, listed = -(-count // size), candidates[:0]
        for place, fresh in enumerate(np.array_split(candidates, batches) if count else ()):
            self._step()
            listed, wanted = np.r_[listed, fresh], count // (batches - place)
            slopes = self.strength * self.functions.take(listed).project(self._errors())
            order = np.argsort(slopes * self.base[listed], kind="stable")
            best = order[:wanted]
            self._add(listed[best], np.full(len(best), 0.5), slopes[best])
            listed, count = listed[order[wanted : (1 + _RUNNERS_UP) * size]], count - len(best)

    def settle(self, steps: int = _LAST_STEPS) -> None:
        self._step()
        self._refresh()
        for _ in range(steps):
            self._step()

    def replicates(self, spread: Floats, rng: np.random.Generator) -> Floats:
        """Return replicates for errors of spread_i times row i's residual from the functions.

        With Q = tie (S K S + tie I)^-1, Q S s is S times the residual of a function s, and diag(Q)
        is one less each row's leverage, which random signs estimate.
        """
        root, noise = np.sqrt(self.base[self.at]), signs(len(self.at), rng)
        free = _TIE * np.mean(self.factor.backward(signs(len(root), rng)) ** 2, axis=1)
        noise *= (spread / root / np.clip(free, 1e-3, 1) ** _LEVERAGE_POWER)[:, None]
        return _TIE * root[:, None] * self.factor.solve(noise)

    def _errors(self) -> list[Floats]:
        return self.chosen.errors(self.base[self.at] * self.x)

    def _refresh(self) -> None:
        self.slope = self.strength * self.chosen.project(self._errors())

    def _add(self, at: Ints, guess: Floats, slopes: Floats) -> None:
        """The new rows come in at a weight of zero, where the quadratic has these slopes."""
        self.at, zeros = np.r_[self.at, at], np.zeros(len(at))
        self.chosen, root = self.functions.take(self.at), np.sqrt(self.base[self.at]).astype("f4")
        columns = self.chosen.inner(self.functions.take(at))
        columns *= root[:, None]
        columns *= np.float32(self.strength) * root[-len(at) :]
        columns[-len(at) :] += _TIE * np.eye(len(at))
        self.factor.extend(columns)
        self.x, self.z = np.r_[self.x, zeros], np.r_[self.z, guess]
        self.dual, self.slope = np.r_[self.dual, zeros], np.r_[self.slope, slopes]

    def _step(self) -> None:
        root, anchor = np.sqrt(self.base[self.at]), self.z - self.dual
        self.x = self.x + self.factor.solve(root * (_TIE * (anchor - self.x) - self.slope)) / root
        self.slope = _TIE * (anchor - self.x)
        pulled = _RELAXATION * self.x + (1 - _RELAXATION) * self.z + self.dual
        self.z = np.minimum(self.distance.proximal(pulled, _TIE), self.cap)
        self.dual = pulled - self.z
