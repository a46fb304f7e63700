"""Names for the array types in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# float32 or float64; numpy types a weighted count as integers, so this cannot be narrower.
Floats = NDArray[Any]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Rows = Ints | slice
