"""Functions of each cell."""

import numpy as np
from systemds.context import SystemDSContext

with SystemDSContext() as sds:
    X = sds.from_numpy(np.array([[0.1, 0.5], [0.75, 0.9]]))
    names = ["sqrt", "exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"]
    results = {name: getattr(X, name)().compute() for name in names}
    Y = sds.from_numpy(np.array([[-2.5, -0.4], [1.5, 2.2]]))
    results |= {name: getattr(Y, name)().compute() for name in ["abs", "sign", "floor", "ceil", "round"]}
