"""Measurements other than the paper's tables: speed, arithmetic and trials of settings."""
