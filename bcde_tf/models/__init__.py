"""Networks, observation models, and the bounds of the BCDE, the BJDE and the CVAE."""
