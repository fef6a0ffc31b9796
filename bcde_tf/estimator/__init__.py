"""`DensityEstimator`: cheap models and BCDEs that are cross-validated, mixed and calibrated. Start at `fitting.py`."""
