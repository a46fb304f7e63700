"""Random numbers that belong to rows, so that no split of the work can change them."""

from __future__ import annotations

import hashlib

import numpy as np
from numpy.typing import NDArray

from squashcli.numerics.arrays import Floats, Ints


def piece_generator(seed: int, fingerprint: bytes, purpose: str) -> np.random.Generator:
    digest = hashlib.sha256(f"{purpose} {seed} ".encode() + fingerprint).digest()
    return np.random.default_rng(int.from_bytes(digest[:16]))


def scramble(values: NDArray[np.uint64], seed: int, purpose: str) -> Floats:
    """A uniform number for each value: the same for the same value, seed and purpose."""
    mixed = values + piece_generator(seed, b"", purpose).integers(2**64, dtype=np.uint64)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(multiplier)
    return ((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


def hash_strings(data: NDArray[np.uint8], offsets: Ints) -> NDArray[np.uint64]:
    """A polynomial hash of each data[offsets[i]:offsets[i + 1]]."""
    lengths = np.diff(offsets)
    data = data[offsets[0] : offsets[-1]]
    starts = offsets - offsets[0]
    powers = np.cumprod(np.full(lengths.max(initial=0), 0x9E3779B97F4A7C15, np.uint64))
    terms = (data + np.uint64(1)) * powers[np.arange(len(data)) - np.repeat(starts[:-1], lengths)]
    return np.diff(np.r_[np.uint64(0), np.cumsum(terms)][starts])
