"""Names for the array types that the layers pass to each other."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any  # a SciPy sparse array
Matrix: TypeAlias = Any  # a two-dimensional NumPy array of any real dtype, or a SciPy sparse array
