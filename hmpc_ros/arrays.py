"""The array type of every signature."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
