"""A SciPy matrix goes in, and a dense array comes out."""

import numpy as np
import scipy.sparse
from systemds.context import SystemDSContext

with SystemDSContext(sparse_data_transfer=False) as sds:
    S = sds.from_py(scipy.sparse.csr_matrix(np.diag([1.0, 0.0, 3.0, 0.0, 0.0])))
    results = {"product": (S @ S).compute(), "sum": S.sum().compute()}
