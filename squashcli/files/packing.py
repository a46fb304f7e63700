"""Arrays as JSON values, for footers. Only plain numbers: nothing is ever unpickled."""

from __future__ import annotations

import base64
import math
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli import limits
from squashcli.numerics.arrays import Floats

_TYPES = ("<f2", "<f4", "<f8")


def pack(array: Floats, dtype: str = "<f8") -> dict[str, Any]:
    data = pa.compress(np.ascontiguousarray(array, dtype).tobytes(), "zstd", asbytes=True)
    return {"shape": array.shape, "dtype": dtype, "zstd": base64.b64encode(data).decode()}


def unpack(packed: dict[str, Any]) -> Floats:
    """Raises ValueError on anything that `pack` did not make."""
    shape, dtype = tuple(packed["shape"]), packed["dtype"]
    if not all(isinstance(side, int) and side >= 0 for side in shape):
        raise ValueError("an array has no shape")
    if dtype not in _TYPES or math.prod(shape) > limits.SUMS_CELLS:
        raise ValueError("an array has the wrong type or size")
    size = math.prod(shape) * np.dtype(dtype).itemsize
    try:
        data = pa.decompress(base64.b64decode(packed["zstd"]), size, "zstd", asbytes=True)
    except OSError:
        raise ValueError("an array does not unpack") from None
    return np.frombuffer(data, dtype).reshape(shape).astype(float)
