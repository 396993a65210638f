"""Estimators for scikit-learn that fit and predict in DML. They have its names for parameters and attributes."""

from ferrodml.sklearn._boosting import GradientBoostingClassifier, GradientBoostingRegressor
from ferrodml.sklearn._forest import RandomForestClassifier, RandomForestRegressor
from ferrodml.sklearn._kmeans import KMeans
from ferrodml.sklearn._linear import LinearRegression
from ferrodml.sklearn._logistic import LogisticRegression
from ferrodml.sklearn._own import DMLEstimator
from ferrodml.sklearn._pca import PCA

__all__ = [
    "PCA",
    "DMLEstimator",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "KMeans",
    "LinearRegression",
    "LogisticRegression",
    "RandomForestClassifier",
    "RandomForestRegressor",
]

# Pickles then use the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
