"""An estimator's file and directory.

Only `migration.py` and `schemas.py` know the formats of earlier releases' files.
"""
