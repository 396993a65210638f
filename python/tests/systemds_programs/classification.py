"""Classifiers, and the score of their predictions."""

import numpy as np
from systemds.context import SystemDSContext
from systemds.operator.algorithm import confusionMatrix, l2svm, multiLogReg, multiLogRegPredict, naiveBayes

counts = np.array([[5, 1], [4, 0], [6, 2], [1, 4], [0, 5], [2, 7]])
labels = np.array([1, 1, 1, 2, 2, 2])

with SystemDSContext() as sds:
    X, y = sds.from_numpy(counts), sds.from_numpy(labels)
    B = multiLogReg(X, y, icpt=1, reg=0.1, verbose=False)
    _, predicted, accuracy = multiLogRegPredict(X, B, Y=y, verbose=False).compute()
    results = {"predicted": predicted, "accuracy": accuracy}
    results["confusion"] = confusionMatrix(sds.from_numpy(predicted), y).compute()
    results["bayes"] = naiveBayes(X, y, laplace=1, verbose=False).compute()
    results["svm"] = (X @ l2svm(X, y, verbose=False)).sign().compute()
