"""How low a new value may fall, estimated from a small sample."""

import math

import numpy as np

from earmark.arrays import Floats


def lower_bound(values: Floats, share: float) -> float:
    """A new value falls below the k-th lowest of n with probability k / (n + 1). Where n is too
    small for that to be `share`, the tail below the lowest is taken to be exponential."""
    beyond = max(0.0, -math.log(share * (len(values) + 1)))
    return float(np.quantile(values, share, method="weibull") - beyond * values.std() / 2)
