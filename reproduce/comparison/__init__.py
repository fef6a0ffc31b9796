"""`make compare`: the estimator beside other methods, on real data with few pairs."""
