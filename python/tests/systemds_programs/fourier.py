"""The Fourier transform and its inverse."""

import numpy as np
from systemds.context import SystemDSContext

with SystemDSContext() as sds:
    X = sds.from_numpy(np.arange(8.0).reshape(2, 4) ** 2)
    real, imaginary = X.fft().compute()
    results = {"fft": [real, imaginary], "real only": X.ifft().compute()}
    results["back"] = sds.from_numpy(real).ifft(sds.from_numpy(imaginary)).compute()
