"""Names for the array types that cross module boundaries."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
Tensors = Mapping[str, NDArray[Any]]
