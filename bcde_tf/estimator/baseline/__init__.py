"""The baseline: a stack of cheap models that predicts the location and the scale of each transformed target.

As in scikit-learn's `StackingRegressor`, the cheap models predict each pair from a fit that left it out, and a final
estimator learns from those predictions. With a mixture for its residuals, the baseline is a member by itself.
"""
