"""Arrays of any type and order come back as doubles, unless untouched."""

import numpy as np
from systemds.context import SystemDSContext

with SystemDSContext() as sds:
    arrays = {
        "int32": np.array([[1, 2], [3, 4]], np.int32),
        "uint8": np.array([[1, 200]], np.uint8),
        "float32": np.array([[0.5], [1.25]], np.float32),
        "by columns": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        "strided": np.arange(12.0).reshape(3, 4)[::2, 1:3],
        "1-D": np.array([1, 2, 3]),
    }
    results = {name: (sds.from_py(array) + 0.5).compute() for name, array in arrays.items()}
    results["untouched"] = sds.from_numpy(arrays["1-D"]).compute() is arrays["1-D"]
