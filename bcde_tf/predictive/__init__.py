"""The distribution of y given x, and every summary of it."""
