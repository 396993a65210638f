"""Layers in a row, one of them our own."""

import numpy as np
from systemds.context import SystemDSContext
from systemds.operator.nn.affine import Affine
from systemds.operator.nn.layer import Layer
from systemds.operator.nn.relu import ReLU
from systemds.operator.nn.sequential import Sequential

a = np.array([[1.0, -2.0, 3.5], [4.0, 0.0, -6.0]])


class Doubling(Layer):
    def _instance_forward(self, X):
        return X * 2

    def _instance_backward(self, dout, X):
        return dout * 2


with SystemDSContext() as sds:
    X = sds.from_numpy(a)
    network = Sequential(Affine(sds, 3, 4, 1), ReLU(sds))
    network.push(Sequential([Affine(sds, 4, 2, 2), Doubling()]))
    results = {"length": len(network), "forward": network.forward(X).compute()}
    results["layers"] = [type(layer).__name__ for layer in reversed(network)]
    network.pop()
    network[1] = Doubling()
    results["backward"] = network.backward(sds.full((2, 4), 1), X).compute()
    del network[0]
    results["left"] = network.forward(X).compute()
