"""`DensityEstimator`: a search over BCDEs, their mixture, and the linear baseline that it must beat."""
