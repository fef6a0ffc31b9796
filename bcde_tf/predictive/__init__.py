"""The distribution of y given x that a model or an estimator hands its user, computed from plain arrays.

    x → Context → each Member's Emission → Marginals → PredictiveDistribution

A *member* is one of the models that are mixed. It describes y on a *transformed* scale, the whole real line, which
`Links` map back to each column's support. Its *emission* is p(y | z) at each of a few *draws* of its latent z.
"""

DRAWS = 256
"""The usual number of draws of z."""
