"""Calling the functions of a DML file."""

from pathlib import Path

import numpy as np
from systemds.context import SystemDSContext

a = np.array([[1.0, -2.0, 3.5], [4.0, 0.0, -6.0]])
Path("own.dml").write_text("""
# Functions of each kind.
stretch = function(matrix[double] X, double factor = 2) return (matrix[double] Y) {
  Y = X * factor
}
greet = function(string name, boolean loud) return (string text) {
  text = "hello " + name + ifelse(loud, "!", ".")
}
parts = function(matrix[double] X) return (list[unknown] L) {
  L = list(t(X), nrow(X))
}
first = function(list[unknown] L) return (matrix[double] Y) {
  Y = as.matrix(L[1])
}
""")

with SystemDSContext() as sds:
    own = sds.source("own.dml", "own")
    X = sds.from_numpy(a)
    results = {
        "default": own.stretch(X).compute(),
        "position": own.stretch(X, 0.5).compute(),
        "name": own.stretch(factor=-1, X=own.stretch(X)).compute(),
        "string": own.greet('"you"', False).compute(),
        "list": [own.parts(X)[1].as_matrix().compute(), own.parts(X)[2].as_scalar().compute()],
        "list in": own.first(sds.array(X * 3, X)).compute(),
    }
