"""Layers as instances, and through their classes."""

import numpy as np
from systemds.context import SystemDSContext
from systemds.operator.nn.affine import Affine
from systemds.operator.nn.relu import ReLU

a = np.array([[1.0, -2.0, 3.5], [4.0, 0.0, -6.0]])

with SystemDSContext() as sds:
    X, dout = sds.from_numpy(a), sds.full((2, 2), 0.5)
    # The systemds package cannot compute one result of a call and then another, so each use has a layer of its own.
    layers = [Affine(sds, 3, 2, seed=42) for _ in range(4)]
    results = {"weights": [layers[0].weight.compute(), layers[1].bias.compute()]}
    results["forward"] = layers[2].forward(X).compute()
    results["backward"] = layers[3].backward(dout, X).compute()
    results["given weights"] = Affine.forward(X, X.t(), dout[0]).compute()
    results["their gradients"] = Affine.backward(dout, X, X.t(), dout[0]).compute()
    results["relu"] = [ReLU(sds).forward(X).compute(), ReLU.backward(X + 1, X).compute()]
