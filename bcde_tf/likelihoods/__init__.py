"""Observation models: how a decoder's outputs become p(x | z) or p(y | z). `base.py` states their contract."""
