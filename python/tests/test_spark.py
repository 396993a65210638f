"""The Spark settings, and the extension as the executors' library."""

import os

import numpy as np
import pytest

import ferrodml


@pytest.mark.skipif("SPARK_HOME" not in os.environ, reason="SPARK_HOME is not set")
def test_executors_load_the_extension():
    X = np.arange(60.0).reshape(20, 3)
    conf = {"spark.ferrodml.blockRows": 8, "spark.ferrodml.timeoutSeconds": 600}
    results = ferrodml.run("Y = X / sum(X)", {"X": X}, ["Y"], spark="local[2]", spark_conf=conf, execution="spark")
    np.testing.assert_allclose(results["Y"], X / X.sum())


def test_wrong_settings_are_refused():
    with pytest.raises(Exception, match="blockRows must be a whole number"):
        ferrodml.run("x = 1", spark="local", spark_conf={"spark.ferrodml.blockRows": 0})
    with pytest.raises(ValueError, match="singlenode, hybrid and spark"):
        ferrodml.run("x = 1", execution="cluster")
